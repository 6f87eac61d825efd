"""Keep the files and the log in step, in both directions."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
