"""Who a call is made for, and what that principal may read and change.

Every rule of access is here. Other modules ask an `Access`, and compare no levels themselves.
What holds for everyone, such as locks and the check for secrets, is in `write_policy`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple, Self

from noema_node.model import names
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.log.event import EDITOR, NOEMA
from noema_node.model.text import frontmatter, trace
from noema_node.model.text.frontmatter import Value
from noema_node.model.text.trace import SENSITIVITIES, Doc
from noema_node.store.config.cortex_md import AgentKey, Settings
from noema_node.store.db.database import Database
from noema_node.store.index.filters import Filter
from noema_node.store.index.hidden import Hidden
from noema_node.store.index.trace_rows import TraceRow

_EVERYTHING = SENSITIVITIES[-1]
_UNNAMED = "agent"
_OWN_ACTORS = (EDITOR, NOEMA, "cli", "tui", "web", "python", "")


def _checked(level: str | None) -> str | None:
    if level and level not in SENSITIVITIES:
        raise NoemaError(f"{level!r} is no level. Use one of: {', '.join(SENSITIVITIES)}.")
    return level or None


def _lower(one: str, other: str) -> str:
    return min(one, other, key=SENSITIVITIES.index)


def _is_in(path: str, folders: Sequence[str] | None) -> bool:
    return folders is None or path.startswith(tuple(folders))


@dataclass(frozen=True, kw_only=True)
class Principal:
    """Who is acting. Make one with `Principal.user` or `Principal.agent`.

    `folders` have a closing slash, and None means all. `client` is what a program calls itself.
    Anyone can claim that, so it names an author but opens no trace.
    """

    name: str
    is_agent: bool
    max_sensitivity: str | None = None
    read_only: bool = False
    over_http: bool = False
    folders: tuple[str, ...] | None = None
    client: str = ""

    @classmethod
    def user(cls, name: str = "python") -> Self:
        """The person who owns the cortex, and may do everything. `name` is the front end."""
        return cls(name=name, is_agent=False)

    @classmethod
    def agent(
        cls,
        name: str = _UNNAMED,
        *,
        max_sensitivity: str | None = None,
        read_only: bool = False,
        over_http: bool = False,
        folders: Sequence[str] = (),
    ) -> Self:
        """An agent reads up to `max_sensitivity`, by default the one in `cortex.md`.

        With `folders`, which are relative to the notes, it reads and writes only in those.
        """
        folders = [folders] if isinstance(folders, str) else folders
        level = _checked(max_sensitivity)
        return cls(
            name=name,
            is_agent=True,
            max_sensitivity=level,
            read_only=read_only,
            over_http=over_http,
            folders=tuple(map(names.as_folder, folders)) or None,
        )

    @property
    def author(self) -> str:
        return (self.name == _UNNAMED and self.client) or self.name

    @property
    def is_local(self) -> bool:
        """Only such a principal reaches the private cortex."""
        return not self.over_http

    @property
    def actor(self) -> str:
        """What the log says of its changes. An agent cannot take the name of a person's tool."""
        is_taken = self.is_agent and self.author.strip().lower() in _OWN_ACTORS
        return names.printable(f"agent {self.author}" if is_taken else self.author)

    def holding(self, key: AgentKey) -> Self:
        """Whoever shows a key to a server for this principal. The limits of both hold."""
        levels = filter(None, (self.max_sensitivity, key.max_sensitivity))
        ours, theirs = self.folders, key.folders or None
        shared = (
            f for f in (*(theirs or ()), *(ours or ())) if _is_in(f, ours) and _is_in(f, theirs)
        )
        return replace(
            self,
            name=key.name,
            max_sensitivity=min(levels, key=SENSITIVITIES.index, default=None),
            read_only=self.read_only or key.read_only,
            folders=None if ours is theirs is None else tuple(dict.fromkeys(shared)),
        )


class Right(Enum):
    """What an operation needs. To manage is all that goes beyond reading and editing traces."""

    READ = "read"
    WRITE = "write"
    MANAGE = "manage"


