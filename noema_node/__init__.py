"""Memory for people and their coding agents, in markdown files that sync between machines."""

from .api import Cortex
from .cortex.views import FullTrace, Hit, Trace
from .model.errors import ConflictError, NoemaError, NotFoundError
from .recall.pack import Pack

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
