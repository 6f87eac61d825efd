"""The choices, limits and helpers that front ends share with the layers below.

None of them reads or changes a cortex.
"""

from noema_node.model.attachment import readable_size
from noema_node.model.claim_schema import CLAIM
from noema_node.model.clock import now_ms
from noema_node.model.clock import parse as parse_time
from noema_node.model.limits import MESSAGE_BYTES, TRACE_BYTES
from noema_node.model.merge import word_diff
from noema_node.model.merge.rule1 import diff3
from noema_node.model.names import AREAS, DIVERGENCE
from noema_node.model.results import Hunk
from noema_node.model.team.member import INVITED_ROLES as ROLES
from noema_node.model.text.frontmatter import split as split_frontmatter
from noema_node.model.text.markdown import link_key
from noema_node.model.text.periods import day_of
from noema_node.model.text.periods import shown as local_time
from noema_node.model.text.terms import finder
from noema_node.model.text.trace import SENSITIVITIES, STATUSES, TIERS, TYPES, decoded
from noema_node.recall.cards import CARDS
from noema_node.recall.export import TARGETS as EXPORT_TARGETS
from noema_node.recall.export import write_into as write_export
from noema_node.recall.modes import MODES as RECALL_MODES
from noema_node.recall.pack import one_line
from noema_node.recall.project import branch_of, is_home_or_root
from noema_node.recall.project import given as project_given
from noema_node.recall.project import of as project_of
from noema_node.store.config.cortex_md import DEFAULT_PORT, SEARCH_MODES, AgentKey
from noema_node.store.config.cortex_md import MODES as SYNC_MODES
from noema_node.store.config.settings_schema import duration, is_bucket
from noema_node.store.fs.disk import write_whole

__all__ = [
    "AREAS",
    "CARDS",
    "CLAIM",
    "DEFAULT_PORT",
    "DIVERGENCE",
    "EXPORT_TARGETS",
    "MESSAGE_BYTES",
    "RECALL_MODES",
    "ROLES",
    "SEARCH_MODES",
    "SENSITIVITIES",
    "STATUSES",
    "SYNC_MODES",
    "TIERS",
    "TRACE_BYTES",
    "TYPES",
    "AgentKey",
    "branch_of",
    "day_of",
    "decoded",
    "duration",
    "finder",
    "hunks",
    "is_bucket",
    "is_home_or_root",
    "link_key",
    "local_time",
    "now_ms",
    "one_line",
    "parse_time",
    "project_given",
    "project_of",
    "readable_size",
    "split_frontmatter",
    "word_changes",
    "word_hunks",
    "write_export",
    "write_whole",
]


def hunks(old: list[str], new: list[str]) -> "list[diff3.Hunk]":
    return diff3.hunks(old, new)


def word_hunks(old: str, new: str) -> list[Hunk]:
    return word_diff.hunks(old, new)


def word_changes(old: str, new: str) -> list[tuple[str, str]]:
    """All of both texts, in pieces that are the same, removed or added."""
    return [*word_diff.changes(old, new)]
