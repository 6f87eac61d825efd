"""Replace this cortex's signing key."""

from noema_node.engine import write_policy
from noema_node.engine.engine import Engine
from noema_node.engine.transaction import transaction
from noema_node.engine.write_path import writing
from noema_node.store.config import keys


def rotate(engine: Engine) -> None:
    """Peers follow by themselves: the new stream's first event proves who handed over to it."""
    with writing(engine):
        engine.signer = keys.rotate(engine.root, engine.settings.id, engine.signer)
        with transaction(engine) as txn:
            if not write_policy.why_barred(engine):
                txn.emit_team_event("rotate")
