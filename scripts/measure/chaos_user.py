"""What the users of the chaos run do. Each write adds a word of its own, and none removes one."""

import os
import random
import re
import threading
from contextlib import suppress
from itertools import count, islice

from rig import prose, query

WORD = re.compile(rb"w[nv]\d+x\d+w")
_ACTIONS = {
    "add": 3,
    "create_file": 3,
    "append": 18,
    "append_to_file": 16,
    "insert": 20,
    "insert_in_file": 24,
    "resolve": 4,
    "move_away": 1.5,
    "bring_back": 1.5,
    "rename": 1.5,
    "create_attachment": 3,
    "change_attachment": 5,
    "change_conflict_copy": 0.3,
    "rename_attachment": 0.7,
    "create_private_file": 0.5,
}
_BUSY_FOR = 100
_RECENT = 30


class Ledger:
    """The acknowledged writes, how many more may begin, and the files that users know of.

    A file is the list of the names that it has had, since a rename takes time to arrive.
    """

    def __init__(self):
        self.acknowledged, self.notes, self.attachments = {}, [], []
        self._limit, self._is_over = 0, False
        lock = threading.Lock()
        self._allowed, self._written = threading.Condition(lock), threading.Condition(lock)

    def acknowledge(self, word, how):
        with self._written:
            self.acknowledged[word] = how
            self._written.notify()

    def allow(self, limit):
        with self._allowed:
            self._limit = limit
            self._allowed.notify_all()

    def end(self):
        with self._allowed:
            self._is_over = True
            self._allowed.notify_all()
            self._written.notify()

    def wait_for_turn(self):
        """False once the run is over."""
        with self._allowed:
            self._allowed.wait_for(lambda: self._is_over or len(self.acknowledged) < self._limit)
            return not self._is_over

    def wait_for(self, writes):
        """False if the run ended first."""
        with self._written:
            if not self._written.wait_for(
                lambda: self._is_over or len(self.acknowledged) >= writes, 900
            ):
                raise TimeoutError(f"stuck at {len(self.acknowledged)} writes")
            return not self._is_over


def note_text(rng, word):
    """About 700 bytes: three paragraphs of one line each, and a list."""
    paragraphs = (" ".join(f"{prose(rng, 8).capitalize()}." for _ in range(4)) for _ in range(3))
    return "\n\n".join([*paragraphs, f"- {word}\n"])


def with_word(rng, text, word):
    """The text with the word put inside one of its paragraphs."""
    lines = text.split("\n")
    number = rng.choice([n for n, line in enumerate(lines) if line.endswith(".")])
    words = lines[number].split(" ")
    words.insert(rng.randrange(1, len(words)), word)
    lines[number] = " ".join(words)
    return "\n".join(lines)


def _append(file, data):
    with open(os.open(file, os.O_WRONLY | os.O_APPEND), "wb") as opened:
        opened.write(data)


