"""File system events, by watchdog. They only say where to look, and how soon."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

# Opens and reads are left out, so that the kernel does not report them at all.
_KINDS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileAttribEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.DirAttribEvent,
    events.EventsLostEvent,
]

# Takes a path from the root, or "" if events were lost; what happened; and whether to a folder.
Listener = Callable[[str, str, bool], object]


class FolderEvents(events.FileSystemEventHandler):
    """Watches some folders of a cortex. The listener is called on another thread."""

    def __init__(self, root: Path, folders: Iterable[str], listener: Listener) -> None:
        self._root, self._folders, self._listener = root, tuple(folders), listener
        self._places = self._look()
        self._observer = Observer()
        self._observer.start()
        try:
            for real, *_ in self._places.values():
                self._observer.schedule(self, real, recursive=True, event_filter=_KINDS)
        except OSError:
            self.close()
            raise

    def _look(self) -> dict[str, tuple[str, int, int]]:
        """Where each folder really is, since it may be a link, and its disk and inode."""
        places = {}
        for folder in self._folders:
            with suppress(OSError):
                info = os.stat(real := os.path.realpath(self._root / folder))
                places[folder] = real, info.st_dev, info.st_ino
        return places

    def is_intact(self) -> bool:
        """False once a watched folder has been deleted, replaced or made."""
        alive = all(thread.is_alive() for thread in (self._observer, *self._observer.emitters))
        return alive and self._look() == self._places

    def close(self) -> None:
        self._observer.stop()
        self._observer.join()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            self._listener("", "lost", True)
        elif event.event_type == "moved":
            self._tell(event.src_path, "deleted", event.is_directory)
            self._tell(event.dest_path, "moved", event.is_directory)
        else:
            self._tell(event.src_path, event.event_type, event.is_directory)

    def _tell(self, path: str | bytes, kind: str, is_folder: bool) -> None:
        whole = os.fsdecode(path)
        for folder, (real, *_) in self._places.items():
            if (whole + os.sep).startswith(real + os.sep):
                self._listener(folder + whole[len(real) :].replace(os.sep, "/"), kind, is_folder)
