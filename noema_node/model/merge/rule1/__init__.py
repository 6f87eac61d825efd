"""Merge rule 1, by line. It is frozen: nodes of the first release compute these same bytes."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
