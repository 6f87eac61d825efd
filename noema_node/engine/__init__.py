"""Reading and changing one cortex: access rules, the write path and the reads."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
