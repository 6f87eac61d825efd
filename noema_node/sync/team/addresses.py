"""This machine's addresses: which an invitation names, where a node listens, and what it tells."""

import ipaddress
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from urllib.parse import urlsplit

from noema_node.model import names
from noema_node.model.errors import NoemaError
from noema_node.store.config import settings_schema
from noema_node.store.config.cortex_md import DEFAULT_PORT, Settings

EVERYWHERE = "0.0.0.0"


def _own_address() -> str:
    """The address that packets would leave from. None is sent."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(("192.0.2.1", 9))
        except OSError as error:
            # A network with no router, such as a cable between two machines, has no way out.
            for address in interfaces():
                return address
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
    return {"address": address, "listen": listen or (host if literal else EVERYWHERE)}


def is_loopback(url: str) -> bool:
    return names.is_loopback(urlsplit(url).hostname)


def is_on_loopback(settings: Settings) -> bool:
    """Whether this member met its team on this machine. It then stays off the network."""
    met_at = [settings.address, *(peer.endpoint for peer in settings.peers if peer.fingerprint)]
    return any(met_at) and all(map(is_loopback, filter(None, met_at)))


def interfaces() -> dict[str, ipaddress.IPv4Network]:
    """This machine's IPv4 addresses but for loopback, each with its network."""
    import ifaddr

    found = (ip for adapter in ifaddr.get_adapters() for ip in adapter.ips if ip.is_IPv4)
    return {
        str(ip.ip): ipaddress.IPv4Network((ip.ip, ip.network_prefix), strict=False)
        for ip in sorted(found, key=lambda ip: str(ip.ip))
        if not names.is_loopback(str(ip.ip))
    }


def host_to_listen_on(settings: Settings) -> str:
    """Where `cortex.md` names an address that DHCP has since replaced, the new one."""
    on_network = settings.mesh and settings.founder and not is_on_loopback(settings)
    if not settings.listen:
        return EVERYWHERE if on_network and settings.role == "writer" else "127.0.0.1"
    host = settings.listen[0]
    if on_network and host != EVERYWHERE and host not in (own := interfaces()):
        with suppress(ValueError):
            return next((ip for ip, net in own.items() if ipaddress.ip_address(host) in net), host)
    return host


def to_publish(settings: Settings, host: str, port: int) -> list[str]:
    """The addresses at which members may reach a node that listens at a host and port."""
    if settings.mesh is False or not (settings.mesh or settings.address):
        return []
    urls = [settings.address] if settings.listen and settings.listen[1] == port else []
    if host in (EVERYWHERE, "::"):
        hosts = [*interfaces()] if settings.mesh and not is_on_loopback(settings) else []
    else:
        hosts = [f"[{host}]" if ":" in host else host]
    return [*dict.fromkeys([*urls, *(f"https://{host}:{port}" for host in hosts)])]


def free_port(first: int, taken: Collection[int] = ()) -> int:
    """The usual port, or the next that is free, so that a second cortex starts as easily."""
    for port in range(first, min(first + 20, 65536)):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            if port not in taken:
                return port
    return 0
