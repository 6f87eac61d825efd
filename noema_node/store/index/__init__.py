"""The tables that reads use. All of them can be rebuilt from the event log."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
