"""A backup is a gzipped tar of the cortex's folder, with a snapshot for its database."""

import gzip
import io
import json
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import IO

from noema_node.engine.engine import Engine
from noema_node.engine.files import node_probe
from noema_node.engine.maintenance.verify import stored_findings
from noema_node.engine.write_path import ingest_changes, writing
from noema_node.model import clock, limits, names
from noema_node.model.errors import NoemaError
from noema_node.model.ignore_rules import MARKER
from noema_node.store import create
from noema_node.store.blobs.blobs import STAGING
from noema_node.store.config import cortex_md, hook_sessions, private_cortex, shares, vault
from noema_node.store.db import database, notices, scrub
from noema_node.store.db.database import DamagedError
from noema_node.store.db.failures import translating_errors
from noema_node.store.db.tracked_files import TrackedFiles
from noema_node.store.fs import system
from noema_node.store.fs.disk import TEMPORARY, is_temporary
from noema_node.store.fs.process_lock import ProcessLock

_LABEL = "noema-backup.json"
_FORMATS = (1, 2)
_BATCH_FILES, _BATCH_BYTES = 500, 8 * limits.MIB
_LEFT_OUT = (
    ".git",
    "db/noema.*",
    "db/*.lock",
    "db/bell",
    hook_sessions.FOLDER,
    f"{private_cortex.FOLDER}/db",
    shares.FOLDER,
    node_probe.FILE,
    "traces/.git",
    f"traces/{MARKER}",
    STAGING,
)


@contextmanager
def _scratch(beside: Path) -> Iterator[Path]:
    """A private folder on the same disk, so that the result can be renamed into place.

    One that a killed process left there is removed, as it has the key and text that may be erased.
    """
    beside.parent.mkdir(parents=True, exist_ok=True)
    for left in [path.parents[1] for path in beside.parent.glob(f"{TEMPORARY}*/db/scratch.lock")]:
        with closing(ProcessLock(left, "scratch")) as lock:
            is_abandoned = lock.acquire()
        if is_abandoned:
            shutil.rmtree(left, ignore_errors=True)
    with (
        tempfile.TemporaryDirectory(prefix=TEMPORARY, dir=beside.parent) as folder,
        closing(ProcessLock(Path(folder), "scratch")) as lock,
    ):
        Path(folder, "db").mkdir()
        lock.acquire()
        yield Path(folder)


def _contents(root: Path, folder: str = "") -> Iterator[str]:
    for entry in sorted(os.scandir(root / folder), key=lambda entry: entry.name):
        name = folder + entry.name
        if not is_temporary(name) and not any(fnmatch(name, pattern) for pattern in _LEFT_OUT):
            if entry.is_dir(follow_symlinks=name in names.AREAS.values()):
                yield from _contents(root, name + "/")
            elif entry.is_file(follow_symlinks=False):
                yield name


def _member(name: str, info: os.stat_result) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size, member.mtime, member.mode = info.st_size, int(info.st_mtime), info.st_mode & 0o777
    return member


def _read(name: str, path: Path) -> tuple[tarfile.TarInfo, bytes | None]:
    """A file that is too large for a note is not read."""
    with path.open("rb") as file:
        if (member := _member(name, os.fstat(file.fileno()))).size > limits.TRACE_BYTES:
            return member, None
        # An editor may shorten a note at any moment, so its size is that of what was read.
        member.size = len(data := file.read())
    return member, data


def _add(archive: tarfile.TarFile, name: str, path: Path) -> None:
    with path.open("rb") as file:
        info = os.fstat(file.fileno())
        try:
            archive.addfile(_member(name, info), file)
        finally:
            now = os.fstat(file.fileno())
            is_torn = (now.st_size, now.st_mtime_ns) != (info.st_size, info.st_mtime_ns)
            if is_torn and not names.is_hidden(name):
                raise NoemaError(f"{path} changed while it was backed up. Run the backup again.")


def _files_to_back_up(engine: Engine) -> list[str]:
    found = [*_contents(engine.root)]
    if absent := vault.why_absent(engine.root, engine.settings.vault):
        engine.warn(f"The backup has the notes as they were logged, and no attachments: {absent}.")
    return [name for name in found if not (absent and name.startswith(names.join("active", "")))]


def _add_all(engine: Engine, archive: tarfile.TarFile, files: list[str]) -> None:
    for done, name in enumerate(files):
        engine.progress("Backing up", done, len(files))
        try:
            _add(archive, name, engine.root / name)
        except FileNotFoundError:
            # It was moved or is being saved. Restoring writes a note from the log, and asks peers
            # for an attachment.
            continue


def _add_notes(
    engine: Engine, archive: tarfile.TarFile, then: TrackedFiles, paths: Iterable[str]
) -> None:
    """A note that was logged or written since the snapshot is left out, as it is of a later moment.

    Restoring writes it from the log. Each batch is copied under the lock, and compressed after it.
    """
    rest, held = [*paths][::-1], then.held_files()
    total = len(rest)
    while rest:
        engine.progress("Backing up", total - len(rest), total)
        batch: list[tuple[tarfile.TarInfo, bytes | None]] = []
        room = _BATCH_BYTES
        with writing(engine):
            while rest and room > 0 and len(batch) < _BATCH_FILES:
                path = rest.pop()
                if path in held or _version(engine.files, path) == _version(then, path):
                    with suppress(FileNotFoundError):
                        batch.append(_read(path, engine.root / path))
                        room -= batch[-1][0].size
        for member, data in batch:
            if data is None:
                _add_all(engine, archive, [member.name])
            else:
                archive.addfile(member, io.BytesIO(data))


