"""Choose the address that an invitation names, and where the node then listens."""

import socket
from collections.abc import Callable
from urllib.parse import urlsplit

from noema_node.model.errors import NoemaError
from noema_node.store.config import settings_schema
from noema_node.store.config.cortex_md import DEFAULT_PORT, Settings


def _own_address() -> str:
    """The address that packets would leave from. None is sent."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(("192.0.2.1", 9))
        except OSError as error:
            raise NoemaError(
                "This machine is on no network. Give its address with --host."
            ) from error
        return str(probe.getsockname()[0])


def choose(
    settings: Settings,
    host: str | None,
    port: int | None,
    listen: str | None,
    confirm_host: Callable[[str], str],
) -> dict[str, str]:
    """The `address` and `listen` settings. What is not given stays as it was, or is proposed."""
    before = urlsplit(settings.address)
    if not host and before.hostname and settings.listen:
        host, listen = before.hostname, listen or settings.listen[0]
    host = (host or confirm_host(_own_address())).strip("[]")
    bracketed = f"[{host}]" if ":" in host else host
    address = settings_schema.check_endpoint(
        f"https://{bracketed}:{port or before.port or DEFAULT_PORT}"
    )
    # A name may resolve to something else on this machine, so every address serves it.
    literal = host == "localhost" or ":" in host or host.replace(".", "").isdigit()
    return {"address": address, "listen": listen or (host if literal else "0.0.0.0")}
