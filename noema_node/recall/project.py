"""Name the project of a folder, and follow a repository whose name has changed.

A remote names it the same in every worktree and on every machine. Its first commit connects the
names that it has had.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.store.config import repositories, vault
from noema_node.store.config.repositories import Repository

EVERY, NONE = "*", "folder/none"
NO_REMOTE, _NO_REPOSITORY = "local/", "folder/"


class Identity(NamedTuple):
    """`rivals` are other repositories here with that first commit, as two copies of a starter."""

    names: set[str]
    first_commit: str
    rivals: set[str]


def normalise(name: str) -> str:
    """`git@host:Owner/Repo.git` and `https://user@host/owner/repo` are both `host/owner/repo`."""
    name = name.strip()
    url = re.fullmatch(r"[\w+]+://(?:[^/]*@)?([^/:]*)(?::\d*)?/+(.*)", name)
    if found := url or re.fullmatch(r"(?:[^/@]*@)?([\w.-]{2,}):/*(\S*)", name):
        name = f"{found[1]}/{found[2]}"
    return name.rstrip("/").removesuffix(".git").lower()


def top(folder: str | os.PathLike[str]) -> Path | None:
    here = Path(folder).resolve()
    return next((p for p in (here, *here.parents) if os.path.lexists(p / ".git")), None)


def of(
    folder: str | os.PathLike[str], cortex: Path | None = None, *, or_folder: bool = False
) -> str:
    """The project of the repository around a folder, or with `or_folder` of the folder itself.

    A cortex or vault in git is no repository here, and nor is a home folder with no remote.
    """
    root = top(folder)
    if root and root not in (cortex, cortex and vault.folder_of(cortex)):
        name = _repository(root).name
        if not (name.startswith(NO_REMOTE) and root == Path.home().resolve()):
            return name
    return _local_name(_NO_REPOSITORY, Path(folder).resolve()) if or_folder else ""


def given(name: str, cortex: Path | None = None) -> str:
    """A project that a person named, perhaps by its folder. A bare word is never a folder."""
    is_relative = re.match(r"\.\.?(?:[\\/]|$)", name)
    if (is_relative or os.path.isabs(name)) and os.path.isdir(name):
        return of(name, cortex, or_folder=True)
    if is_relative:
        raise NoemaError(f"There is no folder {name}. Give a project's folder or its name.")
    return name


def is_home_or_root(folder: str | os.PathLike[str]) -> bool:
    return (here := Path(folder).resolve()) in (Path.home().resolve(), here.parent)


def is_nowhere(name: str) -> bool:
    """Whether work under this name is in no project at all, or in the home folder."""
    return name in ("", EVERY, NONE, _local_name(_NO_REPOSITORY, Path.home().resolve()))


def is_repository(name: str) -> bool:
    return name not in ("", EVERY) and not name.startswith(_NO_REPOSITORY)


def branch_of(folder: str | os.PathLike[str]) -> str:
    return (top(folder) and _git(folder, "symbolic-ref", "--quiet", "--short", "HEAD")) or ""


def identity(name: str) -> Identity:
    known = repositories.load() if is_repository(name) else {}
    own = [found for found in known.values() if found.name == name]
    first = next((found.first_commit for found in reversed(own) if found.first_commit), "")
    called = {name}.union(*(found.former_names for found in own))
    # One with no remote whose folder is gone may be this one, before it was moved.
    rivals = {
        rival
        for folder, found in known.items()
        if found.first_commit == first
        and (os.path.exists(folder) or not found.name.startswith(NO_REMOTE))
        and found.name not in called
        for rival in (found.name, *found.former_names)
    }
    return Identity(called, first, rivals - called)


def fields(name: str) -> dict[str, str]:
    """The frontmatter that puts a trace in a project."""
    name = normalise(name)
    return {"project": name, "repository": identity(name).first_commit}


def _local_name(kind: str, folder: Path, first_commit: str = "") -> str:
    mark = first_commit or names.sha256(os.fsencode(folder))
    return f"{kind}{names.slug(names.printable(folder.name))[0]}-{mark[:8]}"


def _git(folder: str | os.PathLike[str], *arguments: str) -> str | None:
    """None if git is missing, or too slow for a hook to wait."""
    import subprocess

    command = ["git", "-C", os.fspath(folder), *arguments]
    try:
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=2)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return said.stdout.decode(errors="replace").strip()


def _git_folder(root: Path) -> Path:
    """The one that all worktrees share. In a worktree or a submodule, `.git` is a file."""
    folder = root / ".git"
    if folder.is_file():
        return (root / (_git(root, "rev-parse", "--git-common-dir") or ".git")).resolve()
    return folder


def _repository(root: Path) -> Repository:
    """Git is asked again only when its config has changed, or while it has no commit."""
    folder, stamp = _git_folder(root), 0
    with suppress(OSError):
        stamp = (folder / "config").stat().st_mtime_ns
    old = repositories.load().get(str(folder))
    if old and stamp and old.stamp == stamp:
        return old
    remotes = _git(root, "config", "--get-regexp", r"^remote\..*\.url$")
    urls = dict(line.partition(" ")[::2] for line in (remotes or "").splitlines())
    found = _git(root, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--")
    first = (old.first_commit if old else "") if found is None else found[:16]
    main = folder.parent if folder.name == ".git" else folder
    name = normalise(urls.get("remote.origin.url") or next(iter(urls.values()), ""))
    name = name or _local_name(NO_REMOTE, main, first)
    # Another repository may have been cloned into the same place.
    is_same = old and (old.first_commit in ("", first) or old.name == name)
    if old and not is_same:
        repositories.remember(folder / old.first_commit, old)
    former = [*old.former_names, old.name] if old and is_same else []
    former = sorted({*former, _local_name(_NO_REPOSITORY, main)} - {name})
    new = Repository(name, former, first, 0 if found == "" or remotes is None else stamp)
    if new != old:
        repositories.remember(folder, new)
    return new
