"""Files and locks."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
