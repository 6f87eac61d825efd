"""What all parts of `Cortex` share: the open engine, and the check of the principal's rights."""

import copy
import functools
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Self, TypeVar, cast

from noema_node.engine import holders, reads
from noema_node.engine.access import Principal, Right
from noema_node.engine.engine import ANY_COMMAND, Engine, Progress, no_progress
from noema_node.engine.files import rescan
from noema_node.engine.results import FullTrace
from noema_node.model import names
from noema_node.store.config import registry, shares, vault
from noema_node.store.db.failures import translating_errors
from noema_node.store.index import trace_rows

Strings = Sequence[str] | str


def as_value(value: Strings | None) -> str | list[str] | None:
    return value if value is None or isinstance(value, str) else [*value]


class CortexBase:
    def __init__(
        self,
        cortex: str | os.PathLike[str] | None = None,
        *,
        principal: Principal | None = None,
        progress: Progress = no_progress,
        max_wait: float | None = None,
    ) -> None:
        """Open a cortex by path or name. The default is the one that the CLI would use.

        Every call is made for `principal`, by default the user. `progress` hears of long work.
        With `max_wait`, a read waits at most so many seconds for a node that is still indexing,
        and then answers with a warning. Without it, the read helps to finish that work.
        """
        with translating_errors():
            self._engine = Engine(
                registry.find(cortex),
                principal=principal or Principal.user(),
                progress=progress,
                max_wait=max_wait,
            )

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        return self._engine.root

    @property
    def folder(self) -> Path:
        """Where the active notes are: an adopted folder, or else `traces` under `path`."""
        return vault.folder_of(self._engine.root)

    @property
    def id(self) -> str:
        return self._engine.settings.id

    @property
    def name(self) -> str:
        return self._engine.settings.name

    @property
    def principal(self) -> Principal:
        return self._engine.principal

    @property
    def may_write(self) -> bool:
        """Whether the principal may change traces."""
        self._engine.refresh()
        return self._engine.access.has(Right.WRITE)

    def warnings(self) -> list[str]:
        """What calls have warned of since the last time, such as that a model was down."""
        return self._engine.take_warnings()

    def notes(self) -> list[str]:
        """The same as `warnings`."""
        return self.warnings()

    def _current(self) -> Engine:
        """The engine, once its index has what is on the disk."""
        rescan.before_read(self._engine)
        return self._engine

    def _with_others(self, also: Sequence["CortexBase"]) -> list[Engine]:
        """What a read covers: this cortex, those that the caller names, and the private one."""
        private = self._engine.private
        named = (other._engine for other in also if not private or other.path != private.root)
        return [self._engine, *named, *filter(None, [private])]

    def _all_current(self, also: Sequence["CortexBase"]) -> list[Engine]:
        for engine in (engines := self._with_others(also)):
            rescan.before_read(engine)
        return engines

    def _on(self, engine: Engine) -> Self:
        view = copy.copy(self)
        view._engine = engine
        return view

    def _holding(self, ref: str) -> Self:
        """This cortex, or its private one if the trace lives there."""
        return self._on(holders.of(self._engine, ref)[0])

    def _shares(self) -> Generator[tuple[str, Self], None, None]:
        """Each shared folder with its own cortex, which only the owner may open."""
        self._engine.refresh()
        folders = (
            self._engine.settings.files.shared if self._engine.access.has(Right.MANAGE) else ()
        )
        for folder, root in shares.existing(self.path, folders).items():
            with type(self)(root, principal=self.principal) as inner:
                yield folder, inner

    @contextmanager
    def _where_diverged(self, ref: str) -> Iterator[Self]:
        """This cortex, its private one, or the shared folder's in which a guest's edit clashes."""
        trace_id = ref.removeprefix(names.DIVERGENCE)
        own = self if self._has_diverged(trace_id) else self._holding(trace_id)
        with closing(self._shares()) as found:
            inners = (
                i
                for _, i in found
                if i._has_diverged(trace_id) and not self._has_diverged(trace_id)
            )
            yield next(inners, own)

    def _has_diverged(self, trace_id: str) -> bool:
        with self._engine.reading():
            row = trace_rows.row(self._engine.db, trace_id) if names.is_id(trace_id) else None
        return bool(row and row.diverged)

    def _written(self, trace_id: str) -> FullTrace:
        return reads.written(self._engine, trace_id)

    def _allowing(self, secret: bool) -> AbstractContextManager[None]:
        if secret:
            self._engine.access.require(Right.MANAGE, "Saving a secret")
        return self._engine.allowing_secret(ANY_COMMAND if secret else None)


Method = TypeVar("Method", bound=Callable[..., object])


def _needing(right: Right) -> Callable[[Method], Method]:
    """Each operation of `Cortex` says which right it needs. A test fails for one that does not."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def checked(self: CortexBase, /, *args: object, **kwargs: object) -> object:
            with translating_errors():
                # What an agent may do depends on `cortex.md`, which may just have changed.
                if self.principal.is_agent:
                    self._engine.refresh()
                self._engine.access.require(right, f"`{method.__name__}`")
                return method(self, *args, **kwargs)

        vars(checked)["right"] = right
        return cast(Method, checked)

    return decorate


def where_it_lives(method: Method) -> Method:
    """For an operation on one trace, which may be in the private cortex."""

    @functools.wraps(method)
    def routed(self: CortexBase, /, id: str, *args: object, **kwargs: object) -> object:
        return method(self._holding(id), id, *args, **kwargs)

    return cast(Method, routed)


reads_traces = _needing(Right.READ)
writes_traces = _needing(Right.WRITE)
manages = _needing(Right.MANAGE)
