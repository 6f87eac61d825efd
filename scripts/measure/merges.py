"""The speed of a merge, and what it makes of real conflicts."""

import json
import lzma
import multiprocessing
import os
import random
import statistics
import sys
from pathlib import Path

import histories
import rig

from noema_node import Cortex
from noema_node.model.merge.rule2.words import WORD

sys.path.append(str(Path(__file__).parents[2] / "tests"))
import support


def _lines(make_line, size):
    lines, length = [], 0
    while length < size:
        lines.append(sys.intern(make_line() + "\n"))
        length += len(lines[-1].encode())
    return lines


def _every(lines, step, first, change):
    return [change(line) if n % step == first else line for n, line in enumerate(lines)]


def _shapes(size):
    """For each name, a function that gives a base and two edits of it. All but one are hostile."""
    rng = random.Random(3)

    def prose(words=12):
        return _lines(lambda: rig.prose(rng, words), size)

    def reword(line):
        return f"{rig.prose(rng, 1)} {line.partition(' ')[2]}"

    def edited(base, step):
        return base, _every(base, step, 0, reword), _every(base, step, step // 2, reword)

    def shuffled(base):
        return base, rng.sample(base, len(base)), rng.sample(base, len(base))

    def three(make):
        return make(), make(), make()

    def one_line(words, separator=" "):
        sides = (_every(words, 7, first, str.upper) for first in (0, 3))
        return [[separator.join(side) + "\n"] for side in (words, *sides)]

    def clashing(base):
        return base, _every(base, 2, 0, reword), _every(base, 2, 0, reword)

    def few_clashes(base):
        step = 4 if size < 10**6 else 12
        _, one, other = edited(base, step)
        return base, one, _every(other, len(base) // 140 // step * step, 0, reword)

    def keys():
        items = ", ".join(f"a{n}" for n in range(30))
        base = [f"key{n}: [{items}, b]\n" for n in range(300)]
        sides = (_every(base, 2, n, lambda line: line.replace("b]", "c]")) for n in (0, 1))
        return [["---\n", *side, "---\n"] for side in (base, *sides)]

    return {
        "ten edits a side": lambda: edited(base := prose(), len(base) // 10),
        "every other line": lambda: edited(prose(), 2),
        "every other line clashes": lambda: clashing(prose()),
        "short lines clash": lambda: clashing(prose(2)),
        "all rewritten": lambda: three(prose),
        "shuffled": lambda: shuffled(prose(4)),
        "two kinds of line": lambda: three(lambda: _lines(lambda: rng.choice("ab"), size)),
        "two kinds of word": lambda: three(
            lambda: _lines(lambda: " ".join(rng.choices("ab", k=40)), size)
        ),
        "one line": lambda: one_line(rig.prose(rng, size // 8).split()),
        "no spaces": lambda: three(
            lambda: _lines(lambda: "".join(rng.choices("天地玄黄宇宙洪荒", k=60)), size)
        ),
        "frontmatter": keys,
        "a few clashes among many edits": lambda: few_clashes(prose(6)),
    }


def _time_one(size, name):
    texts = ["".join(lines) for lines in _shapes(size)[name]()]
    histories.merged("a\n", "b\n", "c\n")
    seconds = min(rig.timed(histories.merged, *texts) for _ in range(3 if size < 10**6 else 1))
    return seconds, rig.memory(os.getpid(), "VmHWM")


def _speeds():
    """Each in a process of its own, so that the peak of memory is that merge's."""
    found = {"100 kB, s": {}, "4 MiB, s": {}, "4 MiB, peak MiB": {}}
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in _shapes(0):
            found["100 kB, s"][name], _ = pool.apply(_time_one, (100_000, name))
            large = pool.apply(_time_one, (4 * 2**20 - 50_000, name))
            found["4 MiB, s"][name], found["4 MiB, peak MiB"][name] = large
    return found


def _crossing(folder, rounds=1010):
    """Each of two nodes appends before it has the other's last line, so no version is common."""
    with Cortex(rig.make(folder / "a")) as a, Cortex(rig.make(folder / "b")) as b:
        trace = a.add("Log", "The start.").id
        support.sync(b, a)

        def cross(number):
            for node in (a, b):
                node.append(trace, f"- {node.name} wrote line {number}")
            support.sync(b, a)

        times = [rig.timed(cross, number) * 1000 for number in range(1, rounds + 1)]
        assert support.files(a) == support.files(b) and not a.status()["divergences"]
        assert a.get(trace).body.count("wrote line") == 2 * rounds
    return {f"round {n:,}, ms": statistics.median(times[n - 5 : n + 4]) for n in (10, 100, 1000)}


def _alternate_lines():
    rng = random.Random(4)
    base = [f"{rig.prose(rng, 2)}\n" for _ in range(4000)]
    sides = _every(base, 2, 0, lambda line: "new " + line), [*base, "One more.\n"]
    return rig.timed(histories.merged, *("".join(lines) for lines in (base, *sides)))


def _real_conflicts(file):
    counts = dict.fromkeys(("conflicts", "merged", "as the author did", "invented or dropped"), 0)
    for case in json.loads(lzma.decompress(Path(file).read_bytes())):
        state = histories.merged(*(texts := [case[key] for key in ("base", "left", "right")]))
        base, left, right, result = (set(WORD.findall(t)) for t in (*texts, state.doc.text))
        waiting = set(WORD.findall("".join(clash.waiting for clash in state.clashes)))
        kept = (left | right) - base
        counts["conflicts"] += 1
        counts["merged"] += not state.diverged
        counts["as the author did"] += not state.diverged and state.doc.text == case["result"]
        counts["invented or dropped"] += bool(result - left - right or kept - result - waiting)
    return counts


def measure(folder, options):
    other = {"2,000 of 4,000 lines, s": _alternate_lines(), **_crossing(folder)}
    return _speeds() | {
        "other": other | (_real_conflicts(options.merges) if options.merges else {})
    }
