"""`cortex.md`: the settings of one cortex."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from noema_node.model import ignore_rules, names
from noema_node.model.errors import NoemaError
from noema_node.model.ignore_rules import FileSettings
from noema_node.model.text import frontmatter
from noema_node.model.text.frontmatter import Parts
from noema_node.store.config import plain_settings
from noema_node.store.config.settings_schema import (
    Section,
    check_kms_key,
    check_peer,
    is_bucket,
    is_empty,
)
from noema_node.store.fs.disk import write_whole

FILE = "cortex.md"
MODES = ("sync", "publish", "subscribe")
SEARCH_MODES = ("lexical", "semantic", "hybrid")
_LEVELS = ("internal", "public", "confidential", "restricted")
DEFAULT_PORT = 7340
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SHORT_MODEL_NAMES = {"english": DEFAULT_MODEL, "multilingual": MULTILINGUAL_MODEL}
DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"


@dataclass(frozen=True)
class Peer:
    """One that is not in `cortex.md` has its id as `member`. `also` has further addresses."""

    name: str
    endpoint: str
    pubkey: str = ""
    paused: bool = False
    ca: str = ""
    fingerprint: str = ""
    profile: str = ""
    kms_key: str = ""
    member: str = ""
    also: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """What reports on it are stored under."""
        return "@" + self.member if self.member else self.name

    @property
    def is_bucket(self) -> bool:
        return is_bucket(self.endpoint)


class SearchSettings(NamedTuple):
    enabled: bool
    model: str
    endpoint: str
    default_mode: str
    in_hooks: bool
    rerank: bool
    rerank_model: str


class ConsolidationSettings(NamedTuple):
    enabled: bool
    interval: float
    llm_enabled: bool
    endpoint: str
    model: str
    allow_remote: bool
    min_age_days: int
    min_read_count: int
    require_unmodified: bool


class AgentKey(NamedTuple):
    """An agent that calls over HTTP, and its limits. Only the SHA-256 of its key is kept."""

    name: str
    key_sha256: str
    folders: tuple[str, ...]
    read_only: bool
    max_sensitivity: str


class AccessSettings(NamedTuple):
    """Paths of files are from the cortex root. `agent_folder` is as `names.folder_of` gives it."""

    shared_key_file: str
    tls_cert_path: str
    tls_key_path: str
    max_sensitivity: str
    agent_folder: str
    agents: tuple[AgentKey, ...]


@dataclass(frozen=True)
class Settings:
    """`vault` is set if the notes are in an adopted folder. That folder's marker repeats it."""

    id: str
    name: str
    vault: str
    files: FileSettings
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
    mesh: bool | None
    address: str
    listen: tuple[str, int] | None
    access: AccessSettings
    search: SearchSettings
    consolidation: ConsolidationSettings
    workers: dict[str, tuple[str, ...]]
    review_agents: bool
    warnings: tuple[str, ...]

    def has_removed(self, peer: Peer) -> bool:
        """Whether a peer that came from `cortex.md` is no longer there, at that address."""
        listed = ((one.name, one.endpoint) for one in self.peers)
        return not peer.member and (peer.name, peer.endpoint) not in listed

    def has_paused(self, peer: Peer) -> bool:
        return any(one.paused and one.name == peer.name for one in self.peers)


def _peer(section: Section) -> Peer:
    if not (section.text("name") and section.text("endpoint")):
        raise NoemaError("each of `federation.peers` needs a `name` and an `endpoint`")
    return Peer(
        section.text("name"),
        check_peer(section.text("endpoint")),
        section.text("pubkey"),
        section.choice("mode", ("sync", "paused")) == "paused",
        section.text("ca"),
        section.text("fingerprint"),
        section.text("profile"),
        check_kms_key(section.text("kms_key")),
    )


def _files(section: Section, shared: tuple[str, ...]) -> FileSettings:
    folders = [names.nfc(name.strip("/")) for name in section.texts("dot_folders")]
    if any(".git" in name.lower().split("/") for name in folders):
        raise section.wrong("dot_folders", "without .git, which never syncs")
    try:
        ignore_rules.matcher(exclude := section.texts("exclude"))
    except ValueError as error:
        raise section.wrong("exclude", "patterns as in .gitignore") from error
    enabled = section.flag("enabled", False)
    return FileSettings(enabled, tuple(folders), section.size("max_size"), exclude, shared)


