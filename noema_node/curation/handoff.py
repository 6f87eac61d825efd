"""A session's one handoff: its text, how it is updated in place, and how old ones retire."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from noema_node.engine import edits
from noema_node.engine.engine import Engine
from noema_node.importers import knowledge, prose
from noema_node.importers.conversation import Conversation, Exchange
from noema_node.importers.facts import Facts
from noema_node.importers.knowledge import listed, section
from noema_node.model import clock, names
from noema_node.model.errors import NoemaError
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter import Value
from noema_node.model.text.trace import Doc
from noema_node.recall import handoffs
from noema_node.recall.handoffs import TAG, WRITTEN
from noema_node.recall.pack import one_line
from noema_node.store.db import members
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import TraceRow

DAYS = 30
KEPT_FOR_A_BRANCH = 5
# Paths outside the project where a host keeps its plans and notes, or an agent its experiments.
_SCRATCH = re.compile(r"^(?:/private)?/tmp/[^/]+$|^(?:/|\w:).*/\.(?:claude|codex|gemini)/")
_MOST_FILES = 50
_NAMED_FILES = 12


def text(conversation: Conversation, facts: Facts, files: Sequence[str]) -> str:
    """Short enough for a briefing to show whole, as a rule. What is open comes before the cut."""
    requests, turns = conversation.requests, conversation.concluded
    # "Committed" ends many a session, and says nothing of what was done.
    chores = [turns.pop()] if len(turns) > 1 and turns[-1].is_chore else []
    summary = prose.split_open(conversation.summary.text)[0]
    last = prose.split_open(turns[-1].answer.text)[0] if turns else ""
    # The last answer may be about a detail, so the fullest earlier one stands beside it.
    lasting = [one for one in turns[:-1] if one.edited or not _has_passed(one)]
    fullest = max(lasting, key=lambda one: (one.edited, len(one.answer.text)), default=Exchange())
    earlier = summary or prose.split_open(fullest.answer.text)[0]
    last, earlier = (summary, last) if conversation.summary_is_last else (last, earlier)
    concluded = "\n".join(
        [prose.shortened(last, 1200), *(prose.shortened(one.answer.text, 200) for one in chores)]
    )
    asked = dict.fromkeys([*requests[:1], *requests[-3:]])
    failing = [f"Still fails: {one_line(fact.shown, 200)}" for fact in facts.failing()[-2:]]
    more = f" and {len(files) - _NAMED_FILES} more" * (len(files) > _NAMED_FILES)
    parts = (
        section("Asked", listed(prose.ends(request, 240) for request in asked)),
        section("Concluded", concluded),
        section("Open", listed([*failing, *conversation.left_open()][:6])),
        section("Decided", listed(one_line(one, 240) for one in [*conversation.answers][-4:])),
        section("Passed", listed(one_line(fact.shown, 200) for fact in facts.passing()[-2:])),
        section("Files changed", ", ".join(files[-_NAMED_FILES:]) + more),
        section("Plan", "" if files else prose.shortened(conversation.plan.text, 800)),
        section(
            "Earlier", "" if earlier == last else prose.shortened(earlier, 1600 - len(concluded))
        ),
    )
    return "".join(parts).strip() + "\n"


def _has_passed(turn: Exchange) -> bool:
    """A question that was answered since, or the address of a server that no longer runs."""
    return turn.only_asks or turn.is_chore or "//localhost:" in turn.answer.text[:200]


def _own_files(facts: Facts) -> list[str]:
    return [path for path in facts.files if not _SCRATCH.search(path)]


def _mark(line: str) -> str:
    return names.sha256(line.strip().encode())[:6]


def _marks(body: str) -> str:
    return " ".join(dict.fromkeys(_mark(line) for line in body.splitlines() if line.strip()))


def _with_edits(new: str, current: str, written: str) -> str:
    """Lines that someone added or changed go on top, and those that they removed stay out."""
    lines, marks = new.splitlines(), {*written.split()}
    removed = marks - {*_marks(current).split()}
    theirs = [
        line
        for line in current.splitlines()
        if line.strip() and _mark(line) not in marks and line not in lines
    ]
    ours = [line for line in lines if _mark(line) not in removed]
    return "\n".join([*theirs, "", *ours]).strip("\n") + "\n"


def _suffix(session: str) -> str:
    return f"-{TAG}-{names.sha256(session.encode(errors='replace'))[:10]}"


def find(engine: Engine, session: str, last_id: str) -> TraceRow | None:
    """The session's handoff, in any area. Its state may have expired, so the id is only a hint."""
    with engine.reading():
        if row := trace_rows.row(engine.db, last_id):
            return row
        suffix, rows = (
            _suffix(session),
            trace_rows.newest(engine.db, Filter(None, tags=[TAG]), None),
        )
        return next((row for row in rows if row.id.endswith(suffix) and names.is_id(row.id)), None)


