"""Settings, keys, and the user's list of cortexes."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
