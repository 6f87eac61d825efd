"""Save a replay, so that the next merge starts there.

While edits keep crossing, no version is common to all of them, and each merge would replay more
than the last. A checkpoint is only a cache: a merge gives the same bytes without it.
"""

import json
from collections.abc import Collection, Iterable
from functools import reduce
from operator import and_, or_

from noema_node.model.log.history import History
from noema_node.model.merge.rule2.replay import Replay, sources
from noema_node.model.merge.rule2.snapshot import Form, Snapshot
from noema_node.model.merge.rule2.weave import Author, Piece, Weave

# How many of the latest versions a later event may build on without a full replay.
_FEWEST, _MOST = 24, 512
_JOINED = frozenset([""])


def load(history: History, saved: str) -> Replay:
    data = json.loads(saved)
    weave = Weave(bits_used=data["bits"])
    for text, author, level, known, deletions in data["pieces"]:
        weave.pieces.append(piece := Piece(text, author, int(known, 16), level))
        for by, bits in deletions.items():
            piece.delete(by, int(bits, 16))
    weave.authors = {hash: Author(time, int(view, 16)) for hash, time, view in data["authors"]}
    replay = Replay(history, weave)
    for hash, form, changes in data["snapshots"]:
        changes = {name: int(bits, 16) for name, bits in changes.items()}
        view = weave.authors[hash].view
        replay.snapshots[hash] = Snapshot(view, Form(*form), changes, _JOINED, _JOINED)
    return replay


def dump(replay: Replay, heads: Collection[str]) -> str:
    """Empty if what is guessed about a note that was made twice could still change."""
    if not (recent := _recent(replay, heads)):
        return ""
    weave = replay.weave
    views = [found.view for found in recent.values()]
    to_all, to_any = reduce(and_, views), reduce(or_, views)
    pieces = [piece for piece in weave.pieces if piece.known & to_any]
    # A later insertion is ordered among pieces that it does not know, by what their authors knew.
    authors = {p.author: weave.authors[p.author] for p in pieces if not p.known & to_all}
    authors |= {h: Author(replay.history.version(h).event.time, s.view) for h, s in recent.items()}
    common = reduce(and_, (author.view for author in authors.values()))
    varying = reduce(or_, (author.view for author in authors.values())) & ~common
    changes = _varying_changes(recent.values())
    used = reduce(or_, (bits for names in changes for bits in names.values()), varying)
    shift = (used & -used).bit_length() - 1 if used else weave.bits_used

    def bits(old: int) -> str:
        """Bit 0 stands for all that every author knew."""
        return "1" if old & common else f"{(old & varying) >> shift << 1:x}"

    rows: list[tuple[list[str], str, int, str, dict[str, str]]] = []
    for piece in reversed(pieces):
        deletions = {by: new for by, old in piece.deletions.items() if (new := bits(old)) != "0"}
        if piece.deleted & common and piece.known & common:
            if not rows or rows[-1][3] == "1":
                continue
            deletions = {"": "1"}
        author, level = ("", 1) if piece.known & to_all else (piece.author, piece.level)
        state = author, level, bits(piece.known), deletions
        if rows and rows[-1][1:] == state:
            rows[-1][0].append(piece.text)
        else:
            rows.append(([piece.text], *state))
    return json.dumps(
        {
            "bits": weave.bits_used - shift + 1,
            "pieces": [["".join(texts[::-1]), *state] for texts, *state in reversed(rows)],
            "authors": [
                [hash, time, f"{(view & varying) >> shift << 1 | 1:x}"]
                for hash, (time, view) in authors.items()
            ],
            "snapshots": [
                [hash, found.form, {name: f"{old >> shift << 1:x}" for name, old in names.items()}]
                for (hash, found), names in zip(recent.items(), changes, strict=True)
            ],
        }
    )


def _recent(replay: Replay, heads: Collection[str]) -> dict[str, Snapshot]:
    """The heads and the latest versions: more of them where events have been arriving late."""
    history, order = replay.history, [*replay.snapshots]
    places = {hash: place for place, hash in enumerate(order)}
    reach = 0
    for hash in order[-_MOST:]:
        version = history.version(hash)
        if not {*version.event.includes} <= {*sources(history, version)}:
            return {}
        reach = max(
            [reach, *(places[hash] - places[p] for p in version.event.parents if p in places)]
        )
    latest = {*order[-max(_FEWEST, min(_MOST, 2 * reach)) :], *heads}
    whole = max(1, len(replay.roots))
    recent = {h: s for h, s in replay.snapshots.items() if h in latest and len(s.roots) == whole}
    return recent if recent.keys() >= {*heads} else {}


def _varying_changes(snapshots: Iterable[Snapshot]) -> list[dict[str, int]]:
    """Without the changes that all of them know. One name stays, as a sign of a history."""
    found = [snapshot.changes for snapshot in snapshots]
    common = {name: reduce(and_, (names.get(name, 0) for names in found)) for name in found[0]}
    return [
        {"path": 0} | {n: own for n, bits in names.items() if (own := bits & ~common.get(n, 0))}
        for names in found
    ]
