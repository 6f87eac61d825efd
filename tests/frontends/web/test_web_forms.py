"""What the forms do to notes, without a browser."""

import re

import pytest
from support import read, save

from noema_node import ConflictError
from noema_node.curation import capture
from noema_node.frontends.web import decisions, notes, overview
from noema_node.frontends.web.visit import Visit


def ask(view, cortex, **given):
    """The page, or the address that a form leads to."""
    answer = view(Visit(cortex, "/", "", {}, given, ""))
    return answer.headers.get("HX-Redirect") or answer.text


def settle(cortex, id, **choices):
    page = ask(decisions.divergence, cortex, id=id)
    assert f'action="/divergence/{id}"' in page
    base = re.search('name="base" value="(.*?)"', page)[1]
    return ask(decisions.resolve, cortex, id=id, base=base, **choices)


def test_what_is_typed_at_the_top_comes_after_the_bom(a):
    save(a, "Kiln.md", "\ufeffHot.\r\n")
    note = a.get("Kiln.md")
    assert "\ufeff" not in ask(notes.editor, a, id=note.id)
    ask(notes.save, a, id=note.id, base=note.version, text="Top.\nHot.\n")
    assert read(a, "Kiln.md") == "\ufeffTop.\r\nHot.\r\n"


def test_a_clash_with_a_guest_is_settled_in_a_note_without_an_id(a, join, tmp_path):
    save(a, "Work/Glaze.md", "Bowls are blue.\n\nStir well.")
    a.add_bucket("store", (tmp_path / "bucket").as_uri())
    guest = join(a.share("Work", bucket="store")["token"], "guest")
    save(a, "Work/Glaze.md", "Bowls are red.\n\nStir well.")
    save(guest, "Glaze.md", "Bowls are green.\n\nStir well.")
    for node in (guest, a):
        node.sync_peers()
    [listed] = a.decisions().diverged
    assert listed.path == "traces/Work/Glaze.md"
    assert "1 thing needs" in ask(overview.overview, a)
    address = settle(a, listed.id, clash1="own", text1="Bowls are plain.")
    assert address == f"/note/{a.get('Work/Glaze.md').id}?done=resolved"
    a.sync_peers()
    assert read(a, "Work/Glaze.md") == "Bowls are plain.\n\nStir well."


def test_a_private_proposal_is_live_and_can_be_settled(a):
    private = a._on(capture._private(a._engine))
    rule, revision = private.add("Units", "Use metres.", pending=True), a.revision()
    a.update(rule.id, body="Use feet.")
    assert a.revision() != revision
    assert "history?path" not in ask(notes.note, a, id=rule.id)
    with pytest.raises(ConflictError):
        ask(decisions.decide, a, id=rule.id, base=rule.version, do="reject")
    typed = rule.text.replace("metres", "yards")
    assert "clashed" in ask(notes.save, a, id=rule.id, base=rule.version, text=typed)
    waiting = a.decisions()
    assert [one.id for one in waiting.diverged + waiting.pending] == [rule.id] * waiting.total
    assert "side 2" in ask(decisions.divergence, a, id=rule.id)
    settle(a, rule.id, clash1="own", text1="Use inches.")
    assert a.get(rule.id).body.strip() == "Use inches." and not a.decisions().diverged
