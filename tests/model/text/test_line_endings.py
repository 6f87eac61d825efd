"""Line endings, byte order marks and blank lines are read alike, and kept."""

import pytest
from support import agree, save

CLEAN = "---\ntitle: Kiln\ntype: decision\ntags: [a, b]\n---\n\nFires at dawn.\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n\n" + CLEAN,
        CLEAN.replace("---\n", "--- \n"),
        "\ufeff\r\n" + CLEAN.replace("\n", "\r\n").rstrip(),
    ],
)
def test_any_line_ending_or_bom_reads_alike_and_keeps_its_bytes(a, b, text):
    save(a, "k.md", text)
    assert agree(a, b) == {"traces/k.md": text}
    trace = b.get("k.md")
    assert (trace.title, trace.type, trace.tags) == ("Kiln", "decision", ["a", "b"])
    assert trace.body.strip() == "Fires at dawn."
    b.update(trace.id, tags=["c"])
    assert agree(a, b) == {"traces/k.md": text.replace("[a, b]", "[c]")}


def test_an_append_uses_the_files_line_ending(a):
    save(a, "k.md", "one\r\ntwo")
    assert a.append("k.md", "three\nfour").text == "one\r\ntwo\r\nthree\r\nfour\r\n"
