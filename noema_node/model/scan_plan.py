"""The scan planner: given what changed on disk and the record, say which file is which trace."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple, Protocol

from noema_node.model import names, similarity

MASS_DELETE = 20
_FEW = 3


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


def plan(
    changed: Sequence[ScannedFile],
    unmatched: Collection[TrackedFile],
    known: Known,
    text_of: Callable[[ScannedFile], str | None],
    salt: str,
    shared_folder_of: Callable[[str], str | None],
) -> Plan:
    """Match files that are new or changed to traces.

    `unmatched` has the tracked files that are absent or changed. Those left over are gone.
    `text_of` gives a file's text, and for a tracked one the text that it had. A guest may have
    written a file in a shared folder, so its `id` must not draw another note into that folder.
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
            candidates[names.is_note(tracked.path), key(tracked)].append(tracked.trace_id)
        for found in without_trace() if candidates else ():
            if waiting := candidates.get((names.is_note(found.path), key(found))):
                give(found, waiting.pop())

    # Moved, whatever has taken its old place since. Only the inode tells this from a copy.
    match(lambda file: (file.stat[:3], file.digest))
    # Edited where it was.
    match(lambda file: (file.path, file.id_key))
    # It says who it is. Of several that say the same, the one named after the id is the original.
    for found in sorted(without_trace(), key=lambda file: names.stem(file.path) != file.id_key):
        if not names.is_dated_id(found.id_key):
            continue
        was = free.get(found.id_key)
        if folder := shared_folder_of(found.path):
            is_believed = bool(was and shared_folder_of(was.path) == folder)
        else:
            is_believed = bool(was) or not known.has_file(found.id_key)
        if is_believed:
            give(found, found.id_key)
    # Moved by copying and deleting, as between disks.
    match(lambda file: (file.digest, names.stem(file.path)))
    match(lambda file: file.digest)
    # Its frontmatter was stripped or replaced.
    match(lambda file: names.nfc(file.path))
    for found in without_trace() if known.expects_any() else ():
        claimed = replace(found, id_key="") if shared_folder_of(found.path) else found
        give(found, known.awaited(found) or known.trashed(claimed))
    # Renamed and edited between two looks.
    if free and (new := without_trace()):
        for found, trace_id in _renamed(new, [*free.values()], text_of):
            if found.path not in files:
                give(found, trace_id)
    for found in without_trace():
        # `Untitled.md` is another note on each machine, unless it came with a copy of a folder.
        is_begun = len(changed) <= _FEW and names.is_placeholder(found.path)
        is_empty_attachment = len(changed) == 1 and not (
            found.stat.size or names.is_note(found.path)
        )
        mark = salt if is_begun or is_empty_attachment else ""
        ids = (names.path_id(names.split(found.path)[1], f"{mark}{n}") for n in count(1))
        give(found, next(i for i in ids if i not in taken and not known.is_used(i)))
    return Plan(files, list(free.values()))


def _renamed(
    new: Sequence[ScannedFile],
    gone: Sequence[TrackedFile],
    text_of: Callable[[ScannedFile], str | None],
) -> list[tuple[ScannedFile, str]]:
    """New files with the traces that they may be, the likeliest first."""

    def texts(files: Iterable[ScannedFile], kinds: Collection[Hashable]) -> dict[str, str]:
        wanted = (file for file in files if kind(file) in kinds)
        return {file.path: text for file in wanted if (text := text_of(file)) is not None}

    def kind(file: ScannedFile) -> Hashable:
        return names.is_note(file.path), file.id_key

    kinds = {*map(kind, new)} & {*map(kind, gone)}
    found, tracked = {f.path: f for f in new}, {t.path: t for t in gone}
    return [
        (found[path], tracked[old].trace_id)
        for path, old in similarity.alike(texts(new, kinds), texts(gone, kinds))
        if kind(found[path]) == kind(tracked[old])
    ]


def is_mass_delete(gone: int, as_tracked: int, emptied: bool) -> bool:
    """Whether deletes look like an accident: a checkout, or a disk that is not mounted."""
    return (emptied and gone > 1) or (gone > MASS_DELETE and gone * 5 > as_tracked)
