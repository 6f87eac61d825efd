"""Everything that is kept on disk. No other package knows SQL."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
