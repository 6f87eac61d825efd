"""Membership, and the signatures and encryption that it rests on."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