class Access(NamedTuple):
    """A principal's rights in one cortex. `ceiling` is the most sensitive level that it reads.

    `reader` is the name to look for in a trace that names its agents. With None, all are open.
    """

    principal: Principal
    settings: Settings
    ceiling: str
    folders: tuple[str, ...] | None = None
    reader: str | None = None

    @classmethod
    def of(cls, principal: Principal, settings: Settings) -> "Access":
        if not principal.is_agent:
            return cls(principal, settings, principal.max_sensitivity or _EVERYTHING)
        ceiling = principal.max_sensitivity or settings.access.max_sensitivity
        return cls(principal, settings, ceiling, principal.folders, principal.name.lower())

    def for_model(self, max_sensitivity: str | None = None) -> "Access":
        """For text that goes to a model or a worker, even when the user asks for it.

        The user may choose any ceiling for that, and the highest opens traces that name their
        agents too. An agent can only lower its own.
        """
        default = self.ceiling if self.principal.is_agent else self.settings.access.max_sensitivity
        ceiling = _lower(self.ceiling, _checked(max_sensitivity) or default)
        is_kept = self.principal.is_agent or max_sensitivity == _EVERYTHING
        return self._replace(ceiling=ceiling, reader=self.reader if is_kept else "")

    def within(self, other: "Access") -> "Access":
        """In a second cortex that is also read. That one's own ceiling for agents holds too.

        Folders are those of the principal's own cortex.
        """
        theirs = _lower(other.ceiling, other.settings.access.max_sensitivity)
        ceiling = _lower(self.ceiling, theirs)
        return self._replace(settings=other.settings, ceiling=ceiling, folders=None)

    def has(self, right: Right) -> bool:
        principal = self.principal
        published = principal.over_http and self.settings.mode == "publish"
        may_write = not (principal.read_only or published or self.folders == ())
        is_owner = may_write and not principal.is_agent and self.reads_everything
        return {Right.READ: True, Right.WRITE: may_write, Right.MANAGE: is_owner}[right]

    def require(self, right: Right, what: str) -> None:
        if not self.has(right):
            who = "may only read" if right is Right.WRITE else "does not own this cortex"
            raise NoemaError(f"{what} is refused: {self.principal.author} {who}. Ask the user.")

    @property
    def reads_everything(self) -> bool:
        return self.ceiling == _EVERYTHING and self.folders is None

    @property
    def reads_new_traces(self) -> bool:
        """Those that name no sensitivity, as a handoff does not."""
        return trace.within("internal", self.ceiling)

    @property
    def _hidden_statuses(self) -> tuple[str, ...]:
        return ("quarantined",) if self.principal.is_agent else ()

    def _allows(
        self, sensitivity: str, status: str, folder: str, readers: frozenset[str] | None
    ) -> bool:
        return (
            trace.within(sensitivity, self.ceiling)
            and status not in self._hidden_statuses
            and _is_in(folder, self.folders)
            and (readers is None or self.reader is None or self.reader in readers)
        )

    def may_read(self, row: TraceRow) -> bool:
        """A trace that may not be read is treated as one that does not exist."""
        return self._allows(row.sensitivity, row.status, row.folder, row.readers)

    def may_read_version(self, doc: Doc | None, current: TraceRow | None) -> bool:
        """An old version is as restricted as its text and place say, or as its trace is now."""
        parts = frontmatter.split(doc.text if doc else "")
        path = doc.path if doc else current.folder if current else ""
        allowed = self._allows(
            trace.sensitivity(parts), trace.status(parts), path, trace.readers(parts)
        )
        return allowed and (current is None or self.may_read(current))

    def require_version(self, current: TraceRow, doc: Doc) -> None:
        """Refuse to show or build on an old version of a readable trace."""
        if not self.may_read_version(doc, current):
            raise NotFoundError(f"That version of {current.id} is too sensitive to be shown.")

    def readable(self, only: Filter) -> Filter:
        """`may_read`, as a condition of a query."""
        if self._hidden_statuses:
            asked = ("", *trace.STATUSES) if only.statuses is None else only.statuses
            only = replace(only, statuses=[s for s in asked if s not in self._hidden_statuses])
        only = replace(only, folders=self.folders, reader=self.reader)
        if self.ceiling == _EVERYTHING:
            return only
        return replace(only, sensitivities=SENSITIVITIES[: SENSITIVITIES.index(self.ceiling) + 1])

    @property
    def known(self) -> "Access":
        """The traces that may affect an answer, as by a score, a count or a cut-off.

        For an agent, those that it reads. The user knows of all, even when a pack withholds some.
        """
        return self if self.principal.is_agent else self._replace(ceiling=_EVERYTHING, reader=None)

    def hidden(self, db: Database) -> Hidden:
        """The traces that are not `known`, for queries of the word index and of vectors."""
        known = self.known
        above = SENSITIVITIES[SENSITIVITIES.index(known.ceiling) + 1 :]
        return Hidden(db, above, self._hidden_statuses, known.folders, known.reader)

    @property
    def folder_for_new_traces(self) -> str:
        """With its closing slash. In a vault, agents' notes stay apart from the user's own."""
        own = self.settings.access.agent_folder if self.principal.is_agent else ""
        return own if not self.folders or _is_in(own, self.folders) else self.folders[0] + own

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
        if self.principal.is_agent and trace.opens(*map(frontmatter.split, (old, new))):
            self.require(Right.MANAGE, "Lowering a trace's sensitivity, or adding to its agents,")

    def attributed(self, fields: Mapping[str, Value | None]) -> dict[str, Value | None]:
        """The fields of a new trace. An agent cannot pass its own off as a person's."""
        if not self.principal.is_agent:
            return {**fields}
        status = "pending" if self.is_reviewed else fields.get("status")
        return {**fields, "author": self.principal.author, "source": "agent", "status": status}


def restrictions(row: TraceRow) -> dict[str, Value | None]:
    """The frontmatter that keeps text from a trace as closed in a new one."""
    readers = None if row.readers is None else sorted(row.readers) or ["none"]
    return {
        "sensitivity": "" if row.sensitivity == "internal" else row.sensitivity,
        "agents": readers,
    }
