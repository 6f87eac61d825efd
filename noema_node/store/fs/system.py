"""Everything that differs between Linux, macOS and Windows."""

import ctypes
import errno
import os
import re
import signal
import stat
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from noema_node import lazy

WINDOWS = sys.platform == "win32"
LINUX = sys.platform == "linux"
# Elsewhere a name may open a file that is spelt differently, so only a listing shows the name.
EXACT_NAMES = LINUX
# Only inotify says when a writer has closed a file.
REPORTS_CLOSE = LINUX
# inotify needs a watch for each folder, and gives none for a folder that may not be read.
WATCHES_EACH_FOLDER = LINUX
LOOP_HANDLES_SIGNALS = not WINDOWS

READ = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)
CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
UPDATE = os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)

# The last alternative is a folder's short name, such as GIT~1, which would lead into `.git`.
_WINDOWS_REFUSES = lazy.pattern(
    r'[<>:"|?*]|[ .](/|$)|(^|/)(con|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\.|/|$)'
    r"|(^|/)[^/.]{1,6}~[0-9]{1,2}(\.[^/.]{1,3})?(/|$)",
    re.I,
)
_SYSTEM_FOLDERS = (
    "/bin /boot /dev /etc /home /lib /media /mnt /opt /proc /run /sbin /srv /sys /tmp /usr /var "
    "/Applications /Library /System /Users /Volumes"
)
_SYSTEM_VARIABLES = ("SYSTEMROOT", "PROGRAMFILES", "PROGRAMDATA", "APPDATA", "LOCALAPPDATA")
_JUNCTION = 0xA0000003
_DENIED, _SHARING = 5, 32
_AT_FDCWD, _NOREPLACE, _EXCHANGE = -100, 1, 2
_FLUSH_ONE_BY_ONE = 16
_libc = ctypes.CDLL(None, use_errno=True) if LINUX else None
_renameat2 = getattr(_libc, "renameat2", None)


def can_name(path: str) -> bool:
    return not (WINDOWS and _WINDOWS_REFUSES.search(path))


def is_link(info: os.stat_result) -> bool:
    return stat.S_ISLNK(info.st_mode) or (
        WINDOWS and getattr(info, "st_reparse_tag", 0) == _JUNCTION
    )


def link_folder(link: Path, folder: Path) -> None:
    """Replace a link or an empty folder. On Windows only a junction needs no special rights."""
    if link.is_symlink():
        link.unlink()
    elif os.path.lexists(link):
        link.rmdir()
    if sys.platform == "win32":
        import _winapi

        _winapi.CreateJunction(str(folder), str(link))
    else:
        link.symlink_to(folder)


def system_folders() -> set[Path]:
    named = [os.environ.get(name, "") for name in _SYSTEM_VARIABLES] if WINDOWS else []
    return {Path(path).resolve() for path in named or _SYSTEM_FOLDERS.split() if path}


def bytes_on_disk(info: os.stat_result) -> int:
    """A file with holes counts only what was written, where the system says."""
    return min(info.st_size, getattr(info, "st_blocks", info.st_size) * 512)


def is_private(path: os.PathLike[str]) -> bool:
    """Whether only its owner can read a file. Windows leaves that to the folder's access list."""
    return WINDOWS or not os.stat(path).st_mode & 0o077


def _rename(source: str, target: str, flag: int) -> bool:
    """Rename with a Linux flag. False means that this system or file system lacks it."""
    if _renameat2 is None:
        return False
    if not _renameat2(_AT_FDCWD, os.fsencode(source), _AT_FDCWD, os.fsencode(target), flag):
        return True
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EXDEV):
        return False
    raise OSError(code, os.strerror(code), target)


def rename_new(source: str, target: str) -> None:
    """Rename, or raise FileExistsError."""
    if not _rename(source, target, _NOREPLACE):
        if os.path.lexists(target):
            raise FileExistsError(target)
        os.rename(source, target)


def exchange(one: str, other: str) -> bool:
    """Swap two files in one step. False means that this system or file system cannot."""
    return _rename(one, other, _EXCHANGE)


def rename_over(source: str, target: str) -> bool:
    """Replace `target`. True means that the old file now stands at `source`, to be looked at.

    Without that exchange, a save in the microseconds since the last look would be overwritten.
    """
    if exchange(source, target):
        return True
    os.replace(source, target)
    return False


def means_in_use(error: OSError) -> bool:
    """Windows denies access alike to a target that is open and to one that is read-only."""
    code = getattr(error, "winerror", 0)
    return code == _SHARING or (code == _DENIED and os.access(error.filename2 or "", os.W_OK))


def is_in_use(path: str) -> bool:
    """Whether a file is open in such a way that replacing it would fail, or lose a later write.

    Linux refuses a lease while there is a writer, and Windows a rename even while there is a
    reader. macOS cannot tell.
    """
    if WINDOWS:
        try:
            os.rename(path, path)
        except OSError as error:
            return means_in_use(error)
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with open(path, "rb", buffering=0) as file:
            # The default signal for a broken lease would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN
    return False


def flush_handle(handle: int) -> None:
    """On macOS, a plain fsync leaves the data in the drive's cache."""
    os.fsync(handle)
    if sys.platform == "darwin":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(handle, fcntl.F_FULLFSYNC)


def flush(files: Collection[str], folders: Collection[str]) -> None:
    """Put files and folders on the disk. Linux can do so for a whole batch in one call."""
    batch = _libc is not None and len(files) > _FLUSH_ONE_BY_ONE
    devices = set()
    # Windows cannot open a folder, and flushes only a file that is open for writing.
    for path in (*(() if batch else files), *(() if WINDOWS else folders)):
        try:
            handle = os.open(path, os.O_RDWR if WINDOWS else os.O_RDONLY)
        except (FileNotFoundError, PermissionError):
            continue
        try:
            if _libc is None or not batch:
                os.fsync(handle)
            elif (device := os.fstat(handle).st_dev) not in devices:
                devices.add(device)
                if _libc.syncfs(handle):
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
        finally:
            os.close(handle)
