"""Replace this cortex's signing key."""

from noema_node.engine.engine import Engine
from noema_node.engine.transaction import transaction
from noema_node.engine.write_path import writing
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.store.config import keys
from noema_node.store.db import notices, streams


def may_lack_own_events(engine: Engine) -> bool:
    """A cortex that was restored, or copied long ago, must sync to know all that it wrote."""
    with engine.reading():
        contacts = [report.get("contact", 0) for report in notices.peers(engine.db).values()]
    return bool(contacts) and max(contacts) < clock.now_ms() - clock.DAY_MS


def rotate(engine: Engine) -> None:
    """Peers follow by themselves: the new stream's first event proves who handed over to it.

    What the old key has signed so far stands, and anything else that it signs is void.
    """
    with writing(engine):
        if (why := engine.why_barred()) and engine.settings.role != "reader":
            raise NoemaError(f"Cannot take a new key: {why}.")
        engine.signer = keys.rotate(engine.root, engine.settings.id, engine.signer)
        with transaction(engine) as txn:
            if not why and may_lack_own_events(engine):
                txn.emit_team_event("rotate")
                engine.warn(
                    "The old key still works. This cortex has not synced lately, so ending it "
                    "could void your own changes. Sync, and then rotate the key again."
                )
            elif not why:
                own = engine.settings.id + "."
                tips = [hash for stream, hash in streams.tips(engine.db) if stream.startswith(own)]
                txn.emit_team_event("rotate", tips=tips)
