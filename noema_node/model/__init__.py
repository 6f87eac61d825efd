"""Pure functions and values: trace text, events, merges and the fold. No I/O."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
