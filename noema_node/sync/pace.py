"""How much to send at once, so that a slow link shows progress and a fast one stays full."""

from dataclasses import dataclass

from noema_node.model import limits

_LEAST, _MOST = 16 * 1024, 4 * limits.MIB
_SECONDS = 4


@dataclass
class Pace:
    size: int = limits.MIB // 2
    _growth: float = 4

    def took(self, seconds: float) -> None:
        """Size the next transfer by how long a full one took."""
        factor = min(_SECONDS / max(seconds, 1), self._growth)
        self.size = max(_LEAST, min(int(self.size * factor), _MOST))

    def failed(self) -> None:
        """A link that dropped once will drop again, so the size grows only slowly from now on."""
        self.size, self._growth = max(_LEAST, self.size // 2), 1.1
