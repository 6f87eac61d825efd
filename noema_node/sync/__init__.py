"""Sync between nodes: the protocol, and the peers that carry it."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
