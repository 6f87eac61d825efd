"""`cortex.md`: the settings of one cortex."""

import difflib
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..model import frontmatter
from ..model.errors import NoemaError
from ..model.frontmatter import Parts
from .disk import write_whole

FILE = "cortex.md"
MODES = ("sync", "publish", "subscribe")

# Every key, by the block that it stands in.
KEYS = {
    "": (
        "id",
        "name",
        "created",
        "version",
        "purpose",
        "owner",
        "watch",
        "federation",
        "access",
        "review",
    ),
    "watch": ("enabled", "debounce_ms"),
    "federation": (
        "mode",
        "verify",
        "merge",
        "interval",
        "peers",
        "founder",
        "role",
        "address",
        "listen",
    ),
    "federation.peers": ("name", "endpoint", "pubkey", "ca", "fingerprint", "mode"),
    "access": ("shared_key_file", "tls_cert_path", "tls_key_path", "max_sensitivity"),
    "review": ("agent_writes",),
}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "": 1}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d|$)"


@dataclass(frozen=True)
class Peer:
    name: str
    endpoint: str
    pubkey: str = ""
    paused: bool = False
    ca: str = ""
    fingerprint: str = ""


@dataclass(frozen=True)
class Access:
    """Paths are from the cortex root."""

    shared_key_file: str
    tls_cert_path: str
    tls_key_path: str
    max_sensitivity: str


@dataclass(frozen=True)
class Manifest:
    id: str
    name: str
    watch: bool
    debounce: float | None
    federated: bool
    mode: str
    verify: str
    merge: str
    interval: float
    peers: tuple[Peer, ...]
    founder: str
    role: str
    address: str
    listen: tuple[str, int] | None
    access: Access
    review_agents: bool
    warnings: tuple[str, ...]


class _Section:
    """One block of settings. An empty value means the default."""

    def __init__(self, path: str, values: Any, warnings: list[str]) -> None:
        self.prefix, self.warnings = f"{path}." if path else "", warnings
        if _is_empty(values):
            values = {}
        if not isinstance(values, dict):
            raise NoemaError(f"`{path}` must be a block of indented keys")
        self.values: Mapping[str, Any] = {key.lower(): value for key, value in values.items()}
        for key in self.values.keys() - KEYS[path]:
            near = difflib.get_close_matches(key, KEYS[path], 1)
            hint = f"did you mean `{self.prefix}{near[0]}`?" if near else "it has no effect"
            warnings.append(f"unknown key `{self.prefix}{key}`: {hint}")

    def section(self, key: str) -> "_Section":
        return _Section(self.prefix + key, self.values.get(key), self.warnings)

    def sections(self, key: str) -> list["_Section"]:
        items = self.values.get(key)
        if not _is_empty(items) and not isinstance(items, list):
            raise NoemaError(f"`{self.prefix}{key}` must be a list, with `- ` before each entry")
        return (
            [_Section(self.prefix + key, i, self.warnings) for i in items if i]
            if isinstance(items, list)
            else []
        )

    def wrong(self, key: str, expected: str) -> NoemaError:
        return NoemaError(f"`{self.prefix}{key}` is {self.values[key]!r}, and must be {expected}")

    def text(self, key: str) -> str:
        value = self.values.get(key)
        if _is_empty(value):
            return ""
        if not isinstance(value, str):
            raise self.wrong(key, "a single value")
        return value.strip()

    def choice(self, key: str, choices: tuple[str, ...]) -> str:
        """One of the choices. The first is the default."""
        value = self.text(key).lower() or choices[0]
        if value not in choices:
            raise self.wrong(key, " or ".join(choices))
        return value

    def flag(self, key: str, default: bool) -> bool:
        value = self.text(key).lower()
        if value and value not in _FLAGS:
            raise self.wrong(key, "true or false")
        return _FLAGS.get(value, default)

    def number(self, key: str) -> int | None:
        if self.text(key) and not re.fullmatch(r"[0-9]{1,9}", self.text(key)):
            raise self.wrong(key, "a whole number")
        return int(self.text(key)) if self.text(key) else None

    def seconds(self, key: str, default: float) -> float:
        if self.text(key) and not duration(self.text(key)):
            raise self.wrong(key, "a length of time such as 30s or 5m")
        return duration(self.text(key)) or default


def duration(text: str) -> float:
    """The seconds in a text such as 1h30m, or 0 if it is none."""
    amounts = (
        re.findall(_AMOUNT, text.lower()) if re.fullmatch(f"(?:{_AMOUNT})+", text.lower()) else []
    )
    return sum(float(amount) * _SECONDS[unit] for amount, unit in amounts)


