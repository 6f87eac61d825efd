"""An open store, together with the state of the one caller that uses it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from noema_node.engine.access import Access, Principal
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import NOEMA
from noema_node.store.config import private_cortex, shares
from noema_node.store.fs.write_lock import WriteLock
from noema_node.store.store import Store

ANY_COMMAND = "command"
# Takes what is being done, how much of it is done, and the total.
Progress = Callable[[str, int, int], None]


def no_progress(what: str, done: int, total: int) -> None:
    """For a caller that shows none."""


class Engine(Store):
    """Code that needs no principal, progress or warnings takes a plain `Store`."""

    # How long a missing or emptied file may be a save in progress, in seconds.
    grace = 0.5

    def __init__(
        self,
        root: Path,
        lock: WriteLock | None = None,
        *,
        principal: Principal | None = None,
        progress: Progress = no_progress,
        max_wait: float | None = None,
    ) -> None:
        self.principal = principal or Principal.user(NOEMA)
        self.progress = progress
        # How long a read waits for a busy watcher, and until when it needs no new scan.
        self.max_wait, self.fresh_until = max_wait, 0.0
        self._warnings: dict[str, None] = {}
        self._secret_in: str | None = None
        self._outer: Engine | None = None
        self._private: Engine | None = None
        # For a private cortex, the one through which it was opened.
        self._owner: Engine | None = None
        self._require_reach(root)
        super().__init__(root, lock)

    def _require_reach(self, root: Path) -> None:
        if not self.principal.is_local and private_cortex.is_one(root):
            raise NoemaError("A private cortex stays on its machine, and is not served over HTTP.")

    @property
    def private(self) -> "Engine | None":
        """The private cortex, if there is one for this principal. This one's rules hold in it."""
        if not (self.principal.is_local and (root := private_cortex.existing(self.root))):
            return None
        with self._turn:
            if self._private is None:
                self._private = Engine(root, principal=self.principal, max_wait=self.max_wait)
                self._private._owner = self
            return self._private

    def beside(self, root: Path) -> "Engine":
        """Open a cortex that has the same write lock: a shared folder's, or the one around it."""
        return Engine(root, self._lock)

    @property
    def outer(self) -> "Engine | None":
        """For the cortex of a shared folder, the one that it lies in."""
        if self._outer is None and (root := shares.outer_of(self.root)):
            self._outer = self.beside(root)
        return self._outer

    def close(self) -> None:
        super().close()
        for other in filter(None, (self._outer, self._private)):
            other.close()

    @property
    def access(self) -> Access:
        """What the principal may do, under the settings as they were last read."""
        return Access.of(self.principal, (self._owner or self).settings)

    def access_to(self, other: "Engine", access: Access) -> Access:
        """What an access to this cortex allows in another that is also read."""
        self._require_reach(other.root)
        return access if other is self._private else access.within(other.access)

    def warn(self, message: str) -> None:
        if message:
            (self._owner or self)._warnings[message] = None

    def take_warnings(self) -> list[str]:
        said, self._warnings = self._warnings, {}
        return [*said]

    @contextmanager
    def allowing_secret(self, path: str | None) -> Iterator[None]:
        """Let what looks like a secret in from the file at a path, or from `ANY_COMMAND`."""
        with self._turn:
            before, self._secret_in = self._secret_in, path
            try:
                yield
            finally:
                self._secret_in = before

    def allows_secret(self, origin: str) -> bool:
        return self._secret_in == origin
