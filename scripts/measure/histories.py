"""Random histories of several writers with delayed delivery, merged in memory.

Every word is written once, so a count tells whether a merge lost, repeated or revived it. Each
writer keeps its own checkpoint, and at the end all must show what a merge with none gives.
"""

import argparse
import random
import re
import sys
from collections import Counter
from hashlib import sha256
from itertools import count
from types import SimpleNamespace

from noema_node.model.log.history import Version
from noema_node.model.merge.fold import fold
from noema_node.model.text.trace import Doc


class Log:
    """The events of one note, as a writer has them. Writers of one history share `events`."""

    def __init__(self, events=None):
        self.events, self.heads, self.has, self.saved = (
            {} if events is None else events,
            set(),
            set(),
            "",
        )

    def version(self, hash):
        return self.events[hash][0]

    def find(self, hash):
        return self.version(hash) if hash in self.has else None

    def doc(self, hash):
        return self.events[hash][1]

    def checkpoint(self, trace_id):
        return self.saved

    def state(self):
        return fold(self, self.heads, save=lambda saved: setattr(self, "saved", saved))

    def receive(self, hashes):
        for hash in sorted(set(hashes) - self.has, key=lambda hash: self.version(hash).depth):
            self.has.add(hash)
            self.heads = self.heads - set(self.version(hash).event.parents) | {hash}

    def write(self, text, parents=(), includes=(), *, path="note.md", area="active", rule=2):
        time = len(self.events) + 1
        event = SimpleNamespace(
            hash=sha256(b"%d" % time).hexdigest(), time=time, trace_id="note", area=area, rule=rule,
            parents=tuple(parents), includes=tuple(includes), seen=tuple(includes),
            locked=False, never_merge=False,
        )  # fmt: skip
        depth = 1 + max((self.version(hash).depth for hash in parents), default=-1)
        digest = sha256(text.encode()).hexdigest()
        self.events[event.hash] = (
            Version(event, depth, True, False, digest, time),
            Doc(area, path, text),
        )
        self.receive([event.hash])
        return event.hash


def merged(base, *sides):
    """The state after each side has edited the base once. The last side is the newest."""
    log = Log()
    parents = [log.write(base)] if base is not None else []
    for side in sides:
        log.write(side, parents)
    return log.state()


def words(text):
    return re.findall(r"w\d+w", text)


class History:
    """Without `overlaps`, a writer changes only its own lines, and its sentence of a paragraph."""

    def __init__(self, seed, overlaps):
        self.rng, self.overlaps, self.numbers = random.Random(seed), overlaps, count()
        self.owners, self.removed, self.diverged, events = {}, set(), False, {}
        self.logs = [Log(events) for _ in range(self.rng.randint(2, 5))]
        writers = range(len(self.logs))
        paragraph = " ".join(f"Here {self.word(w)} is the text of a sentence." for w in writers)
        lines = [
            "# Title",
            "",
            paragraph,
            "",
            *(f"- {self.word(w)}" for w in writers),
            "",
            "## End",
        ]
        start = self.logs[0].write("---\ntags: [start]\n---\n" + "\n".join(lines) + "\n")
        for log in self.logs:
            log.receive([start])

    def word(self, writer):
        self.owners[word := f"w{next(self.numbers)}w"] = writer
        return word

    def edit(self, writer, text):
        rng, lines = self.rng, text.splitlines()
        own = [word for word in words(text) if self.overlaps or self.owners[word] == writer]
        kinds = [
            "append",
            "insert",
            "tag",
            "replace",
            "extend",
            "delete",
            *["move", "cut"] * self.overlaps,
        ]
        kind, new = rng.choice(kinds if own else kinds[:3]), self.word(writer)
        if kind in ("append", "insert"):
            place = len(lines) if kind == "append" else rng.randint(3, len(lines))
            lines[place:place] = rng.choice(
                [[f"- {new}"], [new], ["", f"{new} {self.word(writer)}"]]
            )
        elif kind == "tag":
            lines[1] = lines[1].replace("]", f", {new}]")
        else:
            old = rng.choice(own)
            number = next(n for n, line in enumerate(lines) if old in line)
            if number == 1:
                lines[1] = lines[1].replace(f", {old}", "")
            elif kind == "move":
                line = lines.pop(number)
                lines.insert(rng.randint(3, len(lines)), line)
            elif kind == "cut":
                del lines[number : number + rng.randint(1, 3)]
            elif kind == "delete" and not lines[number].startswith("Here"):
                del lines[number]
            else:
                lines[number] = lines[number].replace(
                    old, f"{old} {new}" if kind == "extend" else new
                )
        return "\n".join(lines) + "\n"

    def step(self, mail):
        rng = self.rng
        log, roll = self.logs[writer := rng.randrange(len(self.logs))], rng.random()
        if roll < 0.4:
            state = log.state()
            self.diverged |= bool(state.diverged)
            text, shown = self.edit(writer, state.doc.text), state.doc.text
            if state.diverged and rng.random() < 0.3:
                shown += "".join(clash.waiting for clash in state.clashes)
                log.write(text, log.heads)
            else:
                log.write(text, state.shown, state.included)
            # Moves that clash can leave a line twice, and each copy may then be deleted on its own.
            self.removed |= set(Counter(words(shown)) - Counter(words(text)))
        elif roll < 0.7:
            mail.append((rng.choice(self.logs), set(log.has)))
        elif mail:
            log, hashes = mail.pop(rng.randrange(len(mail)))
            log.receive(hashes)

    def faults(self, steps):
        mail, events = [], self.logs[0].events
        for _ in range(steps):
            self.step(mail)
        for log in [*self.logs, fresh := Log(events)]:
            log.receive(events)
        state = fresh.state()
        shown = Counter(words(state.doc.text))
        waiting = words("".join(clash.waiting for clash in state.clashes))
        written = {word for _, doc in events.values() for word in words(doc.text)}
        found = {
            "lost": written - self.removed - set(shown) - set(waiting),
            "disagreed": any(log.state() != state for log in self.logs),
        }
        if not self.overlaps:
            found["diverged"] = self.diverged or state.diverged
            found["repeated"] = max(shown.values(), default=0) > 1
            found["revived"] = self.removed & set(shown)
        return [name for name, fault in found.items() if fault]


def faults(seeds, *, overlaps, steps=100):
    """The seeds of the histories that have each fault."""
    found = {}
    for seed in seeds:
        for fault in History(seed, overlaps).faults(steps):
            found.setdefault(fault, []).append(seed)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    options, failed = parser.parse_args(), False
    for overlaps in (False, True):
        seeds = range(options.first_seed, options.first_seed + options.histories)
        found = faults(seeds, overlaps=overlaps, steps=options.steps)
        kind = "with" if overlaps else "without"
        print(
            f"{options.histories:,} histories {kind} overlapping edits: {found or 'no faults'}",
            flush=True,
        )
        failed |= bool(found)
    return failed


if __name__ == "__main__":
    sys.exit(main())
