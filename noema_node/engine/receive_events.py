"""Check events from a peer, store them, and show their effect."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from noema_node.engine import helper_process, made_twice, team_events
from noema_node.engine.engine import Engine
from noema_node.engine.transaction import Transaction, transaction
from noema_node.engine.write_path import writing
from noema_node.model import clock, limits, names
from noema_node.model.log.event import (
    CONTENT_ACTIONS,
    NOEMA,
    Event,
    MalformedError,
    decode,
    read_payload,
)
from noema_node.model.team import statements
from noema_node.model.team.admissions import TeamEvent
from noema_node.model.text.trace import Doc
from noema_node.store.db import database, notices, streams
from noema_node.store.index.entries import Analysis, analyse

SKEW_MS = 5 * 60_000
GAP = "an event before it is missing"

_TWIN = (
    "events arrived that carry this cortex's name and were not written here. Either it was "
    "restored from a backup, or a copy of the folder runs as its twin. Nothing is lost; to give "
    "a twin its own identity, "
)
_PARTING = "delete its noema-signing.key and change `name` in its cortex.md"
_PARTING_IN_TEAM = (
    "run `noema federation sync` in it, and go on in a new folder made by `noema join`. Keep the "
    "old one, since held and ignored files do not sync"
)


class IncomingEvent(NamedTuple):
    event: Event
    payload: bytes | None
    intact: bool
    # Only if the work was done ahead.
    doc: Doc | None = None
    analysis: Analysis | None = None


@dataclass
class Receipt:
    """`refused` gives a reason for each stream that had to stop, and under "" for any other."""

    stored: int = 0
    refused: dict[str, str] = field(default_factory=dict)


def unpack(
    wire: Sequence[Any], keys: dict[str, str], verify: bool
) -> tuple[list[IncomingEvent], str]:
    """Decode, hash and verify, which needs no lock. `keys` learns of new streams on the way.

    Also returns what was wrong with the last event that could not be decoded.
    """
    if len(wire) < limits.WORTH_A_HELPER:
        return _unpack(wire, keys, verify)
    incoming, problem, learnt = helper_process.run(_unpack_and_analyse, wire, dict(keys), verify)
    keys |= learnt
    return incoming, problem


def _unpack_and_analyse(
    wire: Sequence[Any], keys: dict[str, str], verify: bool
) -> tuple[list[IncomingEvent], str, dict[str, str]]:
    """Also does the index's work on the last version of each trace that begins in this page."""
    incoming, problem = _unpack(wire, keys, verify)
    begun = {one.event.trace_id for one in incoming if not one.event.parents}
    last = {one.event.trace_id: place for place, one in enumerate(incoming)}
    for trace_id in begun:
        event, payload, intact, *_ = incoming[last[trace_id]]
        is_sound = intact and (not verify or event.is_signed_by(keys.get(event.stream, "")))
        has_text = is_sound and not event.flaw and event.action in CONTENT_ACTIONS
        if payload and has_text and (doc := read_payload(event, payload)):
            incoming[last[trace_id]] = IncomingEvent(event, payload, intact, doc, analyse(doc))
    return incoming, problem, keys


def _unpack(
    wire: Sequence[Any], keys: dict[str, str], verify: bool
) -> tuple[list[IncomingEvent], str]:
    incoming, problem = [], ""
    for item in wire:
        try:
            header, signature, payload = item["header"], item["signature"], item.get("payload")
            if type(header) is not str or type(signature) is not str:
                raise MalformedError("it is not a header and a signature")
            event = decode(header, signature)
            data = None if payload is None else payload.encode(errors="replace")
        except MalformedError as error:
            problem = str(error)
        except (TypeError, KeyError, AttributeError):
            problem = "it is not a header, a signature and a payload"
        else:
            if event.key and len(keys) <= limits.STREAMS:
                keys.setdefault(event.stream, event.key)
            if verify:
                event.is_signed_by(keys.get(event.stream, ""))
            fits = data is None or len(data) <= limits.PAYLOAD_BYTES
            intact = data is None or (fits and names.sha256(data) == event.payload_hash)
            incoming.append(IncomingEvent(event, data, intact))
    return incoming, problem


def receive(engine: Engine, incoming: Sequence[IncomingEvent], source: str) -> Receipt:
    """Store what is new. A refused event stops its own stream and no other."""
    receipt = Receipt()
    if not incoming:
        return receipt
    with writing(engine), transaction(engine) as txn:
        fresh = []
        txn.analysed = lambda: {i.doc: i.analysis for i in incoming if i.doc and i.analysis}
        known = streams.stored(engine.db, (event.hash for event, *_ in incoming))
        txn.log.load_heads(event.trace_id for event, *_ in incoming if event.trace_id)
        for event, payload, intact, doc, _ in incoming:
            if event.stream in receipt.refused:
                continue
            if not intact:
                receipt.refused[event.stream] = "its payload does not match its hash"
            elif event.hash in known:
                if payload is not None and txn.log.supply(event, payload):
                    txn.mark_changed(event.trace_id)
                    txn.logged = True
                    receipt.stored += 1
            elif reason := _misplaced(txn, event) or _untrusted(txn, event, source):
                receipt.refused[event.stream] = reason
            else:
                if event.stream == txn.stream:
                    txn.start_stream()
                    way = _PARTING_IN_TEAM if engine.settings.founder else _PARTING
                    notices.post(engine.db, "twin", "cortex.md", _TWIN + way)
                txn.append(event, payload, doc)
                fresh.append(event)
                known.add(event.hash)
        receipt.stored += len(fresh)
        if fresh:
            txn.actor = NOEMA
            team_events.confirm(txn, fresh)
            _purge_copies(txn, fresh)
            made_twice.tidy(txn, {event.trace_id for event in fresh})
            _note_skew(engine, max(fresh, key=lambda event: event.time))
    return receipt


