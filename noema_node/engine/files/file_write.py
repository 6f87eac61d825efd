"""One pending write: what a trace's file should become, and what was found on the way."""

from dataclasses import dataclass
from typing import NamedTuple

from noema_node.model import clock, names
from noema_node.model.scan_plan import FileStat, ScannedFile, TrackedFile
from noema_node.model.text import frontmatter
from noema_node.store.fs.disk import Disk
from noema_node.store.index.trace_rows import TraceRow


class OnDisk(NamedTuple):
    """`data` is empty for an attachment."""

    data: bytes
    digest: str
    stat: FileStat


@dataclass(slots=True)
class FileWrite:
    """`target` is empty if the trace is to have no file. `over` is what may be replaced there.

    `seen` is the tracked file as it was found, and `replaced` or `moved_to` where it went.
    """

    trace_id: str
    tracked: TrackedFile | None
    row: TraceRow | None
    target: str = ""
    data: bytes = b""
    over: FileStat | None = None
    mode: int | None = None
    removes_old: bool = False
    stat: FileStat | None = None
    seen: OnDisk | None = None
    replaced: str | None = None
    moved_to: str = ""

    @classmethod
    def plan(
        cls,
        disk: Disk,
        trace_id: str,
        tracked: TrackedFile | None,
        row: TraceRow | None,
        texts: dict[int, str],
    ) -> "FileWrite":
        write = cls(trace_id, tracked, row)
        # A deleted attachment is kept out of sight, so that no node fetches it for its trash.
        if row and not (write.is_attachment and row.area == "trash"):
            # A name keeps the Unicode form that it has on this disk.
            same = tracked and names.nfc(tracked.path) == row.path
            write.target = tracked.path if tracked and same else disk.as_named_on_disk(row.path)
            write.data = texts.get(row.n, "").encode()
        return write

    @property
    def is_attachment(self) -> bool:
        return names.is_attachment_id(self.trace_id)

    @property
    def digest(self) -> str:
        return self.row.digest if self.row else ""

    @property
    def is_move(self) -> bool:
        """Whether the file that leaves the old place has the content for the new one."""
        return self.removes_old and self.seen is not None and self.seen.digest == self.digest

    @property
    def changed_paths(self) -> list[str]:
        """Where a file is about to be put or removed."""
        old = [self.tracked.path] if self.tracked and self.removes_old else []
        return old + [self.target] * bool(self.target and not self.stat)

    def mtime(self) -> int:
        """Its author's. Editors notice a change by the time, so it must differ from the old one."""
        assert self.row
        now, wanted = clock.now_ms(), self.row.modified
        is_near = (
            self.over and abs(self.over.mtime // 1_000_000 - wanted) < clock.COARSEST_FILE_TIME_MS
        )
        return now if is_near else min(now, wanted)

    def written(self) -> TrackedFile:
        assert self.stat and self.row
        id_key, row = frontmatter.id_in(self.data.decode()), self.row
        file = ScannedFile(self.target, row.digest, id_key, self.stat)
        return file.as_tracked(row.id, row.wanted_path, row.shown.split(), row.diverged.split())
