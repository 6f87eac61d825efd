"""Find the working folder that a memory of Claude Code or Codex is about."""

import os
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from noema_node.importers import records

_PATH = r"(?:/|~/|[A-Za-z]:[\\/]|\\\\)"
# Of several folders, the first is taken.
_CWD = re.compile(
    rf"(?m)^(?:applies_to: *cwd *=|cwd:) *[`\"']?({_PATH}[^\0\n]*?)"
    rf"(?:[`\";]|'?(?:,| and| or) +(?:cwd=|[`\"']?{_PATH})|, *reuse_rule|'? *$)"
)
_FIRST_RECORDS = 50


def of_codex(text: str) -> Path | None:
    """A task group says `applies_to: cwd=…`, and a session's summary `cwd: …`."""
    return _absolute(found[1]) if (found := _CWD.search(text)) else None


def of_claude(memory: Path) -> Path | None:
    """For the folder `projects/SLUG/memory`. A slug is a path with `-` for all punctuation.

    That cannot be reversed, so the transcripts beside the memory are asked, and then the disk.
    """
    holder = memory.parent
    is_slug = holder.parent.name == "projects" or re.match(r"-|[A-Za-z]--", holder.name)
    if memory.name != "memory" or not is_slug:
        return None
    if cwd := _in_transcripts(holder):
        return next((p for p in (cwd, *cwd.parents) if _slug(str(p)) == holder.name), cwd)
    drive = re.match(r"([A-Za-z])--", holder.name) if os.name == "nt" else None
    root = f"{drive[1]}:\\" if drive else "/"
    return _on_disk(Path(root), holder.name) or _absolute(holder.name)


def _absolute(folder: str) -> Path:
    """A path of another system must not be taken for one inside the current folder."""
    return Path("/", os.path.expanduser(folder.removeprefix("\\\\?\\")))


def _slug(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", path)


def _in_transcripts(holder: Path) -> Path | None:
    for transcript in sorted(holder.glob("*.jsonl")):
        with suppress(OSError):
            for _, data in islice(records.read(transcript, Counter()), _FIRST_RECORDS):
                if (cwd := records.words(data.get("cwd"))).isprintable() and cwd:
                    return _absolute(cwd)
    return None


def _on_disk(folder: Path, slug: str) -> Path | None:
    if (own := _slug(str(folder))) == slug:
        return folder
    if slug.startswith(own):
        with suppress(OSError):
            for child in sorted(folder.iterdir()):
                leads_there = f"{slug}-".startswith(f"{_slug(str(child))}-")
                if leads_there and child.is_dir() and (found := _on_disk(child, slug)):
                    return found
    return None
