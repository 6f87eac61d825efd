"""`Memory-*` trailers in commit messages."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from noema_node.importers.drafts import Citation, Draft, Evidence, Skipped, portable
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.recall import project as projects

_TYPES = {"decision": "decision", "rejected": "decision", "procedure": "skill"} | dict.fromkeys(
    ("verify", "gotcha", "scar"), "observation"
)
_TRAILER = re.compile(r"(?im)^Memory-([\w-]+):[ \t]*(\S.*(?:\n[ \t]+\S.*)*)")


def _git(repository: Path, *arguments: str) -> str:
    command = ["git", "-C", str(repository), "-c", "log.showSignature=false", *arguments, "--"]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        why = result.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise NoemaError(f"git cannot read {repository} ({why}). Name a repository with commits.")
    return result.stdout.decode(errors="replace").replace("\r\n", "\n")


def message(repository: Path, commit: str) -> str:
    return _git(
        repository, "log", "-1", "--encoding=UTF-8", "--format=%B", "--end-of-options", commit
    ).strip()


def drafts(path: Path, skipped: Skipped) -> Iterator[Draft]:
    project = projects.fields(projects.of(path))
    log = _git(
        path,
        "log",
        "-z",
        "--reverse",
        "-i",
        "--grep=^Memory-",
        "--encoding=UTF-8",
        "--format=%H %at %B",
    )
    for entry in filter(None, log.split("\0")):
        commit, time, text = entry.strip().split(" ", 2)
        subject, created = text.partition("\n")[0], clock.to_iso(int(time) * 1000)
        files = _git(
            path, "diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only", commit
        ).split("\0")
        for place, (kind, value) in enumerate(_TRAILER.findall(text)):
            kind, value = kind.lower(), " ".join(value.split())
            said = "Rejected: " * (kind == "rejected") + value
            yield Draft(
                # Not the commit's hash, which a rebase changes.
                [time, subject, str(place)],
                kind,
                said,
                _TYPES.get(kind, "note"),
                f"{said}\n\nFrom the commit: {subject}",
                created,
                {
                    "tags": ["gotcha" if kind == "scar" else kind],
                    **project,
                    "files": files[:50],
                },
                [
                    Evidence(
                        "E1",
                        [Citation.of(commit, text.encode())],
                        f"Memory-{kind.title()}: {value}",
                    )
                ],
                [portable(path)],
            )
