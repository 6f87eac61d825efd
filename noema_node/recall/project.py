"""Name a project by its git remote, so that worktrees and other machines agree on it."""

import os
import re
from pathlib import Path

from noema_node.store.config import vault

EVERY = "*"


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


def of(folder: str | os.PathLike[str], cortex: Path | None = None) -> str:
    """The project of the repository around a folder. A cortex or vault in git is no project."""
    if (root := top(folder)) in (None, cortex, cortex and vault.folder_of(cortex)):
        return ""
    import subprocess

    command = ["git", "-C", str(root), "config", "--get-regexp", r"^remote\..*\.url$"]
    try:
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    urls = dict(
        line.partition(" ")[::2] for line in said.stdout.decode(errors="replace").splitlines()
    )
    return normalise(urls.get("remote.origin.url") or next(iter(urls.values()), ""))
