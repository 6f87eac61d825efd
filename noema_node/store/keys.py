"""The signing key."""

import base64
import secrets
from pathlib import Path

from ..model.errors import NoemaError
from ..model.event import Signer
from .disk import write_whole

FILE = "noema-signing.key"


def create(root: Path) -> None:
    write_whole(root / FILE, base64.b64encode(secrets.token_bytes(32)) + b"\n", 0o600)


def load(root: Path) -> Signer:
    try:
        seed = base64.b64decode(
            (root / FILE).read_text(encoding="utf-8-sig").strip(), validate=True
        )
    except ValueError:
        seed = b""
    if len(seed) != 32:
        raise NoemaError(
            f"{root / FILE} is not one line of base64 for 32 bytes. Restore it from a backup, "
            "or delete it: this cortex then takes a new id and key, and keeps its traces."
        )
    return Signer(seed)
