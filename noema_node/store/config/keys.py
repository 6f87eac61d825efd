"""The signing key, and the shared key."""

import base64
import json
import os
import re
from pathlib import Path
from typing import Any

from noema_node.lazy import secrets
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import Signer
from noema_node.model.team import statements
from noema_node.store.config.cortex_md import AccessSettings
from noema_node.store.fs import system
from noema_node.store.fs.disk import write_whole

FILE = "noema-signing.key"
AGENT_PREFIX = "noema-agent-"
ENDORSEMENTS = "noema-endorsements.key"


def create(root: Path, seed: bytes | None = None) -> None:
    write_whole(root / FILE, base64.b64encode(seed or secrets.token_bytes(32)) + b"\n", 0o600)


def endorsements(root: Path) -> list[Any]:
    try:
        return list(json.loads((root / ENDORSEMENTS).read_bytes()))
    except FileNotFoundError:
        return []
    except (ValueError, TypeError) as error:
        raise NoemaError(f"{root / ENDORSEMENTS} is damaged. Restore it from a backup.") from error


def rotate(root: Path, cortex_id: str, old: Signer) -> Signer:
    """The endorsement is saved first. If the key then is not, it merely leads nowhere."""
    chain, new = endorsements(root), Signer(seed := secrets.token_bytes(32))
    if len(chain) >= statements.MOST_ROTATIONS:
        raise NoemaError("This cortex is at the limit of 200 rotations. Give it a new identity.")
    chain.append(statements.endorse(cortex_id, old, new))
    write_whole(root / ENDORSEMENTS, json.dumps(chain, indent=1).encode(), 0o600)
    create(root, seed)
    return new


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


def shared(root: Path, access: AccessSettings) -> str:
    """The key that callers must show in keyed mode, or nothing."""
    key, source = os.environ.get("NOEMA_MCP_KEY", "").strip(), "NOEMA_MCP_KEY"
    if not key and not access.shared_key_file:
        return ""
    if not key:
        source = str(file := root / Path(access.shared_key_file).expanduser())
        if not system.is_private(file):
            raise NoemaError(f"Other users can read {file}. Run `chmod 600` on it (mode 0600).")
        key = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch(r"[ -~]+", key):
        raise NoemaError(f"{source} must hold the shared key as one line of ASCII.")
    return key
