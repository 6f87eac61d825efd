"""The end of the chaos run: what is lost or wrong, and how much of each kind really happened."""

import hashlib
import os
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from itertools import combinations
from multiprocessing import get_context

from chaos_team import VOID_NOTE
from chaos_user import WORD
from rig import query

from noema_node import Cortex
from noema_node.engine.engine import Engine

_STUCK_SECONDS = 120


def _files(path):
    """The name and bytes of every note and attachment."""
    for area in ("traces", "archive/traces", "trash/traces"):
        for name in os.listdir(path / area):
            with suppress(FileNotFoundError):
                if not name.startswith("."):
                    yield f"{area}/{name}", (path / area / name).read_bytes()


def _digests(path):
    return {name: hashlib.sha256(data).digest() for name, data in _files(path)}


def differences(paths):
    """The files on which the cortexes disagree. While their logs differ, no file is read."""
    if len({query(path, "SELECT group_concat(hash) FROM tips") for path in paths}) > 1:
        return ["the log"]
    first, *others = map(_digests, paths)
    return sorted({name for other in others for name, _ in first.items() ^ other.items()})


def wait_for_agreement(paths):
    """It gives up only once nothing moves, so a slow machine is not taken for a fault."""
    sql = "SELECT (SELECT max(n) FROM events) || ' ' || (SELECT count(*) FROM owed)"
    before, moved = None, time.monotonic()
    while (start := time.monotonic()) < moved + _STUCK_SECONDS:
        if (now := [query(path, sql) for path in paths]) != before:
            before, moved = now, start
        elif not differences(paths):
            return
        time.sleep(max(0.5, time.monotonic() - start))


def take_private_files(path):
    """Remove the ignored files. Returns those that came from another machine."""
    files = [*(path / "traces").glob("private-*")]
    for file in files:
        file.unlink()
    return [file.name for file in files if not file.name.startswith(f"private-{path.name}x")]


def _examine(path):
    words, void = set(), []
    for name, data in _files(path):
        words.update(map(bytes.decode, WORD.findall(data)))
        void += [name] * (VOID_NOTE in name)
    with Cortex(path) as cortex:
        return {
            "words": words,
            "void": void,
            "findings": cortex.verify()["findings"],
            "members": cortex.members(),
            "leaked": [hit.path for hit in cortex.search("private")],
        }


def _word_merges(log, event):
    """The lines of a version that have a word from each of two parents, which the other lacks."""
    sides = [{*WORD.findall(log.doc(parent).text.encode())} for parent in event.parents]
    for line in log.doc(event.hash).text.encode().splitlines():
        words = {*WORD.findall(line)}
        for one, other in combinations(sides, 2):
            if (words & one) - other and (words & other) - one:
                yield frozenset(words & (one ^ other))


def _happened(path):
    """Counted from the log. A merge that no later edit built on is not in it."""
    actions, merges, resolved, admins, void = Counter(), set(), set(), set(), 0
    with closing(Engine(path)) as engine, engine.reading() as log:
        for hash, state in engine.db.execute("SELECT hash, state FROM events").fetchall():
            event = log.version(hash).event
            if state != "live":
                void += 1
            elif not event.trace_id:
                actions[event.action] += 1
                admins |= {event.cortex_id} if event.action != "confirm" else set()
            elif event.trace_id.startswith("file--"):
                actions["attach"] += 1
            elif event.action == "resolve":
                resolved.add(frozenset(event.parents))
            elif len(event.parents) > 1:
                merges.update(_word_merges(log, event))
    with Cortex(path) as cortex:
        status = cortex.status()
    return {
        "events": status["events"],
        "notes": status["traces"] + status["archived"] + status["trashed"],
        "attachments": status["files"],
        "attachment_versions": actions.pop("attach", 0),
        "conflict_copies": query(path, "SELECT count(*) FROM traces WHERE id GLOB 'file--*--*'"),
        "word_merges": len(merges),
        "divergences": len(resolved) + status["divergences"],
        "divergences_resolved": len(resolved),
        "team_events": dict(actions),
        "acting_admins": len(admins),
        "void_events": void,
    }


def examine(paths, acknowledged, team):
    """Returns what is wrong, where all values are empty in a good run, and the counts."""
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as pool:
        counting = pool.submit(_happened, paths[0])
        found, counts = [*pool.map(_examine, paths)], counting.result()
    findings = [finding for one in found for finding in one["findings"]]
    # A file that is left out before any peer has it, and is then renamed and changed, leaves a
    # version that is waited for and exists nowhere. The folders differ if one machine has it.
    nowhere = {f["subject"] for f in findings if f["check"] == "waiting"}
    rosters = {frozenset((m["id"], m["name"], m["role"]) for m in one["members"]) for one in found}
    team_faults = {fault for one in found for fault in team.faults_in(one["members"])}
    team_faults |= {f"{name} is in effect" for one in found for name in one["void"]}
    team_faults |= {"the lists of members differ"} if len(rosters) > 1 else set()
    lost = {word for one in found for word in acknowledged.keys() - one["words"]}
    wrong = {
        "lost": [f"{word} {acknowledged[word]}" for word in sorted(lost)],
        "leaked": [name for one in found for name in one["leaked"]],
        "differing": differences(paths),
        "findings": sorted(
            {f"{f['subject']}: {f['problem']}" for f in findings if f["check"] != "waiting"}
        ),
        "team_faults": sorted(team_faults),
    }
    return wrong, counts | {"versions_nowhere": len(nowhere)}
