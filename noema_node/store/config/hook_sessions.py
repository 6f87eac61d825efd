"""What hooks remember of an agent's session from one call to the next. It never syncs.

Each part has its own file, since a host may run two hooks at once.
"""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from noema_node.model import names
from noema_node.store.config import private_cortex

FOLDER = "db/sessions"
# The one part that has text.
TURNS = "turns"
_KEPT_SECONDS = 30 * 86400


def _file(root: Path, session: str, part: str) -> Path:
    return root / FOLDER / f"{names.sha256(session.encode(errors='replace'))[:24]}.{part}.json"


def read(root: Path, session: str, part: str) -> dict[str, Any]:
    """A file that is missing or torn counts as empty, so it is written with no flush."""
    try:
        return dict(json.loads(_file(root, session, part).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write(root: Path, session: str, part: str, value: dict[str, Any]) -> None:
    file = _file(root, session, part)
    with suppress(OSError):
        file.parent.mkdir(mode=0o700, exist_ok=True)
        is_new = not file.exists()
        file.write_text(json.dumps(value), encoding="ascii")
        for other in file.parent.iterdir() if is_new else ():
            if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                other.unlink()


def erase_text(root: Path) -> None:
    """A handoff that was erased, here or in the private cortex, was made from these turns."""
    for cortex in (root, root.parent) if root.name == private_cortex.FOLDER else (root,):
        for file in (cortex / FOLDER).glob(f"*.{TURNS}.json"):
            file.unlink(missing_ok=True)
