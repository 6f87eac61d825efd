"""Memory for people and their coding agents, in markdown files that sync between machines."""

from typing import TYPE_CHECKING

from noema_node import lazy

if TYPE_CHECKING:
    from noema_node.api import (
        ConflictError,
        Cortex,
        FullTrace,
        Hit,
        NoemaError,
        NotFoundError,
        Pack,
        Principal,
        Trace,
    )

__version__ = "0.2.0"
__all__ = [
    "ConflictError",
    "Cortex",
    "FullTrace",
    "Hit",
    "NoemaError",
    "NotFoundError",
    "Pack",
    "Principal",
    "Trace",
]
lazy.defer_exports(__name__, "noema_node.api")
