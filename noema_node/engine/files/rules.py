"""Read the ignore rules. If they cannot be known, no file is touched, since any may be private."""

import time
from contextlib import suppress
from functools import lru_cache

from noema_node.engine.engine import Engine
from noema_node.model import attachment, limits, names
from noema_node.model.ignore_rules import IGNORE_FILE, IgnoreRules, is_ignore_file
from noema_node.store.config import vault
from noema_node.store.db import database
from noema_node.store.fs.listing import Listing

_PATH = names.join("active", IGNORE_FILE)
# The fingerprint of the rules that the queue of writes was last judged by.
APPLIED = "ignore rules"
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


def current(engine: Engine) -> IgnoreRules:
    with engine.reading():
        settings, applied = engine.settings, database.get_meta(engine.db, APPLIED)
        copies = engine.files.paths_starting_with(_PATH + attachment.CONFLICT_MARK)
    if problem := vault.why_absent(engine.root, settings.vault):
        return _compiled("", settings.files, problem)
    paths = [*filter(is_ignore_file, copies), _PATH]
    try:
        if not (text := _text(engine, paths)) and applied.startswith("1"):
            # There were rules a moment ago, so an editor may be in the middle of saving them.
            time.sleep(engine.grace)
            text = _text(engine, paths)
        return _compiled(text, settings.files)
    except UnicodeError:
        why = "it is not UTF-8; save it as UTF-8"
    except OSError as error:
        why = f"it cannot be read ({error.strerror})"
    except ValueError as error:
        why = str(error)
    return _compiled("", settings.files, f"no file syncs until {IGNORE_FILE} is mended: {why}")


def listing(engine: Engine) -> Listing:
    return Listing(engine.disk, current(engine))
