"""The SQLite database: the event log, and what this node knows of files and peers."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
