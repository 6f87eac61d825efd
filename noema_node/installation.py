"""The command that adds an extra to this copy of Noema, with the tool that installed it.

The package is on no registry, so a command always names a source. Its bare name could fetch
a stranger's package.
"""

import json
import shlex
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

NAME = "noema-node"
# Each extra, and a module that only it brings.
EXTRAS = {"bucket": "obstore", "pdf": "pypdfium2", "semantic": "fastembed", "tui": "textual"}


def _record(name: str) -> str:
    try:
        return metadata.distribution(NAME).read_text(name) or ""
    except metadata.PackageNotFoundError:
        return ""


def _origin() -> dict[str, Any]:
    """Where the installer got the package, as PEP 610 has it recorded."""
    try:
        return dict(json.loads(_record("direct_url.json")))
    except (ValueError, TypeError):
        return {}


def _requirement(origin: dict[str, Any], extras: str) -> str | None:
    """None if the source is unknown, or is a clone or a wheel that has since been removed."""
    url = origin.get("url", "")
    if vcs := origin.get("vcs_info"):
        revision = f"@{vcs['requested_revision']}" if "requested_revision" in vcs else ""
        return f"{NAME}[{extras}] @ {vcs['vcs']}+{url}{revision}"
    if url.startswith("file:"):
        path = Path(url2pathname(urlsplit(url).path))
        return f"{path}[{extras}]" if path.exists() else None
    return f"{NAME}[{extras}] @ {url}" if url else None


def _installer() -> list[str]:
    if Path(sys.prefix, "pipx_metadata.json").exists():
        return ["pipx", "install", "--force"]
    if Path(sys.prefix, "uv-receipt.toml").exists():
        return ["uv", "tool", "install"]
    if _record("INSTALLER").strip() == "uv":
        return ["uv", "pip", "install", "--python", sys.executable]
    return [sys.executable, "-m", "pip", "install"]


def how_to_add(extra: str) -> str:
    """It names the extras that are there too, because uv removes any that is left out."""
    extras = ",".join(name for name, module in EXTRAS.items() if name == extra or find_spec(module))
    origin = _origin()
    requirement = _requirement(origin, extras)
    editable = ["--editable"] if origin.get("dir_info", {}).get("editable") else []
    words = [*_installer(), *editable, requirement or f".[{extras}]"]
    command = subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
    return f"{'Run' if requirement else 'In a clone of Noema, run'}: {command}"
