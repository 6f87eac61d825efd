"""Access to a bucket, and this node's record of what it holds."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
