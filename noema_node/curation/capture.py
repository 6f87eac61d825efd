"""Save what a session learned, with no model: its handoff, and proposals from the user's rules."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from noema_node.curation import capture_audience, handoff
from noema_node.engine.engine import Engine
from noema_node.engine.write_path import writing
from noema_node.importers import claude, drafts, instructions, prose, records
from noema_node.importers.conversation import Conversation, Exchange, Said
from noema_node.importers.reading import Session
from noema_node.importers.records import Step
from noema_node.model.errors import NoemaError
from noema_node.model.text.frontmatter import Value
from noema_node.recall import project as projects
from noema_node.store import create
from noema_node.store.config import hook_sessions, private_cortex
from noema_node.store.fs.disk import write_whole

EVENTS = ("stop", "pre-compact", "post-compact", "session-end")
_STATE = "capture"
_MOST_HEARD = 6
_HEARD_CHARS = 6000
_MOST_PROPOSALS = 5


def is_off(folder: Path) -> bool:
    if os.environ.get("NOEMA_CAPTURE", "").strip().lower() in ("off", "0", "false", "no"):
        return True
    return any(os.path.lexists(p / capture_audience.OPT_OUT) for p in (folder, *folder.parents))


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
            and prose.safe(answer)[:_HEARD_CHARS] not in ("", heard[-1].last.text)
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
    turns = [[one.request, one.answer.text[:_HEARD_CHARS]] for one in conversation.exchanges]
    turns = [*filter(any, turns)]
    return {
        "heard": turns[:1] + turns[1:][-_MOST_HEARD:],
        "summary": conversation.summary.text,
        "summary_is_last": conversation.summary_is_last,
    }


@contextmanager
def _private(engine: Engine) -> Iterator[Engine]:
    root = private_cortex.root_of(engine.root)
    if not private_cortex.existing(engine.root):
        with engine.locked():
            if not private_cortex.existing(engine.root):
                root.mkdir(0o700, exist_ok=True)
                # The cortex around it may be kept in git.
                write_whole(root / ".gitignore", b"*\n")
                create.create(root, private_cortex.FOLDER)
    with closing(Engine(root, principal=engine.principal, max_wait=engine.max_wait)) as private:
        yield private


def _propose(
    engine: Engine, target: Engine, rules: list[str], project: Mapping[str, Value]
) -> None:
    """What was proposed in either of the two cortexes is not proposed again."""
    new = [instructions.proposal(rule, project) for rule in rules]
    new = [draft for draft in new if not drafts.was_proposed(engine, draft)]
    if new and target is engine and private_cortex.existing(engine.root):
        with _private(engine) as private:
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
    if not session_id or is_off(folder):
        return None
    session = Session(records.read_ends(transcript) if transcript else (), Counter(), str(folder))
    conversation = session.conversation
    if conversation.is_empty and not (prompt or answer or summary):
        return None
    before = {
        p: hook_sessions.read(engine.root, session_id, p) for p in (_STATE, hook_sessions.TURNS)
    }
    turns = _catch_up(conversation, before[hook_sessions.TURNS], prompt, answer, summary)
    state = {"id": before[_STATE].get("id", "")}
    found = None
    if conversation.instructions or not conversation.is_trivial:
        row = handoff.find(engine, session_id, state["id"])
        is_private = not share and capture_audience.reaches_others(engine, row)
        with _private(engine) if is_private else nullcontext(engine) as target:
            found = _save(engine, target, session_id, session, folder, state)
    for part, now in ((_STATE, state), (hook_sessions.TURNS, turns)):
        if now != before[part]:
            hook_sessions.write(engine.root, session_id, part, now)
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
    with writing(target):
        _propose(engine, target, [*conversation.instructions][-_MOST_PROPOSALS:], project)
        if conversation.is_trivial:
            return None
        if row := handoff.find(target, session_id, state["id"]):
            handoff.update(target, row, conversation, session.facts, branch)
            state["id"] = row.id
            return row.id
        fields = engine.access.attributed({**project, "branch": branch})
        made = handoff.create(target, session_id, state["id"], conversation, session.facts, fields)
        state["id"] = made or state["id"]
    for one in dict.fromkeys((engine, target)):
        handoff.retire_old(one)
    return made or None
