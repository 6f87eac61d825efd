"""The user's list of cortexes, and how one is chosen."""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.store.config import cortex_md, vault
from noema_node.store.fs.disk import write_whole


@dataclass
class Registry:
    default: str = ""
    cortexes: dict[str, str] = field(default_factory=dict)


def config_folder() -> Path:
    import platformdirs

    return platformdirs.user_config_path("noema-node", appauthor=False)


def _file() -> Path:
    return config_folder() / "config.json"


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


@contextmanager
def _editing() -> Iterator[Registry]:
    """One process at a time. Nameless cortexes that have left the temporary folder are dropped."""
    import tempfile

    import filelock

    _file().parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(_file().with_suffix(".lock")):
        yield (registry := load())
        temporary = Path(tempfile.gettempdir()).resolve()
        kept = {
            name: path
            for name, path in registry.cortexes.items()
            if name != path or is_cortex(Path(path)) or not Path(path).is_relative_to(temporary)
        }
        stored = {"default": registry.default, "cortexes": kept}
        write_whole(_file(), json.dumps(stored, indent=2).encode() + b"\n")


def remember(name: str, root: Path, *, default: bool = False) -> None:
    """List a cortex. The first one becomes the default, and a name stays with its first owner."""
    with _editing() as registry:
        known = {k: v for k, v in registry.cortexes.items() if v != str(root)}
        taken = name in known and is_cortex(Path(known[name]))
        registry.cortexes = known | {str(root) if taken else name: str(root)}
        if default or not registry.default:
            registry.default = str(root)


def remember_path(root: Path) -> None:
    """List a cortex that a program made. It takes no name, and does not become the default.

    A program may have no config folder that it can write. Its cortex still opens by its path.
    """
    with suppress(OSError, NoemaError), _editing() as registry:
        if str(root) not in registry.cortexes.values():
            registry.cortexes[str(root)] = str(root)


def drop_temporary() -> None:
    with suppress(OSError, NoemaError), _editing():
        pass


def is_cortex(folder: Path) -> bool:
    return os.path.isfile(folder / cortex_md.FILE)


def roots() -> list[Path]:
    """The listed cortexes, and those in the data folder, where a lost list would have them."""
    listed = map(Path, load().cortexes.values())
    found = dict.fromkeys([*listed, *sorted(default_folder("").glob("*"))])
    return [root.resolve() for root in found if is_cortex(root)]


def _marked(marker: str) -> Iterator[Path]:
    for root in roots() if marker else ():
        with suppress(NoemaError, OSError):
            if cortex_md.read(root).vault == marker:
                yield root


def owner_of(folder: Path) -> Path | None:
    """The cortex whose vault this is, also if the vault has been moved here. A copy has none."""
    marker = vault.marker_in(folder)
    found = [*_marked(marker)]
    linked = (root for root in found if vault.folder_of(root) == folder.resolve())
    return next(linked, None) or next((r for r in found if vault.why_absent(r, marker)), None)


def _owner(folder: Path) -> Path:
    """No other cortex may stand in for a vault's own, or a command would act on the wrong notes."""
    from noema_node.store import moved_vault

    if root := owner_of(folder):
        moved_vault.follow(root, folder.resolve())
        return root
    original = next(_marked(vault.marker_in(folder)), None)
    whose = vault.folder_of(original) if original else "a vault that is not known on this machine"
    raise NotFoundError(
        f"{folder} is a copy of {whose}. To sync the two, run `noema join TOKEN --adopt` "
        "on it. To make it a cortex of its own, run `noema adopt` on it."
    )


def _if_listed(root: Path) -> Path:
    """A cortex's settings say where queries and keys are sent, and a repository can ship them.

    It can ship a key and a database too, so nothing in the folder shows that it is the user's.
    """
    if root not in roots():
        place = shlex.quote(str(root))
        raise NotFoundError(
            f"The working directory is in {root}, a cortex that you have not made or chosen. "
            f"If you trust its cortex.md, give `--cortex {place}`, or list it with "
            f"`noema use {place}` or `noema up {place}`. For one of your own, give `--cortex NAME`."
        )
    return root


def locate(choice: str | os.PathLike[str] | None) -> Path | None:
    """The given cortex, else `NOEMA_CORTEX`, else a listed one around us, else the default."""
    choice = choice or os.environ.get("NOEMA_CORTEX")
    if not choice:
        for folder in (Path.cwd(), *Path.cwd().parents):
            if vault.marker_in(folder):
                return _owner(folder)
            # A note that happens to be called cortex.md does not make its folder a cortex.
            if is_cortex(folder) and any(
                (folder / n).exists() for n in ("traces", "db", "AGENTS.md")
            ):
                return _if_listed(folder.resolve())
        choice = load().default
        if not choice:
            return None
    if isinstance(choice, str) and not os.path.isabs(choice):
        choice = load().cortexes.get(choice, choice)
    if vault.marker_in(folder := Path(os.path.expanduser(choice))):
        return _owner(folder)
    if not is_cortex(folder):
        raise NotFoundError(
            f"There is no cortex named or at {os.fspath(choice)!r}. See `noema cortex list`, "
            "or make one with `noema adopt DIR` or `noema init --name NAME --path DIR`."
        )
    return folder.resolve()


def find(choice: str | os.PathLike[str] | None) -> Path:
    root = locate(choice)
    if root is None:
        raise NotFoundError(
            "There is no cortex yet. Run `noema adopt DIR` on a folder of notes, or `noema up`."
        )
    return root
