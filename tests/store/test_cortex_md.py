"""Reading and changing the settings in `cortex.md`."""

import pytest
from support import reasons, run, save

from noema_node.store.config import cortex_md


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
