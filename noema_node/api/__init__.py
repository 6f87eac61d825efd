"""The one API. Front ends import from this package and from nothing below it.

`vocabulary` has the choices and pure helpers that front ends share with the rest, `cortexes` finds
and lists cortexes, and `serving` runs a node. Only what `noema_node` itself exports is public.
"""

from noema_node.api.cortex import Cortex
from noema_node.engine.access import Principal
from noema_node.engine.engine import Progress
from noema_node.engine.results import Content, Divergence, FullTrace, Hit, Side, Trace
from noema_node.model import results
from noema_node.model.errors import ConflictError, NoemaError, NotFoundError, missing_extra
from noema_node.recall.pack import Pack
from noema_node.store.db.failures import translating_errors

__all__ = [
    "ConflictError",
    "Content",
    "Cortex",
    "Divergence",
    "FullTrace",
    "Hit",
    "NoemaError",
    "NotFoundError",
    "Pack",
    "Principal",
    "Progress",
    "Side",
    "Trace",
    "missing_extra",
    "results",
    "translating_errors",
]
