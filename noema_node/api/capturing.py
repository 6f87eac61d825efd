"""Saving what an agent's session learned."""

import os
from pathlib import Path

from noema_node.api.base import CortexBase, writes_traces
from noema_node.store.config import private_cortex


class Capturing(CortexBase):
    @property
    def private_path(self) -> Path | None:
        """The cortex that has what was captured and not shared, once there is one."""
        return private_cortex.existing(self.path) if self.principal.is_local else None

    @property
    def may_capture(self) -> bool:
        """Whether the principal may write a handoff, and could read it again."""
        return self.may_write and self._engine.access.reads_new_traces

    @writes_traces
    def capture(
        self,
        session: str,
        *,
        event: str,
        folder: str | os.PathLike[str],
        transcript: str | os.PathLike[str] | None = None,
        prompt: str = "",
        answer: str = "",
        summary: str = "",
        share: bool = False,
    ) -> str | None:
        """Bring a session's handoff up to date, and propose the user's standing instructions.

        Returns the handoff's id, if it has one. What a team or a guest would get goes to
        `private_path` instead, unless `share` is set.
        """
        from noema_node.curation import capture

        place, source = Path(os.path.abspath(folder)), Path(transcript) if transcript else None
        return capture.run(
            self._engine, session, event, place, source, prompt, answer, summary, share
        )

    @writes_traces
    def capture_audience(self, share: bool = False) -> str:
        """Sentences that say what `capture` saves for this principal, and who gets it."""
        from noema_node.curation import capture_audience

        self._engine.refresh()
        return capture_audience.describe(self._engine, share)
