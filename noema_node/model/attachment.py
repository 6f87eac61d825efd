"""An attachment's content as the log holds it, and the names of conflict copies.

The log has no bytes of an attachment. A version's text is its *block list*: the size on one line,
and then the SHA-256 of each block on a line of its own. So heads, renames and history work as they
do for a note.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from noema_node import lazy
from noema_node.model import limits, names

TYPE = "attachment"
KEPT_DAYS = 30
CONFLICT_MARK = ".conflict-"
_HASH = lazy.pattern(r"[0-9a-f]{64}")
_COPY_ID = lazy.pattern(rf"({names.ATTACHMENT}.+)--[0-9a-f]{{8}}")


class BlockList(NamedTuple):
    size: int
    blocks: Sequence[str]

    @classmethod
    def read(cls, text: str) -> "BlockList":
        size, *blocks = text.split()
        return cls(int(size), blocks)

    @property
    def text(self) -> str:
        return "\n".join([str(self.size), *self.blocks, ""])

    @property
    def is_valid(self) -> bool:
        """For one from a peer, whose fields may be of any type."""
        return (
            type(self.size) is int
            and 0 <= self.size <= limits.ATTACHMENT_BYTES
            and type(self.blocks) is list
            and len(self.blocks) == -(-self.size // limits.BLOCK_BYTES)
            and all(type(block) is str and _HASH.fullmatch(block) for block in self.blocks)
        )

    def length(self, position: int) -> int:
        return min(limits.BLOCK_BYTES, self.size - position * limits.BLOCK_BYTES)


def size_in(text: str) -> int:
    return int(text[: text.index("\n")])


def copy_id(trace_id: str, head: str) -> str:
    """The id of the conflict copy that shows a diverged head."""
    return f"{trace_id}--{head[:8]}"


def original_of(trace_id: str) -> str:
    """The attachment that this is a conflict copy of, or the empty string."""
    return found[1] if (found := _COPY_ID.fullmatch(trace_id)) else ""


def copy_path(path: str, origin: str, head: str) -> str:
    # ASCII only, since every node has to arrive at the same name.
    author = "-".join(re.findall(r"[A-Za-z0-9]+", origin))[:24]
    return names.marked(path, f"{CONFLICT_MARK}{author}-{head[:6]}")


def readable_size(count: int) -> str:
    if count < 100:
        return f"{count} B"
    if count >= 950_000_000:
        return f"{count / 1e9:,.2f} GB"
    return f"{count / 1e6:,.1f} MB" if count >= 950_000 else f"{count / 1e3:.1f} kB"


def progress_text(done: int, total: int) -> str:
    return f"{readable_size(done)} of {readable_size(max(done, total))}"
