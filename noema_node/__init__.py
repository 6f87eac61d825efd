"""Memory for people and their coding agents, in markdown files that sync between machines."""

from noema_node.api.cortex import Cortex
from noema_node.engine.results import FullTrace, Hit, Trace
from noema_node.model.errors import ConflictError, NoemaError, NotFoundError
from noema_node.recall.pack import Pack

__version__ = "0.1.0"
__all__ = [
    "ConflictError",
    "Cortex",
    "FullTrace",
    "Hit",
    "NoemaError",
    "NotFoundError",
    "Pack",
    "Trace",
]
