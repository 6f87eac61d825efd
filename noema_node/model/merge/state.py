"""What the heads of a trace amount to."""

from dataclasses import dataclass
from typing import NamedTuple

from noema_node.model.text.trace import Doc


class Clash(NamedTuple):
    """Lines that the trace shows from `line` on, and what a diverged head has in their place."""

    head: str
    line: int
    shown: str
    waiting: str


@dataclass(frozen=True, slots=True)
class State:
    """`doc` is the merge of the `shown` heads, and None once the trace is purged.

    It also has what does not clash of the `diverged` heads that are `included`. The `other_notes`
    are diverged heads that only share the trace's id, each with the root of its history.
    """

    doc: Doc | None
    shown: tuple[str, ...]
    diverged: tuple[str, ...] = ()
    included: tuple[str, ...] = ()
    clashes: tuple[Clash, ...] = ()
    other_notes: tuple[tuple[str, str], ...] = ()
