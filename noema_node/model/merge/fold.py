"""The fold: a trace's state as a pure function of its heads. It never writes an event."""

from collections.abc import Callable, Iterable

from noema_node.model.log.history import History
from noema_node.model.merge.rule1 import fold as rule1
from noema_node.model.merge.rule2 import fold as rule2
from noema_node.model.merge.state import State


def version_name(heads: Iterable[str]) -> str:
    """Name a state by its heads, so that the name alone is enough to fold it again."""
    return "+".join(sorted(hash[:12] for hash in heads))


def rule_of(history: History, heads: Iterable[str]) -> int:
    """The oldest that any head names, so that the node which wrote that head gets the same."""
    return min(history.version(hash).event.rule for hash in heads)


def fold(
    history: History,
    heads: Iterable[str],
    first: str = "",
    save: Callable[[str], None] | None = None,
) -> State:
    """Where heads clash, `first` is shown, or else the newest. `save` is given a checkpoint."""
    top = frozenset(heads)
    if len(top) == 1:
        (only,) = top
        return State(history.doc(only), (only,))
    if rule_of(history, top) == 1:
        return rule1.fold(history, top, first)
    return rule2.fold(history, top, first, save)
