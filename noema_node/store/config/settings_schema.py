"""The keys of `cortex.md`, and how each kind of value is read."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from noema_node.lazy import difflib
from noema_node.model.errors import NoemaError

# Every key, by the block that it stands in.
KEYS = {
    "": (
        "id",
        "name",
        "created",
        "version",
        "purpose",
        "owner",
        "vault",
        "files",
        "shares",
        "watch",
        "federation",
        "access",
        "review",
        "search",
        "consolidation",
        "workers",
    ),
    "files": ("enabled", "dot_folders", "max_size", "exclude"),
    "watch": ("enabled", "debounce_ms"),
    "federation": (
        "mode",
        "verify",
        "merge",
        "interval",
        "peers",
        "founder",
        "role",
        "mesh",
        "address",
        "listen",
    ),
    "federation.peers": (
        "name",
        "endpoint",
        "pubkey",
        "ca",
        "fingerprint",
        "mode",
        "profile",
        "kms_key",
    ),
    "access": (
        "shared_key_file",
        "tls_cert_path",
        "tls_key_path",
        "max_sensitivity",
        "agent_folder",
        "agents",
    ),
    "access.agents": ("name", "key_sha256", "folders", "read_only", "max_sensitivity"),
    "search": (
        "semantic_enabled",
        "embedding_model",
        "embedding_endpoint",
        "default_mode",
        "in_hooks",
        "rerank",
        "rerank_model",
    ),
    "consolidation": (
        "enabled",
        "interval",
        "llm_enabled",
        "local_llm_endpoint",
        "model_name",
        "allow_remote",
        "graduation",
    ),
    "consolidation.graduation": ("min_age_days", "min_read_count", "require_unmodified"),
    "workers": ("name", "command"),
    "review": ("agent_writes",),
}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "": 1}
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d|$)"


class Section:
    """One block of settings. An empty value means the default."""

    def __init__(self, path: str, values: Any, warnings: list[str]) -> None:
        self.prefix, self.warnings = f"{path}." if path else "", warnings
        if is_empty(values):
            values = {}
        if not isinstance(values, dict):
            raise NoemaError(f"`{path}` must be a block of indented keys")
        self.values: Mapping[str, Any] = {key.lower(): value for key, value in values.items()}
        for key in self.values.keys() - KEYS[path]:
            near = difflib.get_close_matches(key, KEYS[path], 1)
            hint = f"did you mean `{self.prefix}{near[0]}`?" if near else "it has no effect"
            warnings.append(f"unknown key `{self.prefix}{key}`: {hint}")

    def section(self, key: str) -> "Section":
        return Section(self.prefix + key, self.values.get(key), self.warnings)

    def sections(self, key: str) -> list["Section"]:
        items = self.values.get(key)
        if not is_empty(items) and not isinstance(items, list):
            raise NoemaError(f"`{self.prefix}{key}` must be a list, with `- ` before each entry")
        return (
            [Section(self.prefix + key, i, self.warnings) for i in items if i]
            if isinstance(items, list)
            else []
        )

    def wrong(self, key: str, expected: str) -> NoemaError:
        return NoemaError(f"`{self.prefix}{key}` is {self.values[key]!r}, and must be {expected}")

    def text(self, key: str) -> str:
        value = self.values.get(key)
        if is_empty(value):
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

    def texts(self, key: str) -> tuple[str, ...]:
        """A list, or one value on its own."""
        value = self.values.get(key)
        items = [] if is_empty(value) else value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise self.wrong(key, "a list of single values")
        return tuple(filter(None, (str(item).strip() for item in items)))

    def size(self, key: str) -> int | None:
        if not self.text(key):
            return None
        found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([kmg]i?|)b?", self.text(key).lower())
        if not found or not (size := int(float(found[1]) * _BYTES[found[2]])):
            raise self.wrong(key, "a size such as 500kB or 2GB")
        return size

    def command(self, key: str) -> tuple[str, ...]:
        """A list of words, or a line that is split as a shell would. No shell runs it."""
        value = self.values.get(key)
        with suppress(ValueError):
            found = shlex.split(value) if isinstance(value, str) else value
            if found and isinstance(found, list) and all(isinstance(word, str) for word in found):
                return tuple(found)
        raise NoemaError(f"`{self.prefix}{key}` must be a command, as one line or a list of words")

    def url(self, key: str) -> str:
        return self.text(key) and check_endpoint(self.text(key))

    def model_url(self, key: str) -> str:
        """It may have a query, as Azure's need `?api-version=`."""
        address, mark, query = self.text(key).partition("?")
        return self.text(key) and check_endpoint(address) + mark + query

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


def is_empty(value: Any) -> bool:
    return not value or value in ("~", "null")


def is_bucket(url: str) -> bool:
    return url.startswith(("s3://", "file://"))


def check_peer(url: str) -> str:
    if not is_bucket(url):
        return check_endpoint(url)
    if not re.fullmatch(r"s3://[\w.-]+(?:/[^\s?#@]*)?|file:///[^?#]+", url):
        raise NoemaError(
            "That is not a bucket's address. Write it like s3://bucket/prefix or file:///folder, "
            "with no credentials"
        )
    return url.rstrip("/")


def check_kms_key(key: str) -> str:
    """It is sent as a header."""
    if not re.fullmatch(r"[!-~]{0,2048}", key):
        raise NoemaError("That is not a KMS key. Give its id, its ARN or alias/NAME")
    return key


def check_endpoint(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s@?#]", url):
        raise NoemaError(f"{url!r} is not an address. Write it like http://127.0.0.1:7340")
    return url.rstrip("/").removesuffix("/mcp")
