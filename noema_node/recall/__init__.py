"""Choose what an agent should remember now, and fit it into a budget."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