def _expiry() -> str:
    return clock.to_iso(clock.now_ms() + DAYS * clock.DAY_MS)[:10]


def _has_expired(row: TraceRow) -> bool:
    return "" < row.valid_until <= clock.to_iso(clock.now_ms())


def is_put_away(engine: Engine, session: str, last_id: str) -> bool:
    """Whether the user has archived, removed or erased the session's handoff."""
    if row := find(engine, session, last_id):
        return row.area == "trash" or (row.area == "archive" and not _has_expired(row))
    with engine.reading() as log:
        return bool(last_id and log.knows(last_id))


def create(
    engine: Engine,
    session: str,
    last_id: str,
    conversation: Conversation,
    facts: Facts,
    fields: Mapping[str, Value | None],
) -> str:
    """Returns its id, or nothing if the user has erased it."""
    trace_id = clock.to_iso(clock.now_ms())[:10].replace("-", "") + _suffix(session)
    with engine.reading() as log:
        if log.knows(trace_id) or (last_id and log.knows(last_id)):
            return ""
    body = text(conversation, facts, files := _own_files(facts))
    subject = knowledge.subject(conversation) or one_line(", ".join(files), 100)
    title = f"Handoff: {subject or 'a session'}"
    own: dict[str, Value | None] = {"title": title, "type": "observation", "tags": [TAG], **fields}
    own |= {"files": files, "valid_until": _expiry(), WRITTEN: _marks(body)}
    return edits.add(engine, own, body, trace_id)


def update(
    engine: Engine, row: TraceRow, conversation: Conversation, facts: Facts, branch: str
) -> None:
    """One that retired comes back if its session goes on. One that the user put away does not."""

    def how(doc: Doc) -> Doc:
        parts = frontmatter.split(doc.text)
        # Only the ends of a long transcript are read, so earlier files come from the handoff.
        files = [*dict.fromkeys([*trace.listed(parts, "files"), *_own_files(facts)])][-_MOST_FILES:]
        body, written = text(conversation, facts, files), parts.scalar(WRITTEN)
        if _marks(body) == written:
            return doc
        keys: dict[str, Value | None] = {
            "files": files or None,
            "branch": branch or None,
            WRITTEN: _marks(body),
        }
        keys |= {"valid_until": _expiry()} if parts.scalar("valid_until") else {}
        new = trace.with_body(doc.text, _with_edits(body, trace.body(parts), written))
        return replace(
            doc, area="active", text=trace.touched(frontmatter.patch(new, keys), clock.now_ms())
        )

    is_wanted = row.area == "active" or (row.area == "archive" and _has_expired(row))
    is_allowed = engine.access.may_read(row) and not engine.access.needs_review(row)
    if is_wanted and is_allowed and row.status != "rejected":
        edits.change(engine, row.id, how)


def retire_old(engine: Engine) -> None:
    """Archive this machine's handoffs that have expired, or that enough of their kind follow."""
    newer, old = Counter[tuple[str, handoffs.Kind]](), []
    with engine.reading():
        own = Filter(tags=[TAG], origin=members.own_name(engine.db, engine.settings))
        for row in trace_rows.newest(engine.db, engine.access.readable(own), None):
            parts = handoffs.parts_of(engine, row)
            if parts.scalar(WRITTEN) and row.valid_until:
                newer[place := (row.project, handoffs.kind_of(parts))] += 1
                old += [row.id] * (_has_expired(row) or newer[place] > KEPT_FOR_A_BRANCH)

    def how(doc: Doc) -> Doc:
        ended = frontmatter.patch(doc.text, {"valid_until": clock.to_iso(clock.now_ms())})
        return replace(doc, area="archive", text=ended)

    for trace_id in old:
        # It may be locked or held, which must not cost this session its own handoff.
        with suppress(NoemaError):
            edits.change(engine, trace_id, how)
