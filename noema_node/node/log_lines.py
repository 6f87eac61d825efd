"""What a running node says of held files, divergences, stale saves and long transfers."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Mapping

from noema_node.model import attachment
from noema_node.store.db.tracked_files import Hold

log = logging.getLogger("noema")
_PATHS_NAMED = 3
_TRANSFER_SECONDS = 5


class LogLines:
    def __init__(self) -> None:
        self._held: Mapping[str, Hold] = {}
        self._diverged: Collection[str] = ()
        self._saves: Collection[tuple[str, str]] | None = None
        self._left, self._said_at = 0, 0.0

    def tell_held(self, held: Mapping[str, Hold]) -> None:
        """Each once. A file that is merely being copied in is not worth a line."""
        paths = defaultdict(list)
        for path, hold in held.items():
            if hold.kind != "changing" and self._held.get(path) != hold:
                paths[hold.reason].append(path)
        for reason, group in paths.items():
            more = f" and {len(group) - _PATHS_NAMED:,} more" * (len(group) > _PATHS_NAMED)
            log.warning("%s%s is held: %s", ", ".join(group[:_PATHS_NAMED]), more, reason)
        self._held = held

    def tell_divergences(self, paths: Mapping[str, str]) -> None:
        """`paths` has the file of each diverged trace, by its id."""
        new = [trace_id for trace_id in paths if trace_id not in self._diverged]
        for trace_id in new[:_PATHS_NAMED]:
            log.warning(
                "%s has a divergence: some edits clash. See `noema get divergence--%s`",
                paths[trace_id],
                trace_id,
            )
        if more := len(new[_PATHS_NAMED:]):
            log.warning("%s more have one. `noema status` lists them", f"{more:,}")
        self._diverged = paths

    def tell_saves(self, notices: Collection[tuple[str, str]]) -> None:
        """Not those from before this node started."""
        for path, reason in notices if self._saves is not None else ():
            if (path, reason) not in (self._saves or ()):
                log.warning("%s: %s", path, reason)
        self._saves = notices

    def tell_transfer(self, files: int, left: int) -> None:
        """Only while bytes are arriving, and not for a transfer that is over within seconds."""
        now = time.monotonic()
        if left >= self._left or not left:
            self._said_at = now if not (left and self._left) else self._said_at
        elif now - self._said_at >= _TRANSFER_SECONDS:
            log.info(
                "receiving attachments: %s left, %s", f"{files:,}", attachment.readable_size(left)
            )
            self._said_at = now
        self._left = left
