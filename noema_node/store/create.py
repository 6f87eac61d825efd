"""Make a cortex, and give an existing folder whatever it lacks."""

import os
import re
from pathlib import Path

from noema_node.lazy import secrets
from noema_node.model import clock, names
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import CORTEX_ID, FORMAT, Signer
from noema_node.model.team import statements
from noema_node.model.text import frontmatter
from noema_node.store.config import cortex_md, keys, registry, vault
from noema_node.store.config.cortex_md import Settings
from noema_node.store.db import database
from noema_node.store.fs import process_lock
from noema_node.store.fs.disk import write_whole

_IGNORED = ("db/", "*.key", ".noema-*", "/shares/")
_PROSE = "The settings of this cortex are above. Anything you write down here is yours.\n"
_AGENTS = """\
# This folder is a Noema cortex

It is long-term memory, shared with other machines. Each markdown file under `traces/` is one
trace. Edit, add, move or delete those files with any tool: Noema logs the change and syncs it.

- `noema search WORDS` finds traces, and `noema get ID` prints one.
- `noema add --title T --type TYPE --body -` saves one. The types are fact, decision, preference,
  context, skill, intent, observation and note.
- Keep a trace's `id` line as it is.
- A `divergence--*.md` file shows edits that did not merge. Run the command at its end.
- Leave `db/` and the `*.key` files alone. Never copy a key anywhere.
"""


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,63}", name) or name[-1] in " .":
        raise NoemaError(
            f"{name!r} cannot be a name. Use up to 64 letters, digits, spaces, dots and dashes."
        )
    return name


def require_outside_vaults(root: Path) -> None:
    if above := next(filter(vault.marker_in, (root, *root.parents)), None):
        raise NoemaError(
            f"{root} is inside the vault {above}, where keys and a database do not belong. "
            "Give another folder, and to keep the notes in the vault, give that as --adopt."
        )


def create(
    root: Path, name: str, cortex_id: str = "", seed: bytes | None = None, adopt: Path | None = None
) -> None:
    """`cortex.md` comes last, so that a failure leaves a folder on which `init` works again."""
    check_name(name)
    database.require_usable_sqlite()
    if registry.is_cortex(root):
        raise NoemaError(f"{root} is a cortex already. Run `noema use` with that path.")
    require_outside_vaults(root)
    marker = vault.attach(root, adopt) if adopt else ""
    make_folders(root)
    if seed or not (root / keys.FILE).exists():
        keys.create(root, seed)
    if not (root / "AGENTS.md").exists():
        write_whole(root / "AGENTS.md", _AGENTS.encode())
    _ignore_private_files(root)
    fields = {
        "id": cortex_id or _own_id(root),
        "name": name,
        "created": clock.to_iso(clock.now_ms()),
    }
    fields |= {"vault": marker} if marker else {}
    rest = f"\nversion: {FORMAT}\nfiles:\n  enabled: true\n---"
    text = frontmatter.render(fields, _PROSE).replace("\n---", rest, 1)
    write_whole(root / cortex_md.FILE, text.encode())


def _own_id(root: Path) -> str:
    return statements.id_for(keys.load(root).key)


def make_folders(root: Path) -> None:
    for folder in (*names.AREAS.values(), "db/bell"):
        # A link may lead to a drive that is not plugged in.
        if not os.path.lexists(root / folder):
            (root / folder).mkdir(parents=True, exist_ok=True)


def _ignore_private_files(root: Path) -> None:
    path = root / ".gitignore"
    old = path.read_bytes() if path.exists() else b""
    if new := [line for line in map(str.encode, _IGNORED) if line not in old.splitlines()]:
        gap = b"\n" if old and not old.endswith(b"\n") else b""
        write_whole(path, old + gap + b"\n".join(new) + b"\n")


def has_identity(root: Path, settings: Settings) -> bool:
    return bool(CORTEX_ID.fullmatch(settings.id)) and (root / keys.FILE).exists()


def take_identity(root: Path) -> str:
    """The id changes before the key appears: peers would refuse a new key under the old id."""
    if has_identity(root, cortex_md.read(root)):
        return ""
    has_key, seed = (root / keys.FILE).exists(), secrets.token_bytes(32)
    with cortex_md.editing(root) as settings:
        new_id = _own_id(root) if has_key else statements.id_for(Signer(seed).key)
        settings[cortex_md.key_as_written(settings, "id")] = new_id
        # A clone is on another machine, and does not have the original's address.
        federation = settings.get(cortex_md.key_as_written(settings, "federation"))
        for key in ("address", "listen", "mesh") if isinstance(federation, dict) else ():
            federation.pop(cortex_md.key_as_written(federation, key), None)
    if has_key:
        return f"{cortex_md.FILE} had no valid id, so this cortex took a new one."
    _ignore_private_files(root)
    keys.create(root, seed)
    return f"{keys.FILE} was missing, so this cortex took a new id and key. Its traces are kept."


def _runs_first_release(root: Path) -> bool:
    """Its node holds the same lock as today's, but leaves no port to ask it at."""
    return process_lock.is_locked(root, "node") and not (root / "db/node.port").exists()


def make_database(root: Path) -> str:
    if not (root / database.PATH).exists():
        make_folders(root)
    elif _runs_first_release(root) and database.needs_upgrade(root):
        raise NoemaError(
            f"An older Noema is still running on {root}. Stop `noema up`, its service and any "
            "agent that uses it, and try again. The cortex is then upgraded by itself."
        )
    (root / "db/bell").mkdir(exist_ok=True)
    return database.migrate(root)


def machine_name() -> str:
    """The name that a cortex gets when it is given none."""
    import socket

    return (
        re.sub(r"[^A-Za-z0-9-]+", "-", socket.gethostname().split(".")[0])[:40].strip("-") or "home"
    )
