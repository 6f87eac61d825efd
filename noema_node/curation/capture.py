"""Save what a session learned, with no model: its handoff, and proposals from the user's rules."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from noema_node.curation import capture_audience, handoff
from noema_node.engine.engine import Engine
from noema_node.engine.write_path import writing
from noema_node.importers import claude, drafts, instructions, places, reading, records
from noema_node.importers.conversation import Conversation, Exchange, Said
from noema_node.importers.reading import Session
from noema_node.importers.records import Record, Step
from noema_node.model.errors import NoemaError
from noema_node.model.text.frontmatter import Value
from noema_node.recall import project as projects
from noema_node.store import create
from noema_node.store.config import hook_sessions, private_cortex
from noema_node.store.fs.disk import write_whole

EVENTS = ("stop", "pre-compact", "post-compact", "session-end")
_STATE, _PLACES = "capture", "places"
_MOST_HEARD = 6
_HEARD_CHARS = 6000
_MOST_PROPOSALS = 5


def _is_off(folder: Path, read: list[tuple[Record, list[Step]]]) -> bool:
    if os.environ.get("NOEMA_CAPTURE", "").strip().lower() in ("off", "0", "false", "no"):
        return True
    paths = {path for _, steps in read for step in steps for path in reading.touched(step)}
    return any(map(places.is_opted_out, {str(folder), *paths}))


def _own_part(
    read: list[tuple[Record, list[Step]]], turns: list[places.Turn], place: str, seen: list[str]
) -> Session:
    """The turns that ended in this place. `seen` has each place where a hook has run."""
    spoken = [step.kind for _, steps in read for step in steps if step.kind != "session"]
    source, named = [record for record, _ in read], {turn.place for turn in turns}
    is_part = len(named) > 1 or len(seen) > 1
    if is_part:
        if turns and spoken[-1:] != ["said"]:
            # The host has yet to write the end of this turn.
            turns = [*turns[:-1], turns[-1]._replace(place=place)]
        # If the transcript does not say where each turn was, only what hooks pass is left.
        is_told = {place, *named}.issuperset(seen) and turns and turns[-1].place == place
        source = [*places.only_in(place, turns, source)] if is_told and len(named) > 1 else []
    return Session(source, Counter(), place, is_part)


def _catch_up(
    conversation: Conversation, before: dict[str, Any], prompt: str, answer: str, summary: str
) -> dict[str, Any]:
    """Add what hooks have passed, now and `before`. Returns what the next call has to know.

    A host may run its hook before it writes the turn, and its transcript may be unreadable.
    """
    heard = [Exchange(asked, Said(said)) for asked, said in before.get("heard", ())]
    now = conversation.exchanges[-1]
    if conversation.is_empty:
        conversation.exchanges += heard
        if (
            heard
            and not prompt
            and conversation.cleaned(answer)[:_HEARD_CHARS] not in ("", heard[-1].last.text)
        ):
            conversation.exchanges.append(Exchange())
    elif heard and heard[-1].request == now.request and not now.last.text:
        now.last = heard[-1].last
    if not conversation.was_last_asked(prompt):
        conversation.take(Step("request", prompt))
    conversation.take(Step("said", answer))
    conversation.take(claude.summary(summary))
    if not conversation.summary.text:
        conversation.summary = Said(before.get("summary", ""))
        conversation.summary_is_last = bool(before.get("summary_is_last")) and not answer
    if heard:
        conversation.carry(before.get("open", []), heard[-1].request)
    turns = [[one.request, one.answer.text[:_HEARD_CHARS]] for one in conversation.exchanges]
    turns = [*filter(any, turns)]
    return {
        "heard": turns[:1] + turns[1:][-_MOST_HEARD:],
        "open": conversation.next_steps(),
        "summary": conversation.summary.text,
        "summary_is_last": conversation.summary_is_last,
    }


def _private(engine: Engine) -> Engine:
    root = private_cortex.root_of(engine.root)
    if not engine.principal.is_local:
        raise NoemaError("Nothing was captured: over HTTP there is no private cortex to keep it.")
    if not private_cortex.existing(engine.root):
        with engine.locked():
            if not private_cortex.existing(engine.root):
                root.mkdir(0o700, exist_ok=True)
                # The cortex around it may be kept in git.
                write_whole(root / ".gitignore", b"*\n")
                create.create(root, private_cortex.FOLDER)
    assert engine.private
    return engine.private


def _propose(
    engine: Engine, target: Engine, rules: list[str], project: Mapping[str, Value]
) -> None:
    """What was proposed in either of the two cortexes is not proposed again."""
    new = [instructions.proposal(rule, project) for rule in rules]
    new = [draft for draft in new if not drafts.was_proposed(engine, draft)]
    if new and target is engine and (private := engine.private):
        new = [draft for draft in new if not drafts.was_proposed(private, draft)]
    for draft in new:
        draft.fields["author"] = engine.principal.author
        drafts.save(target, draft, "agent")


def run(
    engine: Engine,
    session_id: str,
    event: str,
    folder: Path,
    transcript: Path | None,
    prompt: str,
    answer: str,
    summary: str,
    share: bool,
) -> str | None:
    if event not in EVENTS:
        raise NoemaError(f"{event!r} is not an event. Use one of: {', '.join(EVENTS)}.")
    if not engine.access.reads_new_traces:
        raise NoemaError(
            "Nothing was captured: a handoff is internal, and this agent reads only what is "
            "public. Run `noema connect` again."
        )
    whole = hook_sessions.read(engine.root, session_id, _PLACES)
    if not session_id or whole.get("off"):
        return None
    read = [*reading.with_steps(records.read_ends(transcript) if transcript else ())]
    if _is_off(folder, read):
        # Later turns may repeat what was said there, wherever they are.
        hook_sessions.write(engine.root, session_id, _PLACES, {"off": True})
        return None
    known = places.Places(engine.root, whole.get("seen", ()))
    said, place = places.turns(read, known), known.of(str(folder)) or str(folder)
    if place not in (seen := whole.get("seen", [])):
        seen = [*seen, place]
        hook_sessions.write(engine.root, session_id, _PLACES, {"seen": seen})
    # Each place of a session has a handoff of its own.
    key, session = f"{session_id}\n{place}", _own_part(read, said, place, seen)
    conversation = session.conversation
    if conversation.is_empty and not (prompt or answer or summary):
        return None
    before = {p: hook_sessions.read(engine.root, key, p) for p in (_STATE, hook_sessions.TURNS)}
    turns = _catch_up(conversation, before[hook_sessions.TURNS], prompt, answer, summary)
    state = {"id": before[_STATE].get("id", "")}
    found = None
    if conversation.instructions or not conversation.is_trivial:
        row = handoff.find(engine, key, state["id"])
        is_private = not share and capture_audience.reaches_others(engine, row)
        target = _private(engine) if is_private else engine
        found = _save(engine, target, key, session, Path(place), state)
    for part, now in ((_STATE, state), (hook_sessions.TURNS, turns)):
        if now != before[part]:
            hook_sessions.write(engine.root, key, part, now)
    return found


def _save(
    engine: Engine,
    target: Engine,
    session_id: str,
    session: Session,
    folder: Path,
    state: dict[str, Any],
) -> str | None:
    conversation, branch = session.conversation, projects.branch_of(folder)
    project = projects.fields(projects.of(folder, engine.root, or_folder=True))
    other = engine.private if target is engine else engine
    is_put_away = other and handoff.is_put_away(other, session_id, state["id"])
    with writing(target):
        _propose(engine, target, [*conversation.instructions][-_MOST_PROPOSALS:], project)
        if conversation.is_trivial:
            return None
        if row := handoff.find(target, session_id, state["id"]):
            handoff.update(target, row, conversation, session.facts, branch)
            state["id"] = row.id
            return row.id
        if is_put_away:
            return None
        fields = engine.access.attributed({**project, "branch": branch})
        made = handoff.create(target, session_id, state["id"], conversation, session.facts, fields)
        state["id"] = made or state["id"]
    for one in dict.fromkeys((engine, target)):
        handoff.retire_old(one)
    return made or None
