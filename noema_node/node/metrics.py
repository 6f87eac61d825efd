"""A node's state, in Prometheus's text format."""

from noema_node.engine import status
from noema_node.engine.engine import Engine
from noema_node.model import clock

_OF_CORTEX = {
    "events": "Events in the log.",
    "traces": "Active traces.",
    "divergences": "Traces with edits that did not merge.",
    "held_files": "Files that are not taken in.",
    "warnings": "Warnings in noema status.",
}
_OF_PEER = {
    "up": "Whether sync with the peer works.",
    "lag_events": "Events that the peer lacks.",
    "ahead_events": "Events that the peer has and this node lacks.",
    "last_contact_seconds": "When the peer was last heard, in Unix time.",
}


def render(engine: Engine) -> str:
    found = status.status(engine)
    counts = {**found, "held_files": len(found["held"]), "warnings": len(found["warnings"])}
    lines = []
    for name, help in _OF_CORTEX.items():
        lines += [*_about(name, help), f"noema_{name} {counts[name]}"]
    peers = {}
    for peer in found["peers"]:
        label = peer["name"].replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
        contact = (clock.parse(peer["last_contact"] or "") or 0) // 1000
        peers[label] = int(peer["state"] == "ok"), peer["behind"], peer["ahead"], contact or None
    for place, (name, help) in enumerate(_OF_PEER.items()):
        lines += _about(f"peer_{name}", help)
        lines += [
            f'noema_peer_{name}{{peer="{label}"}} {values[place]}'
            for label, values in peers.items()
            if values[place] is not None
        ]
    return "\n".join(lines) + "\n"


def _about(name: str, help: str) -> list[str]:
    return [f"# HELP noema_{name} {help}", f"# TYPE noema_{name} gauge"]