def _version(files: TrackedFiles, path: str) -> tuple[str, str] | None:
    tracked = files.at(path) if names.is_utf8(path) else None
    return (tracked.trace_id, tracked.digest) if tracked else None


def write_archive(engine: Engine, file: Path) -> None:
    """The log and the notes in it are of one moment, though writers go on meanwhile."""
    file = file.expanduser().resolve()
    if any(map(file.is_relative_to, (engine.root, vault.folder_of(engine.root)))):
        raise NoemaError(f"{file} is inside the cortex. Keep the backup somewhere else.")
    # A backup that cannot be restored must not replace one that can.
    if findings := stored_findings(engine):
        raise DamagedError(f"{findings[0].subject}: {findings[0].problem}")
    if file.exists() and not _is_backup(file):
        raise NoemaError(f"{file} exists and is not a Noema backup. Choose another name.")
    ingest_changes(engine)
    with _scratch(file) as scratch:
        label = {
            "format": _FORMATS[-1],
            "id": engine.settings.id,
            "time": clock.to_iso(clock.now_ms()),
        }
        (scratch / _LABEL).write_text(json.dumps(label), encoding="utf-8")
        with tarfile.open(scratch / "archive", "w:gz", compresslevel=1) as archive:
            _add(archive, _LABEL, scratch / _LABEL)
            live, snapshot = engine.root / database.PATH, scratch / database.PATH
            with translating_errors(), closing(database.read_only(live)) as db:
                database.write_snapshot(db, snapshot)
                scrub.clean_snapshot(snapshot)
            _add(archive, database.PATH, snapshot)
            found = _files_to_back_up(engine)
            with closing(database.read_only(snapshot)) as db:
                _add_notes(engine, archive, TrackedFiles(db), filter(names.is_markdown, found))
            _add_all(engine, archive, [name for name in found if not names.is_markdown(name)])
        (scratch / "archive").chmod(0o600)
        system.flush([str(scratch / "archive")], [])
        (scratch / "archive").replace(file)
        system.flush([], [str(file.parent)])


def _members(file: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes]]]:
    """Read an archive to its end, where gzip checks its sum."""

    def unusable(why: str) -> NoemaError:
        return NoemaError(f"{file} cannot be restored: {why}. Nothing was written; try another.")

    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for number, member in enumerate(archive):
                content = archive.extractfile(member) if member.isfile() else None
                parts = member.name.replace("\\", "/").split("/")
                if not number and (member.name != _LABEL or content is None):
                    raise unusable("it is not a Noema backup")
                if content is None or {"", ".", ".."} & set(parts) or Path(member.name).anchor:
                    raise unusable(f"{member.name!r} is not a plain file within a cortex")
                if number:
                    yield member, content
                elif json.loads(content.read(10_000))["format"] not in _FORMATS:
                    raise unusable("it needs a newer version of Noema")
            while stream.read(1 << 20):
                continue
    except (
        tarfile.TarError,
        gzip.BadGzipFile,
        EOFError,
        zlib.error,
        ValueError,
        KeyError,
    ) as error:
        raise unusable(f"it is damaged or is not a Noema backup ({error})") from error


def _is_backup(file: Path) -> bool:
    try:
        return next(_members(file), None) is not None
    except NoemaError:
        return False


def unpack_archive(file: Path, root: Path) -> Path:
    file, root = file.expanduser(), root.expanduser().resolve()
    with translating_errors():
        create.require_outside_vaults(root)
        if root.exists() and any(root.iterdir()):
            raise NoemaError(f"{root} is not empty. Restore into a new folder.")
        if {cortex_md.FILE, database.PATH} - {member.name for member, _ in _members(file)}:
            raise NoemaError(f"{file} holds no cortex. Nothing was written; try another backup.")
        with _scratch(root) as scratch:
            written = []
            for member, content in _members(file):
                written.append(target := scratch / "cortex" / member.name)
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("xb") as out:
                    shutil.copyfileobj(content, out)
                target.chmod(member.mode & 0o777 | 0o600)
                os.utime(target, (member.mtime, member.mtime))
            _prepare(scratch / "cortex", file)
            system.flush([*map(str, written)], [*{str(path.parent) for path in written}])
            if root.exists():
                # It may be a mount point or the working directory, so it is filled, not replaced.
                for entry in (scratch / "cortex").iterdir():
                    shutil.move(entry, root)
            else:
                (scratch / "cortex").rename(root)
    return root


def _prepare(root: Path, file: Path) -> None:
    create.make_folders(root)
    if cortex_md.read(root).vault:
        # The notes are now in a folder of the cortex's own.
        with cortex_md.editing(root) as settings:
            del settings[cortex_md.key_as_written(settings, "vault")]
    try:
        with closing(Engine(root)) as engine:
            if findings := stored_findings(engine):
                raise DamagedError(f"{findings[0].subject}: {findings[0].problem}")
            database.use_wal(engine.db)
            with engine.locked(), database.transaction(engine.db):
                # The old stream may have gone on since the backup, so writing on it would fork it.
                database.set_meta(engine.db, "stream", "")
                notices.forget_contacts(engine.db)
                for tracked in [*engine.files.everything()]:
                    if not engine.disk.exists(tracked.path):
                        engine.files.drop(tracked.trace_id)
                        engine.files.queue_write(tracked.trace_id)
    except DamagedError as error:
        raise NoemaError(
            f"The log in {file} is damaged ({error.how}). Nothing was written. Try another backup, "
            "or unpack this one with tar and run `noema verify --repair` there."
        ) from error
