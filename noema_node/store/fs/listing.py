"""List the files of a cortex. Paths are from the cortex root, with forward slashes."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from stat import S_ISDIR, S_ISREG

from noema_node.model import names
from noema_node.model.ignore_rules import IGNORE_FILE, IgnoreRules, LeftOut
from noema_node.model.scan_plan import FileStat
from noema_node.store.fs import system
from noema_node.store.fs.disk import Disk, file_stat, is_temporary, unreadable

_LINK = "it is a symbolic link, which Noema does not follow"
_NOT_AT_TOP = f"it has no effect; move its rules into the {IGNORE_FILE} at the top of the notes"
_SPECIAL = LeftOut("ignored", "it is a pipe, a socket or a device")
_STUB = ".icloud"

# The entries of each folder that was listed, or None for one that is merely known to be no link.
_Checked = dict[str, Collection[str] | None]


@dataclass
class Listing:
    """What a look found. A path that is in no table, nor under a folder that is, is absent."""

    disk: Disk
    rules: IgnoreRules
    present: dict[str, FileStat] = field(default_factory=dict)
    unknown: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, LeftOut] = field(default_factory=dict)
    temporary_files: list[str] = field(default_factory=list)

    def why_unknown(self, path: str) -> str:
        while self.unknown and path:
            if path in self.unknown:
                return self.unknown[path]
            path = path.rpartition("/")[0]
        return self.rules.problem

    def why_left_out(self, path: str) -> LeftOut | None:
        """For a file that is synced or is to be written, whether or not it is on the disk."""
        if path in self.present:
            return None
        return self.left_out.get(path) or self.rules.of_file(path)

    def look(self, paths: Iterable[str], known: Collection[str] = ()) -> "Listing":
        """Add the files at or under some paths. No default rule hides one that is `known`."""
        if self.rules.problem:
            self.unknown[names.AREAS["active"]] = self.rules.problem
            return self
        checked: _Checked = {}
        for path in paths:
            folder, _, name = path.rpartition("/")
            is_new = path not in known
            try:
                if path in names.AREAS.values():
                    self._walk(path)
                elif is_temporary(path):
                    self.temporary_files.append(path)
                elif self.rules.of_folder(folder, is_new=is_new):
                    continue
                elif self._crosses_link(folder, checked):
                    self.unknown[path] = _LINK
                elif self._has_exact_name(path, checked):
                    self._note(path, os.lstat(self.disk.whole(path)), is_new)
            except (FileNotFoundError, NotADirectoryError):
                self._note_stub(folder, f".{name}{_STUB}")
            except OSError as error:
                self.unknown[path] = unreadable(error)
        return self

    def _crosses_link(self, folder: str, checked: _Checked) -> bool:
        if folder in checked or folder in names.AREAS.values():
            return False
        if self._crosses_link(folder.rpartition("/")[0], checked):
            return True
        if system.is_link(os.lstat(self.disk.whole(folder))):
            return True
        checked[folder] = None
        return False

    def _has_exact_name(self, path: str, checked: _Checked) -> bool:
        if system.EXACT_NAMES:
            return True
        folder, _, name = path.rpartition("/")
        try:
            entries = checked.get(folder) or set(os.listdir(self.disk.whole(folder)))
        except (FileNotFoundError, NotADirectoryError):
            raise
        except OSError as error:
            self.unknown[folder] = unreadable(error)
            return False
        checked[folder] = entries
        if name not in entries:
            raise FileNotFoundError(path)
        return True

    def _note(self, path: str, info: os.stat_result, is_new: bool) -> None:
        is_file = S_ISREG(info.st_mode)
        if is_file:
            left_out = self.rules.of_file(path, info.st_size, is_new=is_new)
        else:
            left_out = self.rules.of_folder(path, is_new=True)
        if left_out and path.endswith("/" + IGNORE_FILE) and path.count("/") > 1:
            self.unknown[path] = _NOT_AT_TOP
        elif left_out:
            self.left_out[path] = left_out
        elif is_file:
            self.present[path] = file_stat(info)
            self.left_out.pop(path, None)
        elif system.is_link(info):
            self.unknown[path] = _LINK
        elif S_ISDIR(info.st_mode):
            self._walk(path)
        else:
            self.left_out[path] = _SPECIAL

    def _note_stub(self, folder: str, name: str) -> None:
        real = f"{folder}/{name[1 : -len(_STUB)]}"
        if (
            real[-1] != "/"
            and self.disk.exists(f"{folder}/{name}")
            and not self.rules.of_file(real)
        ):
            self.unknown[real] = "it is only in iCloud; download it"

    def _walk(self, folder: str) -> None:
        for name in os.listdir(self.disk.whole(folder)):
            path = f"{folder}/{name}"
            try:
                if name[0] == "." and is_temporary(path):
                    self.temporary_files.append(path)
                elif name[0] == "." and name.endswith(_STUB) and name != _STUB:
                    self._note_stub(folder, name)
                else:
                    self._note(path, os.lstat(self.disk.whole(path)), True)
            except FileNotFoundError:
                continue
            except OSError as error:
                self.unknown[path] = unreadable(error)
