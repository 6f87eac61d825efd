"""Ask a cortex's running node whether its watcher has logged every change on the disk.

A lock cannot tell that, because a suspended process keeps its locks. So the node answers a datagram
on loopback. `db/node.port` has its port, and a token without which it does not answer.
"""

import socket
from collections.abc import Callable
from enum import Enum
from pathlib import Path

from noema_node.store.fs import process_lock

FILE = "db/node.port"
LOCK = "node"
HOST = "127.0.0.1"
_TIMEOUT = 1.0


class NodeState(Enum):
    ABSENT = b"absent"
    SILENT = b"silent"
    NOT_WATCHING = b"not watching"
    BUSY = b"busy"
    # It has caught up, but for attachments that it is still reading.
    HASHING = b"hashing"
    CAUGHT_UP = b"caught up"


# The nodes of this process, which need no socket.
in_process: dict[Path, Callable[[], NodeState]] = {}


def is_running(root: Path) -> bool:
    """It asks the node nothing, so the node itself may call this."""
    return process_lock.is_locked(root, LOCK)


def ask(root: Path) -> NodeState:
    if state := in_process.get(root):
        return state()
    # The file outlives a killed node, and comes along when the folder is copied.
    if not is_running(root):
        return NodeState.ABSENT
    try:
        port, token = (root / FILE).read_bytes().split()
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.settimeout(_TIMEOUT)
            probe.connect((HOST, int(port)))
            probe.send(token)
            return NodeState(probe.recv(64))
    except TimeoutError:
        return NodeState.SILENT
    except (OSError, ValueError, OverflowError):
        # A node of the first release, or one in another container.
        return NodeState.NOT_WATCHING
