"""The scopes and keys of agents."""

from collections.abc import Sequence

from noema_node.api.base import CortexBase, manages
from noema_node.engine import agent_scopes
from noema_node.engine.access import Principal


class Agents(CortexBase):
    @manages
    def check_folders(self, folders: Sequence[str]) -> list[str]:
        """Folders for an agent, as paths from the top of the notes. It warns of a missing one."""
        return [*dict.fromkeys(agent_scopes.checked_folder(self._engine, f) for f in folders)]

    @manages
    def make_agent_key(
        self,
        name: str,
        *,
        folders: Sequence[str] = (),
        read_only: bool = False,
        max_sensitivity: str | None = None,
    ) -> str:
        """A key that opens `/mcp` to one agent, within these limits. It is not stored."""
        level = Principal.agent(max_sensitivity=max_sensitivity).max_sensitivity
        folders = [folders] if isinstance(folders, str) else folders
        return agent_scopes.make_key(self._engine, name, folders, read_only, level)

    @manages
    def remove_agent_key(self, name: str) -> None:
        agent_scopes.remove_key(self._engine, name)
