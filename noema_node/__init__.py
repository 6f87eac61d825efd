"""Memory for people and their coding agents, in markdown files that sync between machines."""

from .cortex.api import Cortex
from .cortex.views import FullTrace, Hit, Trace
from .model.errors import ConflictError, NoemaError, NotFoundError

__version__ = "0.1.0"
__all__ = ["ConflictError", "Cortex", "FullTrace", "Hit", "NoemaError", "NotFoundError", "Trace"]
