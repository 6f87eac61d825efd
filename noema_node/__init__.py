"""Memory for people and their coding agents, in markdown files that sync between machines."""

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

__version__ = "0.1.0"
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
