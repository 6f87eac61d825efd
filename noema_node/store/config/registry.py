"""The user's list of cortexes, and how one is chosen."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.store.config import cortex_md
from noema_node.store.fs.disk import write_whole


@dataclass
class Registry:
    default: str = ""
    cortexes: dict[str, str] = field(default_factory=dict)


def _file() -> Path:
    import platformdirs

    return platformdirs.user_config_path("noema-node", appauthor=False) / "config.json"


def default_folder(name: str) -> Path:
    import platformdirs

    return platformdirs.user_data_path("noema-node", appauthor=False) / name


def load() -> Registry:
    try:
        stored = json.loads(_file().read_bytes())
        return Registry(str(stored["default"]), {k: str(v) for k, v in stored["cortexes"].items()})
    except FileNotFoundError:
        return Registry()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise NoemaError(
            f"{_file()} is damaged. Delete it, and run `noema use PATH` for each cortex."
        ) from error


def remember(name: str, root: Path, *, default: bool = False) -> None:
    """List a cortex. The first one becomes the default, and a name stays with its first owner."""
    registry = load()
    known = {k: v for k, v in registry.cortexes.items() if v != str(root)}
    taken = name in known and is_cortex(Path(known[name]))
    known[str(root) if taken else name] = str(root)
    if default or not registry.default:
        registry.default = str(root)
    _file().parent.mkdir(parents=True, exist_ok=True)
    stored = {"default": registry.default, "cortexes": known}
    write_whole(_file(), json.dumps(stored, indent=2).encode() + b"\n")


def is_cortex(folder: Path) -> bool:
    return os.path.isfile(folder / cortex_md.FILE)


def locate(choice: str | os.PathLike[str] | None) -> Path | None:
    """The given cortex, else `NOEMA_CORTEX`, else the one around us, else the default."""
    choice = choice or os.environ.get("NOEMA_CORTEX")
    if not choice:
        for folder in (Path.cwd(), *Path.cwd().parents):
            # A note that happens to be called cortex.md does not make its folder a cortex.
            if is_cortex(folder) and any(
                (folder / n).exists() for n in ("traces", "db", "AGENTS.md")
            ):
                return folder.resolve()
        choice = load().default
        if not choice:
            return None
    if isinstance(choice, str) and not os.path.isabs(choice):
        choice = load().cortexes.get(choice, choice)
    if not is_cortex(folder := Path(os.path.expanduser(choice))):
        raise NotFoundError(
            f"There is no cortex named or at {os.fspath(choice)!r}. See `noema cortex list`, "
            "or make one with `noema init --name NAME --path DIR`."
        )
    return folder.resolve()


def find(choice: str | os.PathLike[str] | None) -> Path:
    root = locate(choice)
    if root is None:
        raise NotFoundError("There is no cortex yet. Run `noema up`, or `noema init --name NAME`.")
    return root
