"""Who a call is made for, and what that principal may read and change.

Every rule of access is here. Other modules ask an `Access`, and compare no levels themselves.
What holds for everyone, such as locks and the check for secrets, is in `write_policy`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple, Self

from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter import Value
from noema_node.model.text.trace import SENSITIVITIES
from noema_node.store.config.cortex_md import Settings
from noema_node.store.db.database import Database
from noema_node.store.index.filters import Filter
from noema_node.store.index.hidden import Hidden
from noema_node.store.index.trace_rows import TraceRow

_EVERYTHING = SENSITIVITIES[-1]


def _checked(level: str | None) -> str | None:
    if level and level not in SENSITIVITIES:
        raise NoemaError(f"{level!r} is no level. Use one of: {', '.join(SENSITIVITIES)}.")
    return level or None


def _lower(one: str, other: str) -> str:
    return min(one, other, key=SENSITIVITIES.index)


@dataclass(frozen=True, kw_only=True)
class Principal:
    """Who is acting. Make one with `Principal.user` or `Principal.agent`."""

    name: str
    is_agent: bool
    max_sensitivity: str | None = None
    read_only: bool = False
    over_http: bool = False

    @classmethod
    def user(cls, name: str = "python") -> Self:
        """The person who owns the cortex, and may do everything. `name` is the front end."""
        return cls(name=name, is_agent=False)

    @classmethod
    def agent(
        cls,
        name: str = "agent",
        *,
        max_sensitivity: str | None = None,
        read_only: bool = False,
        over_http: bool = False,
    ) -> Self:
        """An agent reads up to `max_sensitivity`, by default the one in `cortex.md`."""
        level = _checked(max_sensitivity)
        return cls(
            name=name,
            is_agent=True,
            max_sensitivity=level,
            read_only=read_only,
            over_http=over_http,
        )


class Right(Enum):
    """What an operation needs. To manage is all that goes beyond reading and editing traces."""

    READ = "read"
    WRITE = "write"
    MANAGE = "manage"


class Access(NamedTuple):
    """A principal's rights in one cortex. `ceiling` is the most sensitive level that it reads."""

    principal: Principal
    settings: Settings
    ceiling: str

    @classmethod
    def of(cls, principal: Principal, settings: Settings) -> "Access":
        default = settings.access.max_sensitivity if principal.is_agent else _EVERYTHING
        return cls(principal, settings, principal.max_sensitivity or default)

    def for_model(self, max_sensitivity: str | None = None) -> "Access":
        """For text that goes to a model or a worker, even when the user asks for it.

        The user may choose any ceiling for that. An agent can only lower its own.
        """
        default = self.ceiling if self.principal.is_agent else self.settings.access.max_sensitivity
        return self._replace(ceiling=_lower(self.ceiling, _checked(max_sensitivity) or default))

    def within(self, other: "Access") -> "Access":
        """In a second cortex that is also read. That one's own ceiling for agents holds too."""
        theirs = _lower(other.ceiling, other.settings.access.max_sensitivity)
        return Access(self.principal, other.settings, _lower(self.ceiling, theirs))

    def has(self, right: Right) -> bool:
        principal = self.principal
        published = principal.over_http and self.settings.mode == "publish"
        may_write = not (principal.read_only or published)
        is_owner = may_write and not principal.is_agent and self.reads_everything
        return {Right.READ: True, Right.WRITE: may_write, Right.MANAGE: is_owner}[right]

    def require(self, right: Right, what: str) -> None:
        if not self.has(right):
            who = "may only read" if right is Right.WRITE else "does not own this cortex"
            raise NoemaError(f"{what} is refused: {self.principal.name} {who}. Ask the user.")

    @property
    def reads_everything(self) -> bool:
        return self.ceiling == _EVERYTHING

    @property
    def _hidden_statuses(self) -> tuple[str, ...]:
        return ("quarantined",) if self.principal.is_agent else ()

    def _allows(self, sensitivity: str, status: str) -> bool:
        return trace.within(sensitivity, self.ceiling) and status not in self._hidden_statuses

    def may_read(self, row: TraceRow) -> bool:
        """A trace that may not be read is treated as one that does not exist."""
        return self._allows(row.sensitivity, row.status)

    def may_read_version(self, text: str, current: TraceRow | None) -> bool:
        """An old version is as restricted as it says, or as its trace is now."""
        parts = frontmatter.split(text)
        allowed = self._allows(trace.sensitivity(parts), trace.status(parts))
        return allowed and (current is None or self.may_read(current))

    def require_version(self, current: TraceRow, text: str) -> None:
        """Refuse to show or build on an old version of a readable trace."""
        if not self.may_read_version(text, current):
            raise NotFoundError(f"That version of {current.id} is too sensitive to be shown.")

    def readable(self, only: Filter) -> Filter:
        """`may_read`, as a condition of a query."""
        if self._hidden_statuses:
            asked = ("", *trace.STATUSES) if only.statuses is None else only.statuses
            only = replace(only, statuses=[s for s in asked if s not in self._hidden_statuses])
        if self.reads_everything:
            return only
        return replace(only, sensitivities=SENSITIVITIES[: SENSITIVITIES.index(self.ceiling) + 1])

    @property
    def known(self) -> "Access":
        """The traces that may affect an answer, as by a score, a count or a cut-off.

        For an agent, those that it reads. The user knows of all, even when a pack withholds some.
        """
        return self if self.principal.is_agent else self._replace(ceiling=_EVERYTHING)

    def hidden(self, db: Database) -> Hidden:
        """The traces that are not `known`, for queries of the word index and of vectors."""
        above = SENSITIVITIES[SENSITIVITIES.index(self.known.ceiling) + 1 :]
        return Hidden(db, above, self._hidden_statuses)

    def listable(self, only: Filter) -> Filter:
        """An agent's lists and searches also leave out what the user has not accepted."""
        if self.principal.is_agent:
            only = replace(only, statuses=[s for s in only.statuses or [""] if not s])
        return self.readable(only)

    @property
    def is_reviewed(self) -> bool:
        return self.principal.is_agent and self.settings.review_agents

    def needs_review(self, row: TraceRow) -> bool:
        """Whether a change to this trace has to wait for the user."""
        return self.is_reviewed and row.status != "pending"

    def require_change(self, row: TraceRow) -> None:
        if self.needs_review(row):
            raise NoemaError("This cortex has agents' changes reviewed. Ask the user to do this.")

    def require_edit(self, old: str, new: str) -> None:
        """Only the user may open a trace to more readers."""
        if self.principal.is_agent:
            before, after = (trace.sensitivity(frontmatter.split(text)) for text in (old, new))
            if not trace.within(before, after):
                self.require(Right.MANAGE, "Lowering a trace's sensitivity")

    def attributed(self, fields: Mapping[str, Value | None]) -> dict[str, Value | None]:
        """The fields of a new trace. An agent cannot pass its own off as a person's."""
        if not self.principal.is_agent:
            return {**fields}
        status = "pending" if self.is_reviewed else fields.get("status")
        return {**fields, "author": self.principal.name, "source": "agent", "status": status}
