"""Notes are read as their editors read them."""

import os
import stat
from importlib.util import find_spec

import pytest
from support import actions, agree, data, place, read, reasons, run, same_tree, save, swap

from noema_node import NoemaError


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("intro\n\n## Tasks\n", "2026-12-26"),
        ("## Tasks\n", "2026-12-26"),
        ("intro\n\n# Later\n", "2026-12-26"),
        ("#urgent call\n", "2026-12-26"),
        ("```sh\n# a comment\n```\n", "2026-12-26"),
        ("\n# Boxing Day\ntext", "Boxing Day"),
        ("\ufeff---\r\ntags: [a]\r\n---\r\n\r\n# Boxing Day #\r\n", "Boxing Day"),
        ("---\ntitle: Given\n---\n# Boxing Day\n", "Given"),
    ],
)
def test_a_title_is_the_key_or_an_opening_heading_or_the_file_name(a, text, title):
    save(a, "Daily/2026-12-26.md", text)
    assert a.list()[0].title == title and "Daily" in run(a, "list").output


def test_a_read_takes_a_name_as_a_wikilink_would(a):
    save(a, "Help/Internal links.md", "---\naliases: [Wikilinks]\n---\none")
    save(a, "A/Index.md", "a"), save(a, "B/Index.md", "b")
    for name in ("Internal links", "internal LINKS", "[[Internal links#Top|x]]", "Wikilinks"):
        assert a.get(name).body == "one"
    assert a.get("B/Index").body == "b"
    assert "A/Index.md, B/Index.md" in run(a, "get", "Index", code=1).output
    with pytest.raises(NoemaError, match="needs a path or an id"):
        a.remove("Internal links")


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("[the essay](T/My%20Essay.md#Top)", "T/My Essay.md"),
        ('<img width="9" src="img/a.png">', "img/a.png"),
        ('[the essay](<T/My Essay.md> "title")', "T/My Essay.md"),
        ("[the essay](../T/My%20Essay.md)", "T/My Essay.md"),
        ("[[My Essay#Top|essay]]", "T/My Essay.md"),
        ("![[a.png|300]]", "img/a.png"),
        ("![alt](../img/a.png)", "img/a.png"),
        ("[site](https://example.org/T/My%20Essay.md)", None),
        ("`[[My Essay]]`\n```\n![[a.png]]\n```", None),
    ],
)
def test_markdown_links_and_embeds_are_links(a, link, target):
    save(a, "T/My Essay.md", "essay"), save(a, "img/a.png", "png"), save(a, "N/n.md", link)
    said = run(a, "lineage", "N/n.md").output
    assert "missing" not in said
    for name in ("T/My Essay.md", "img/a.png"):
        assert (a.get("N/n.md").id in str(data(a, "lineage", name))) == (name == target)


def test_inline_and_nested_tags_are_found(a):
    save(a, "yes.md", "---\ntags: [area/kiln]\n---\nCall #urgent, then #work/deep and #größe.")
    save(
        a, "no.md", "# Title #urgent\n`#work`\n```\n#urgent\n```\nhttp://x.org/#urgent #123 a#work"
    )
    for tag in ("urgent", "area", "area/kiln", "work", "work/deep", "größe"):
        assert [trace.path for trace in a.list(tags=[tag])] == ["traces/yes.md"]
    assert a.list(tags=["123"]) == a.list(tags=["kiln"]) == a.list(tags=["are"]) == []
    a.update("yes.md", title="Yes")
    assert "tags: [area/kiln]" in read(a, "yes.md")


def test_a_link_to_the_old_title_still_resolves(a):
    target, source = a.add("Old title"), a.add("Source", "See [[Old title]].")
    a.update(target.id, title="New title")
    assert source.id in str(data(a, "lineage", target.id))
    assert "aliases" not in a.update(source.id, title="Nobody links here").text


@pytest.mark.parametrize("value", ["{{date}}", "{{date:YYYY-MM-DD}} {{time}}", "<% tp.a: b %>"])
def test_a_template_gives_no_warning(a, value):
    save(a, "Templates/Daily.md", f"---\ndate: {value}\n---\nPlan")
    assert a.search("plan") and not reasons(a)


def test_a_private_note_stays_private_in_the_archive_and_the_trash(a):
    save(a, "n.md", "private").chmod(0o600)
    for move in (a.archive, a.remove, a.recover):
        assert stat.S_IMODE(place(a, move("n.md").path).stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["k.md", "k"])
def test_a_file_here_and_a_folder_there_end_the_same_everywhere(a, b, name):
    save(a, name, "file"), save(b, f"{name}/inner.md", "inner")
    found = same_tree(a, b)
    assert sorted(found.values()) == [b"file", b"inner"] and not reasons(a) + reasons(b)


def test_a_folder_of_many_notes_is_renamed_with_its_history_while_links_are_rewritten(a, b):
    for n in range(60):
        save(a, f"old/{n}.md", f"See [[old/{n + 1}]].\n\nAbout topic {n}, at length.\n\nEnd {n}.\n")
    agree(a, b)
    place(a, "old").rename(place(a, "new"))
    for n in range(60):
        swap(a, f"new/{n}.md", "old/", "new/")
    swap(b, "old/7.md", "End 7.", "The end.")
    found = agree(a, b)
    assert len(found) == 60 and "[[new/8]]" in found["traces/new/7.md"]
    assert "The end." in found["traces/new/7.md"] and actions(a, "new/9.md") == ["create", "update"]


@pytest.mark.parametrize("name", ["n.md", "p.png"])
@pytest.mark.parametrize("blank", [b"", bytes(4)])
def test_a_received_file_that_is_blanked_with_its_time_unchanged_is_written_again(
    a, b, name, blank
):
    save(a, name, "text")
    same_tree(a, b)
    before = place(b, name).stat()
    os.utime(save(b, name, blank), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert same_tree(a, b) == {name: b"text"}


@pytest.mark.parametrize(
    "text",
    ["GITHUB_TOKEN=$token", "api_key: ${API_KEY}", "aws_access_key_id = AKIAIOSFODNN7EXAMPLE"],
)
def test_a_variable_or_a_documented_example_is_no_secret(a, text):
    assert text in a.add("Setup", text).body


def pdf(text):
    stream = f"BT /F1 12 Tf 20 50 Td ({text}) Tj ET"
    objects = (
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 100]/Contents 4 0 R/Resources"
        "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
        f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
    )
    body = "".join(f"{n} 0 obj\n{o}\nendobj\n" for n, o in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF"


def test_search_finds_attachments_by_name_and_recall_leaves_them_out(a):
    save(a, "Scans/Kiln_invoice-2026.png", "png")
    assert [hit.path for hit in a.search("invoice")] == ["traces/Scans/Kiln_invoice-2026.png"]
    assert a.recall("kiln invoice").items == []


@pytest.mark.skipif(not find_spec("pypdfium2"), reason="it needs the pdf extra")
def test_search_finds_a_pdf_by_its_text_also_beside_a_damaged_one(a, b):
    save(a, "a.pdf", "%PDF-1.4 damaged"), save(a, "Manual.PDF", pdf("Fire the celadon slowly"))
    same_tree(a, b)
    assert "celadon" in b.search("celadon")[0].snippet
    save(a, "Manual.PDF", pdf("Only tenmoku now"))
    same_tree(a, b)
    assert b.search("tenmoku") and not b.search("celadon")