class User:
    """Each action returns the name of the file if it wrote the word and that was acknowledged."""

    def __init__(self, machine, ledger, seed):
        self.machine, self.ledger, self.traces = machine, ledger, machine.path / "traces"
        self.rng = random.Random(f"{seed} {machine.name}")

    def play(self):
        try:
            for attempt in count(1):
                if not self.ledger.wait_for_turn():
                    return
                (action,) = self.rng.choices([*_ACTIONS], [*_ACTIONS.values()])
                word = f"w{self.machine.name}x{attempt}w"
                with self.machine.turn(), suppress(FileNotFoundError):
                    if name := getattr(self, action)(word):
                        self.ledger.acknowledge(word, f"{action} {name}")
        finally:
            self.ledger.end()

    def pick(self, files):
        """A file's names, and the one that it has here.

        Half of the writes go to recent files or to one busy file, so that they collide. The
        choice moves on as files are made, so none grows without end.
        """
        luck, last = self.rng.random(), len(files) - 1
        if luck < 0.04:
            numbers = range(last - last % _BUSY_FOR, -1, -_BUSY_FOR)
        elif luck < 0.5:
            numbers = range(last - self.rng.randrange(min(_RECENT, last + 1) or 1), -1, -1)
        else:
            numbers = range(self.rng.randint(min(0, last), last), -1, -1)
        for number in islice(numbers, 100):
            for name in reversed(files[number]):
                if os.path.exists(f"{self.traces}/{name}"):
                    return files[number], name
        raise FileNotFoundError

    def note(self):
        return self.pick(self.ledger.notes)[1]

    def add(self, word):
        # With a shared title, machines that are cut off make the same id.
        is_shared = self.rng.random() < 0.1
        title = f"Note {len(self.ledger.notes) // 20}" if is_shared else prose(self.rng, 3)
        if made := self.machine.call("add", title, note_text(self.rng, word)):
            self.ledger.notes.append([name := f"{made['id']}.md"])
            return name
        return None

    def create_file(self, word):
        (self.traces / (name := f"file-{word[1:]}.md")).write_text(note_text(self.rng, word))
        self.ledger.notes.append([name])
        return name

    def append(self, word):
        name = self.note()
        return self.machine.call("append", f"traces/{name}", f"- {word}") and name

    def append_to_file(self, word):
        _append(self.traces / (name := self.note()), f"- {word}\n".encode())
        return name

    def insert(self, word):
        name = self.note()
        if read := self.machine.call("get", f"traces/{name}"):
            text = with_word(self.rng, read["text"], word)
            return self.machine.call("write", read["id"], text, base=read["version"]) and name
        return None

    def insert_in_file(self, word):
        with open(self.traces / (name := self.note()), "r+") as file:
            text = with_word(self.rng, file.read(), word)
            file.seek(0)
            file.write(text)
        return name

    def resolve(self, _):
        """In the two ways that keep every word."""
        diverged = "diverged != '' AND type != 'attachment'"
        if found := self._any("id", diverged):
            way = "union" if self.rng.random() < 0.9 else "keep_both"
            self.machine.call("resolve", found, **{way: True})

    def _any(self, column, condition):
        sql = f"SELECT group_concat({column}, ' ') FROM traces WHERE {condition}"
        return (found := query(self.machine.path, sql)) and self.rng.choice(found.split())

    def move_away(self, _):
        self.machine.call(self.rng.choice(["archive", "remove"]), f"traces/{self.note()}")

    def bring_back(self, _):
        area, method = self.rng.choice([("archive", "unarchive"), ("trash", "recover")])
        if names := sorted(os.listdir(self.machine.path / area / "traces")):
            self.machine.call(method, f"{area}/traces/{self.rng.choice(names)}")

    def _rename(self, files, new):
        names, name = self.pick(files)
        (self.traces / name).rename(self.traces / new)
        names.append(new)

    def rename(self, word):
        self._rename(self.ledger.notes, f"moved-{word[1:]}.md")

    def create_attachment(self, word):
        """One in fifty has two blocks."""
        filler = self.rng.randbytes(1_200_000 if self.rng.random() < 0.02 else 4000)
        (self.traces / (name := f"pic-{word[1:]}.bin")).write_bytes(filler + f"\n{word}\n".encode())
        self.ledger.attachments.append([name])
        return name

    def change_attachment(self, word):
        _, name = self.pick(self.ledger.attachments)
        _append(self.traces / name, f"{word}\n".encode())
        return name

    def change_conflict_copy(self, word):
        if path := self._any("path", "id GLOB 'file--*--*'"):
            _append(self.machine.path / path, f"{word}\n".encode())
        return path

    def rename_attachment(self, word):
        self._rename(self.ledger.attachments, f"pic-{word[1:]}.bin")

    def create_private_file(self, word):
        """It is ignored throughout, and must stay on this machine."""
        (self.traces / f"private-{word[1:]}.{self.rng.choice(['md', 'bin'])}").write_text("private")
