"""The scan planner: given what changed on disk and the record, say which file is which trace."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Protocol

from noema_node.model import names

MASS_DELETE = 20
_ALIKE = 0.5
_MOST_COMPARISONS = 400


class FileStat(NamedTuple):
    """What `stat` says of a file. The first three survive a rename."""

    inode: int
    size: int
    mtime: int
    ctime: int


@dataclass(frozen=True, slots=True)
class ScannedFile:
    """A file as it was read. `id_key` is its frontmatter's `id`, and `path` is from the root."""

    path: str
    digest: str
    id_key: str
    stat: FileStat

    def as_tracked(
        self, trace_id: str, wanted_path: str, parents: Iterable[str], seen: Iterable[str]
    ) -> "TrackedFile":
        file = self.path, self.digest, self.id_key, self.stat
        return TrackedFile(*file, trace_id, wanted_path, tuple(parents), tuple(seen))


@dataclass(frozen=True, slots=True)
class TrackedFile(ScannedFile):
    """What was last read or written at a path, and which versions that text came from.

    `claim` is the path that the trace asks for within its area, without any suffix.
    """

    trace_id: str
    wanted_path: str
    parents: tuple[str, ...]
    seen: tuple[str, ...]


class Known(Protocol):
    def has_file(self, trace_id: str) -> bool: ...

    def is_used(self, trace_id: str) -> bool:
        """Whether the log knows the id, apart from traces whose file has yet to be written."""

    def expects_any(self) -> bool:
        """Whether the next two can find anything."""

    def awaited(self, found: ScannedFile) -> str | None:
        """The trace that is about to be written at this path with these bytes."""

    def trashed(self, found: ScannedFile) -> str | None:
        """The trace in the trash that this file is, come back to where it was."""


@dataclass(frozen=True)
class Plan:
    files: Mapping[str, str]
    gone: Sequence[TrackedFile]


def likeness(one: str, other: str) -> float:
    """The share of the longer text that is in lines which both have, however they end."""
    one, other = one.replace("\r\n", "\n"), other.replace("\r\n", "\n")
    mine, theirs = (Counter(text.splitlines(keepends=True)) for text in (one, other))
    shared = sum(len(line) * times for line, times in (mine & theirs).items())
    return shared / max(1, len(one), len(other))


def plan(
    changed: Sequence[ScannedFile],
    unmatched: Collection[TrackedFile],
    known: Known,
    alike: Callable[[ScannedFile, TrackedFile], float],
    salt: str,
) -> Plan:
    """Match files that are new or changed to traces.

    `unmatched` has the tracked files that are absent or changed. Those left over are gone.
    """
    free = {tracked.trace_id: tracked for tracked in unmatched}
    files: dict[str, str] = {}
    taken: set[str] = set()

    def give(found: ScannedFile, trace_id: str | None) -> None:
        if trace_id and trace_id not in taken:
            files[found.path] = trace_id
            taken.add(trace_id)
            free.pop(trace_id, None)

    def without_trace() -> list[ScannedFile]:
        return [found for found in changed if found.path not in files]

    def match(key: Callable[[ScannedFile], Hashable]) -> None:
        candidates = defaultdict(list)
        for tracked in free.values():
            candidates[key(tracked)].append(tracked.trace_id)
        for found in without_trace() if candidates else ():
            if waiting := candidates.get(key(found)):
                give(found, waiting.pop())

    # Moved, whatever has taken its old place since. Only the inode tells this from a copy.
    match(lambda file: (file.stat[:3], file.digest))
    # Edited where it was.
    match(lambda file: (file.path, file.id_key))
    # It says who it is. Of several that say the same, the one named after the id is the original.
    for found in sorted(without_trace(), key=lambda file: names.stem(file.path) != file.id_key):
        if names.is_dated_id(found.id_key) and (
            found.id_key in free or not known.has_file(found.id_key)
        ):
            give(found, found.id_key)
    # Moved by copying and deleting, as between disks.
    match(lambda file: (file.digest, names.stem(file.path)))
    match(lambda file: file.digest)
    # Its frontmatter was stripped or replaced.
    match(lambda file: names.nfc(file.path))
    for found in without_trace() if known.expects_any() else ():
        give(found, known.awaited(found) or known.trashed(found))
    # Renamed and edited between two looks.
    if 0 < len(free) * len(new := without_trace()) <= _MOST_COMPARISONS:
        pairs = [(alike(f, r), f, r) for f in new for r in free.values() if f.id_key == r.id_key]
        for share, found, tracked in sorted(pairs, key=lambda pair: -pair[0]):
            if share >= _ALIKE and found.path not in files:
                give(found, tracked.trace_id)
    for found in without_trace():
        # An empty file on its own is a note just begun, and no copy of another machine's.
        mark = salt if len(changed) == 1 and not found.stat.size else ""
        ids = (names.path_id(names.split(found.path)[1], f"{mark}{n}") for n in count(1))
        give(found, next(i for i in ids if i not in taken and not known.is_used(i)))
    return Plan(files, list(free.values()))


def is_mass_delete(gone: int, as_tracked: int, emptied: bool) -> bool:
    """Whether deletes look like an accident: a checkout, or a disk that is not mounted."""
    return (emptied and gone > 1) or (gone > MASS_DELETE and gone * 5 > as_tracked)
