"""Keep a file whose trace was ended by someone who had not seen it, under an ignored name."""

from noema_node.engine.engine import Engine
from noema_node.store.db import notices


def keep_unseen(engine: Engine, trace_id: str, path: str) -> None:
    reason = (
        "its trace was forgotten or voided by someone who had not seen this file, so it is kept "
        f"as {engine.disk.set_aside(path)}. Delete that, or give it its old name"
    )
    notices.post(engine.db, f"kept {trace_id}", path, reason, days=90)
