"""Read the ignore rules. If they cannot be known, no file is touched, since any may be private."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from noema_node.engine import shared_folders
from noema_node.engine.engine import Engine
from noema_node.model import attachment, limits, names
from noema_node.model.ignore_rules import (
    IGNORE_FILE,
    UNIGNORED,
    IgnoreRules,
    is_ignore_file,
    matcher,
)
from noema_node.store.config import vault
from noema_node.store.db import database
from noema_node.store.fs.listing import Listing

_PATH = names.join("active", IGNORE_FILE)
# The fingerprint of the rules that the queue of writes was last judged by.
APPLIED = "ignore rules"
# Rules that no longer stand in the file, and still keep files on this machine. A list in JSON.
_FORMER = "former ignore rules"
_compiled = lru_cache(maxsize=8)(IgnoreRules)


def _text(engine: Engine, paths: list[str]) -> str:
    texts = []
    for path in paths:
        with suppress(FileNotFoundError), open(engine.disk.whole(path), "rb") as file:
            if len(data := file.read(limits.MIB + 1)) > limits.MIB:
                raise ValueError("it is over the limit of 1 MiB")
            texts.append(data.decode("utf-8-sig"))
            if "\0" in texts[-1]:
                raise UnicodeError
    return "\n".join(filter(None, texts))


def _conflict_copies(engine: Engine) -> list[str]:
    paths = engine.files.paths_starting_with(_PATH + attachment.CONFLICT_MARK)
    return [*filter(is_ignore_file, paths)]


def _former(engine: Engine) -> tuple[str, ...]:
    return tuple(json.loads(database.get_meta(engine.db, _FORMER) or "[]"))


def are_applied(engine: Engine, rules: IgnoreRules) -> bool:
    with engine.reading():
        return database.get_meta(engine.db, APPLIED) == rules.fingerprint


def current(engine: Engine) -> IgnoreRules:
    with engine.reading():
        settings, applied = engine.settings, database.get_meta(engine.db, APPLIED)
        copies, former = _conflict_copies(engine), _former(engine)
        awaited = settings.files.enabled and engine.files.is_first_awaited(_PATH)
    if problem := vault.why_absent(engine.root, settings.vault):
        if engine.outer:
            problem = "its folder is gone; put it back, or end the share and share the new place"
        return _compiled("", settings.files, problem)
    paths = [*copies, _PATH]
    if around := engine.outer:
        outer = current(around), shared_folders.folder_of(engine, around)
        if problem := outer[0].problem or "this folder is no longer shared" * (not outer[1]):
            return _compiled("", settings.files, problem)
        # A guest's own rules must not keep the owner's files out of the share.
        return _compiled("", settings.files, "", (), False, outer)
    try:
        if not (text := _text(engine, paths)) and applied.startswith("1"):
            # There were rules a moment ago, so an editor may be in the middle of saving them.
            time.sleep(engine.grace)
            text = _text(engine, paths)
        return _compiled(text, settings.files, "", former, awaited)
    except UnicodeError:
        why = "it is not UTF-8; save it as UTF-8"
    except OSError as error:
        why = f"it cannot be read ({error.strerror})"
    except ValueError as error:
        why = str(error)
    return _compiled("", settings.files, f"no file syncs until {IGNORE_FILE} is mended: {why}")


def listing(engine: Engine) -> Listing:
    return Listing(engine.disk, current(engine))


def keep_in_force(engine: Engine, text: str) -> None:
    """Go on leaving out the new files that these rules ignore, until the user says otherwise."""
    with suppress(ValueError):
        matcher(text.splitlines())
        set_former(engine, {*_former(engine), text})


def set_former(engine: Engine, texts: Iterable[str]) -> None:
    with engine.locked():
        database.set_meta(engine.db, _FORMER, json.dumps(sorted(texts)))


def drop_unused_former(engine: Engine) -> None:
    """While two versions of the rules conflict, the user may yet delete either."""
    now = current(engine)
    if now.former and not (now.problem or now.awaited or _conflict_copies(engine)):
        found = Listing(engine.disk, now).look(names.AREAS.values()).left_out
        paths = [path for path, why in found.items() if why == UNIGNORED]
        paths = [path for path in paths if not (names.is_utf8(path) and engine.files.at(path))]
        set_former(engine, (old.text for old in now.former if any(map(old.ignores, paths))))
