"""What the last merge of a trace saved for the next. Any of these may be dropped at any time."""

import zstandard

from noema_node.store.db.database import Database


def read(db: Database, trace_id: str) -> str:
    row = db.execute("SELECT data FROM checkpoints WHERE trace_id = ?", (trace_id,)).fetchone()
    try:
        return zstandard.decompress(row[0]).decode() if row else ""
    except zstandard.ZstdError:
        return ""


def save(db: Database, trace_id: str, checkpoint: str) -> None:
    """An empty one removes it."""
    if checkpoint:
        data = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(checkpoint.encode())
        db.execute("REPLACE INTO checkpoints VALUES (?, ?)", (trace_id, data))
    else:
        db.execute("DELETE FROM checkpoints WHERE trace_id = ?", (trace_id,))


def clear(db: Database) -> None:
    db.execute("DELETE FROM checkpoints")