def _is_empty(value: Any) -> bool:
    return not value or value in ("~", "null")


def check_endpoint(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s@?#]", url):
        raise NoemaError(f"{url!r} is not a node's address. Write it like http://127.0.0.1:7340")
    return url.rstrip("/").removesuffix("/mcp")


def _peer(section: _Section) -> Peer:
    if not (section.text("name") and section.text("endpoint")):
        raise NoemaError("each of `federation.peers` needs a `name` and an `endpoint`")
    return Peer(
        section.text("name"),
        check_endpoint(section.text("endpoint")),
        section.text("pubkey"),
        section.choice("mode", ("sync", "paused")) == "paused",
        section.text("ca"),
        section.text("fingerprint"),
    )


def _parts(root: Path) -> Parts:
    try:
        text = (root / FILE).read_bytes().decode()
    except UnicodeDecodeError as error:
        raise NoemaError("it is not UTF-8; save it as UTF-8") from error
    parts = frontmatter.split(text)
    if not parts.close:
        # The Rust Noema once wrote bare YAML, with no fences.
        block = frontmatter.read_block(parts.body.rstrip("\r\n") + frontmatter.newline(text))
        if block is None or not block.fields:
            raise NoemaError("it has no settings; put at least `name: …` between two `---` lines")
        parts = Parts(parts.open, block, "", "")
    if parts.warning:
        raise NoemaError(parts.warning)
    return parts


def read(root: Path) -> Manifest:
    warnings: list[str] = []
    try:
        top = _Section("", dict(_parts(root).block.fields), warnings)
        watch, federation = top.section("watch"), top.section("federation")
        peers = tuple(map(_peer, federation.sections("peers")))
        if len({peer.name for peer in peers}) < len(peers):
            raise NoemaError("two of `federation.peers` have the same name")
        address = federation.text("address") and check_endpoint(federation.text("address"))
        debounce, access = watch.number("debounce_ms"), top.section("access")
        return Manifest(
            id=top.text("id"),
            name=top.text("name") or root.name,
            watch=watch.flag("enabled", True),
            debounce=None if debounce is None else debounce / 1000,
            federated="federation" in top.values,
            mode=federation.choice("mode", MODES),
            verify=federation.choice("verify", ("enforce", "warn", "off")),
            merge=federation.choice("merge", ("auto", "never")),
            interval=federation.seconds("interval", 30),
            peers=peers,
            founder=federation.text("founder"),
            role=federation.choice("role", ("writer", "reader")),
            address=address,
            listen=(federation.text("listen") or "0.0.0.0", urlsplit(address).port or 443)
            if address
            else None,
            access=Access(
                access.text("shared_key_file"),
                access.text("tls_cert_path"),
                access.text("tls_key_path"),
                max_sensitivity=access.choice(
                    "max_sensitivity", ("internal", "public", "confidential", "restricted")
                ),
            ),
            review_agents=top.section("review").flag("agent_writes", False),
            warnings=tuple(sorted(warnings)),
        )
    except NoemaError as error:
        raise NoemaError(f"{root / FILE}: {error}. Edit that file, then try again.") from error


@contextmanager
def editing(root: Path) -> Iterator[Any]:
    """Yield the settings to change. Comments, prose and line endings stay."""
    from ruamel.yaml import YAML  # Slow to import, and few commands need it.
    from ruamel.yaml.error import YAMLError

    parts = _parts(root)
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    try:
        settings = yaml.load(re.sub(r"\r\n?", "\n", parts.block.text)) or {}
    except (YAMLError, ValueError) as error:
        raise NoemaError(
            f"{root / FILE} cannot be changed safely ({error}). Edit it by hand."
        ) from error
    yield settings
    out = io.StringIO()
    yaml.dump(settings, out)
    block = out.getvalue().replace("\n", frontmatter.newline(parts.head))
    write_whole(root / FILE, (parts.open + block + parts.close + parts.body).encode())


def spelling(settings: Any, key: str) -> str:
    """A key as the file has it, which may be with capitals."""
    return next((k for k in settings if str(k).lower() == key), key)


def child(settings: Any, key: str, empty: Any) -> Any:
    """A nested block or list of the settings being edited, made if it is missing or empty."""
    key = spelling(settings, key)
    if _is_empty(settings.get(key)):
        settings[key] = empty
    return settings[key]
