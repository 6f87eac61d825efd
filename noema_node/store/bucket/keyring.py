"""The keys that a team's buckets are encrypted with."""

import base64
import json
from contextlib import suppress
from pathlib import Path

from noema_node.store.fs.disk import write_whole

FILE = "noema-bucket.key"


def load(root: Path) -> list[bytes]:
    """Every team key that this cortex has been given. Old segments need the old ones."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return [base64.b64decode(key) for key in json.loads((root / FILE).read_bytes())]
    return []


def add(root: Path, keys: list[bytes]) -> list[bytes]:
    old = load(root)
    if (new := [*dict.fromkeys(old + keys)]) != old:
        write_whole(
            root / FILE, json.dumps([base64.b64encode(k).decode() for k in new]).encode(), 0o600
        )
    return new
