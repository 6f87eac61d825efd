"""Merge concurrent versions of a trace, or describe their divergence."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
