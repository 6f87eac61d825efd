"""Reading and changing the settings in `cortex.md`."""

import random

import pytest
from support import reasons, run, save

from noema_node.model.text import frontmatter
from noema_node.store.config import cortex_md, plain_settings


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("federation:\n  mode: both", "`federation.mode` is 'both'"),
        ("federation:\n  interval: soon", "30s"),
        ("federation: on", "block"),
        ("federation:\n  peers:\n    - name: x", "`endpoint`"),
        ("watch:\n\tenabled: no", "line 5"),
        ("watch:\n  debounce_ms: -1", "whole number"),
    ],
)
def test_a_broken_setting_is_named_in_the_error(a, lines, words):
    (a.path / "cortex.md").write_text(f"---\nid: {a.id}\nname: a\n{lines}\n---\n")
    assert words in run(a, "list", code=1).stderr
    save(a, "k.md", "A cortex that is open goes on with the settings that it had.")
    assert len(a.list()) == 1 and words in reasons(a)


def test_an_unknown_key_suggests_the_nearest(a):
    (a.path / "cortex.md").write_text(f"---\nid: {a.id}\nfederaton:\n  mode: sync\n---\n")
    assert "did you mean `federation`" in reasons(a)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_changing_a_setting_keeps_comments_and_prose(a, end):
    text = f"\ufeff---\n# mine\nid: {a.id}\nname: a  # short\n---\nProse.\n".replace("\n", end)
    (a.path / "cortex.md").write_bytes(text.encode())
    run(a, "federation", "add-peer", "no", "http://127.0.0.1:1")
    after = (a.path / "cortex.md").read_bytes().decode()
    assert after.startswith(text[: text.rindex("---")]) and after.endswith(f"---{end}Prose.{end}")
    assert [peer.name for peer in cortex_md.read(a.path).peers] == ["no"]


def test_the_settings_that_noema_writes_need_no_yaml_library(a):
    a.add_peer("b", "http://127.0.0.1:1")
    a.invite(host="127.0.0.1")
    text = (a.path / "cortex.md").read_text()
    assert plain_settings.read(text) == frontmatter.split(text).block.fields


def test_plain_settings_are_read_as_yaml_reads_them_or_not_at_all():
    rng, agreed = random.Random(0), 0
    keys = ("a: ", "b: ", "c:", "d:", "- ", "- a: ", "- c:", "")
    values = ("", "", "x", "x y", "h://x:1", '""', '"x: #"', "[x, y]", "x:", "x #y", "x - y")
    for _ in range(20_000):
        lines = ["".join(map(rng.choice, (("", "  ", "    ", " "), keys, values))) for _ in "123"]
        text = "\n".join(["---", "e:", *lines[: rng.randint(1, 3)], "---", ""])
        if (plain := plain_settings.read(text)) is not None:
            block, agreed = frontmatter.split(text).block, agreed + 1
            assert (plain, "") == (block.fields, block.problem), text
    assert agreed > 300