def _agent_key(section: Section) -> AgentKey:
    if not (section.text("name") and section.text("key_sha256")):
        raise NoemaError("each of `access.agents` needs a `name` and a `key_sha256`")
    if unknown := section.values.keys() - AgentKey._fields:
        # Only to warn of a misspelt limit would leave the agent without it.
        raise NoemaError(f"`access.agents` has the unknown key `{min(unknown)}`")
    return AgentKey(
        section.text("name"),
        section.text("key_sha256").lower(),
        tuple(map(names.as_folder, section.texts("folders"))),
        section.flag("read_only", False),
        section.text("max_sensitivity") and section.choice("max_sensitivity", _LEVELS),
    )


def _access(section: Section, is_vault: bool) -> AccessSettings:
    folder = section.text("agent_folder") or ("Agents" if is_vault else ".")
    return AccessSettings(
        section.text("shared_key_file"),
        section.text("tls_cert_path"),
        section.text("tls_key_path"),
        section.choice("max_sensitivity", _LEVELS),
        "" if folder == "." else names.as_folder(folder),
        tuple(map(_agent_key, section.sections("agents"))),
    )


def _search(section: Section) -> SearchSettings:
    model = section.text("embedding_model") or DEFAULT_MODEL
    endpoint = section.model_url("embedding_endpoint")
    return SearchSettings(
        section.flag("semantic_enabled", False),
        model if endpoint else SHORT_MODEL_NAMES.get(model, model),
        endpoint,
        section.choice("default_mode", SEARCH_MODES),
        section.flag("in_hooks", False),
        section.flag("rerank", False),
        section.text("rerank_model") or DEFAULT_RERANKER,
    )


def _consolidation(section: Section) -> ConsolidationSettings:
    graduation = section.section("graduation")
    age, reads = graduation.number("min_age_days"), graduation.number("min_read_count")
    return ConsolidationSettings(
        section.flag("enabled", False),
        section.seconds("interval", 86400),
        section.flag("llm_enabled", False),
        section.model_url("local_llm_endpoint"),
        section.text("model_name"),
        section.flag("allow_remote", False),
        14 if age is None else age,
        3 if reads is None else reads,
        graduation.flag("require_unmodified", True),
    )


def _text(root: Path) -> str:
    try:
        return (root / FILE).read_bytes().decode()
    except UnicodeDecodeError as error:
        raise NoemaError("it is not UTF-8; save it as UTF-8") from error


def _parts(text: str) -> Parts:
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


def read(root: Path) -> Settings:
    warnings: list[str] = []
    try:
        plain = plain_settings.read(text := _text(root))
        top = Section("", plain or dict(_parts(text).block.fields), warnings)
        watch, federation = top.section("watch"), top.section("federation")
        peers = tuple(map(_peer, federation.sections("peers")))
        if len({peer.name for peer in peers}) < len(peers):
            raise NoemaError("two of `federation.peers` have the same name")
        address = federation.url("address")
        debounce = watch.number("debounce_ms")
        return Settings(
            id=top.text("id"),
            name=top.text("name") or root.name,
            vault=top.text("vault"),
            files=_files(top.section("files"), (*map(names.nfc, top.texts("shares")),)),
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
            mesh=federation.flag("mesh", False) if federation.text("mesh") else None,
            address=address,
            listen=(federation.text("listen") or "0.0.0.0", urlsplit(address).port or 443)
            if address
            else None,
            access=_access(top.section("access"), bool(top.text("vault"))),
            search=_search(top.section("search")),
            consolidation=_consolidation(top.section("consolidation")),
            workers={w.text("name"): w.command("command") for w in top.sections("workers")},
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

    parts = _parts(_text(root))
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


def key_as_written(settings: Any, key: str) -> str:
    """A key as the file has it, which may be with capitals."""
    return next((k for k in settings if str(k).lower() == key), key)


def child(settings: Any, key: str, empty: Any) -> Any:
    """A nested block or list of the settings being edited, made if it is missing or empty."""
    key = key_as_written(settings, key)
    if is_empty(settings.get(key)):
        settings[key] = empty
    return settings[key]
