"""The results that are dictionaries. Their keys are what `--json` prints, so they are public."""

from typing import NotRequired, TypedDict


class Problem(TypedDict):
    path: str
    reason: str


class Conflict(TypedDict):
    """Two versions of one attachment."""

    path: str
    copy: str


class FileCounts(TypedDict):
    """A node's files that are not synced, as it tells its peers."""

    waiting: int
    skipped: int
    held: int


class PeerStatus(TypedDict):
    """`behind` counts the events that the peer lacks, and `ahead` those that only it has.

    `waiting`, `skipped` and `held` count files there, and are None until the peer has said.
    `in_step` means that every file is on both sides.
    """

    name: str
    endpoint: str | None
    cortex_id: str | None
    state: str
    last_contact: str | None
    behind: int | None
    ahead: int | None
    last_error: str | None
    refused: str | None
    skew_seconds: int
    waiting: int | None
    skipped: int | None
    held: int | None
    older_release: bool
    in_step: bool


class Status(TypedDict):
    id: str
    name: str
    path: str
    running: bool
    traces: int
    archived: int
    trashed: int
    events: int
    divergences: int
    diverged: list[str]
    pending: int
    held: list[Problem]
    warnings: list[Problem]
    peers: list[PeerStatus]
    folder: str
    files: int
    waiting: int
    waiting_bytes: int
    skipped: list[Problem]
    conflicts: list[Conflict]
    private: NotRequired[int]


class Attachment(TypedDict):
    """`state` is here, waiting, skipped, ignored, held or trashed."""

    id: str
    path: str
    size: int
    modified: str
    state: str


class Files(TypedDict):
    enabled: bool
    files: list[Attachment]
    skipped: list[Problem]
    ignored: list[Problem]


class SyncResult(TypedDict):
    name: str
    pulled: int
    offered: int
    received_bytes: int
    sent_bytes: int
    error: str | None


class TeamMember(TypedDict):
    id: str
    name: str
    role: str
    admin: bool
    revoked: bool
    fingerprint: str
    admitted_by: str | None
    last_contact: str | None
    self: bool


class Invitation(TypedDict):
    token: str
    address: str
    role: str
    path: str
    expires: str
    lone_admin: bool


class Share(TypedDict):
    folder: str
    path: str
    address: str | None
    guests: list[TeamMember]


class Offloaded(TypedDict):
    versions: int
    freed_bytes: int


class LoggedEvent(TypedDict):
    id: str
    version: str
    timestamp: str
    action: str
    trace_id: str
    origin: str
    actor: str
    cortex_id: str
    parents: list[str]
    vclock: dict[str, int] | None
    head: bool
    concurrent: bool
    diverged: bool
    erased: bool
    state: str
    reason: str


class Words(TypedDict):
    """`change` is same, removed or added."""

    change: str
    text: str


class Hunk(TypedDict):
    line: int
    words: list[Words]


class Diff(TypedDict):
    """`diff` is by line, in the unified format, and `hunks` has the same change by word."""

    id: str
    old: str
    new: str
    diff: str
    old_path: str | None
    path: str
    hunks: list[Hunk]


class Change(TypedDict):
    """`origin` is the machine. `actor` is empty if the first release made the change."""

    time: str
    action: str
    path: str
    old_path: str | None
    title: str
    id: str
    version: str
    origin: str
    actor: str


class Activity(Change):
    """Changes from `start` to `time`. For several notes, `path` is the folder that has them all."""

    start: str
    notes: int
    versions: list[str]
    next: str | None


class Reverted(TypedDict):
    action: str
    path: str
    old_path: str | None
    title: str
    id: str
    hunks: NotRequired[list[Hunk]]


class LeftAlone(TypedDict):
    id: str
    path: str
    reason: str


class Reversal(TypedDict):
    """`time` is the one that was asked for. `version` names its own changes, for `undo`."""

    dry_run: bool
    changes: list[Reverted]
    left: list[LeftAlone]
    time: str | None
    version: str | None
    revision: str


class Reference(TypedDict):
    """A trace that does not exist has no title."""

    id: str
    title: str | None


class Lineage(Reference):
    derived_from: list[Reference]
    supersedes: list[Reference]
    superseded_by: list[Reference]
    derived_by: list[Reference]
    links: list[Reference]
    backlinks: list[Reference]


class TraceFields(TypedDict):
    """The fields of a `Trace`."""

    id: str
    title: str
    type: str
    tier: str
    author: str
    origin: str
    created: str
    updated: str
    area: str
    path: str
    project: str
    status: str
    sensitivity: str
    tags: list[str]
    version: str
    locked: bool
    diverged: bool


class Neighbor(TraceFields):
    hops: int
    relation: str
    via: str


class Edge(TypedDict):
    """`relation` is links_to, derived_from or supersedes."""

    source: str
    target: str
    relation: str


class Graph(TypedDict):
    """`bounded` says that there are more traces than these."""

    nodes: list[TraceFields]
    edges: list[Edge]
    bounded: bool


class Transfer(TypedDict):
    path: str
    size: int
    received: int


class EntityCount(TypedDict):
    entity: str
    traces: int


class PackItem(TypedDict):
    id: str
    title: str
    type: str
    origin: str
    path: str
    date: str
    version: str
    marks: list[str]
    score: float
    passages: list[str]
    explain: NotRequired[dict[str, float]]


class VerifyFinding(TypedDict):
    check: str
    subject: str
    problem: str
    fix: str


class Verification(TypedDict):
    ok: bool
    events: int
    traces: int
    findings: list[VerifyFinding]
    repaired: list[str]


class TierChange(TypedDict):
    action: str
    id: str | None
    reason: str
    tier: str
    sources: NotRequired[list[str]]


class Consolidation(TypedDict):
    run: str | None
    changes: list[TierChange]
    notes: list[str]


class MemoryStats(TypedDict):
    short: int
    mid: int
    long: int
    reads: int
    recalls: int


class EmbeddingStatus(TypedDict):
    enabled: bool
    model: str
    endpoint: str | None
    traces: int
    embedded: int
    missing: int
    passages: int
    reranker: str | None
    new_passages: NotRequired[int]


class ImportedTrace(TypedDict):
    id: str
    title: str
    type: str
    action: str
    reason: NotRequired[str]


class Imported(TypedDict):
    applied: bool
    traces: list[ImportedTrace]
    skipped: dict[str, int]


class CitedRecord(TypedDict):
    fact: str
    source: str | None
    record: str
    hash: str
    state: str
    excerpt: str
    text: str | None


class ClaimResult(TypedDict):
    """An admitted claim has `id`, `kind` and `label`, and a rejected one has `category`."""

    admitted: bool
    id: NotRequired[str]
    kind: NotRequired[str]
    label: NotRequired[str]
    category: NotRequired[str]


class Claims(TypedDict):
    observation: str
    claims: list[ClaimResult]


class WorkerRun(TypedDict):
    worker: str
    events: int
    proposed: list[str]
    notes: list[str]


class LogSummary(TypedDict):
    tips: list[list[str]]
    vclock: dict[str, int]
    want: list[str]
    files: FileCounts


class Identity(LogSummary):
    id: str
    name: str
    public_key: str
    endorsements: list[dict[str, str]]
    mode: str
    protocol: int
    abilities: list[str]
    time: str


class SignedEvent(TypedDict):
    header: str
    signature: str
    payload: str | None


class EventPage(LogSummary):
    events: list[SignedEvent]
    next: str
    more: bool