def _misplaced(txn: Transaction, event: Event) -> str:
    if event.seq > 1:
        before = txn.streams.tips.get(event.prev) or streams.position(txn.engine.db, event.prev)
        return "" if before == (event.stream, event.seq - 1) else GAP
    if event.stream not in txn.streams.keys and len(txn.streams.keys) >= limits.STREAMS:
        return "its stream would be over the limit of 4,096 streams"
    return ""


def _untrusted(txn: Transaction, event: Event, source: str) -> str:
    engine = txn.engine
    key, mode = txn.streams.keys.get(event.stream, event.key), engine.settings.verify
    pins, shown = set[str](), set[str]()
    if event.key:
        shown = statements.lineage(event.cortex_id, key, event.fields.get("endorsements"))
        pins = streams.pinned(engine.db, event.cortex_id)
        pins |= engine.own_keys() if event.cortex_id == engine.settings.id else set()
    problem = ""
    if event.key and not (pins & shown or statements.may_own(event.cortex_id, shown)):
        return f"it claims to be from {event.origin} and has another key than its id allows"
    if event.key and (event.key != key or (pins and not pins & {*shown, ""})):
        problem = (
            f"it claims to be from {event.origin} and has another key; if that cortex really has "
            f"a new one, run `noema federation reset-peer {event.cortex_id}`"
        )
    elif mode != "off" and not event.is_signed_by(key):
        problem = "its signature is wrong"
    else:
        _pin(engine, event, shown)
    if problem and mode == "warn":
        reason = f"an event was applied because of `verify: warn`, though {problem}"
        notices.post(engine.db, f"warn {event.stream}", source, reason)
    return problem if mode == "enforce" else ""


def _pin(engine: Engine, event: Event, shown: set[str]) -> None:
    """An admission is as a rule the first that a node hears of a member's key."""
    for key in shown:
        streams.pin(engine.db, event.cortex_id, key)
    member = TeamEvent.read(event).admits if event.action == "admit" else None
    if member and member.id == engine.settings.id:
        for key in engine.own_keys():
            streams.pin(engine.db, member.id, key)
    elif member:
        keys = statements.lineage(member.id, member.key, event.fields.get("member_endorsements"))
        pins = streams.pinned(engine.db, member.id)
        is_theirs = statements.may_own(member.id, keys) and (not pins or pins & keys)
        for key in keys if is_theirs else ():
            streams.pin(engine.db, member.id, key)


def _purge_copies(txn: Transaction, fresh: Sequence[Event]) -> None:
    """Withdraw traces that this node made of files whose history has only now arrived.

    A rebuilt database names a file by its path, and cannot know that it was once renamed. Only
    files from a database's first scan count: a later one is a new note, perhaps from a template.
    """
    log, db = txn.log, txn.engine.db
    adopted = int(database.get_meta(db, "adopted") or 0)
    if not adopted or txn.engine.why_barred():
        return
    txn.update_states()
    for theirs in (log.version(event.hash) for event in fresh if event.trace_id):
        for ours in log.unshared(theirs.digest) if theirs.live and theirs.digest else ():
            other = theirs.event.trace_id
            mine, doc = log.doc(ours.event.hash), log.doc(theirs.event.hash)
            if not (mine and doc) or ours.event.trace_id == other:
                continue
            same_file = mine.path in (doc.path, names.suffixed(doc.path, other))
            # Of two first versions only the newer gives way, so they cannot both go.
            yields = theirs.depth or theirs.rank < ours.rank
            if same_file and yields and ours.arrival <= min(adopted, log.known_since(other)):
                reason = f"it was a copy of a version of {other}, and gave way to that trace"
                notices.post(db, "retired", names.join(mine.area, mine.path), reason, days=1)
                txn.emit("purge", ours.event.trace_id, None, [ours.event.hash])
                log.update_states()


def _note_skew(engine: Engine, newest: Event) -> None:
    if newest.time > clock.now_ms() + SKEW_MS:
        reason = (
            f"an event from {newest.origin} is dated {clock.to_iso(newest.time)}, in the future. "
            "Sync is not affected, but check the clock on each machine for skew"
        )
        notices.post(engine.db, "future", "clock", reason, days=1)
