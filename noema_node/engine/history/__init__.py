"""See what changed in a cortex, and take it back."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
