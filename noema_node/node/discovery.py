"""Find members on the local network by mDNS.

An announcement is only a hint. Its name means something to members alone and is new at each start,
and a node that dials its address still accepts just that member's certificate.
"""

import asyncio
import ipaddress
import logging
import re
import secrets
from collections.abc import Callable, Mapping, Sequence

from zeroconf import IPVersion, ServiceStateChange, Zeroconf
from zeroconf.asyncio import AsyncServiceBrowser, AsyncServiceInfo, AsyncZeroconf

from noema_node.model import names

SERVICE = "_noema._tcp.local."
_NAME = re.compile(r"([0-9a-f]{12})[0-9a-f]{20}")
_WAITING = 64
_ADDRESSES = 4

# It warns with a traceback of each packet that cannot be sent, as whenever an address changes.
logging.getLogger("zeroconf").setLevel(logging.ERROR)


def name_for(founder: str, fingerprint: str, nonce: str) -> str:
    """Anyone who connects sees a certificate, but only members know their founder's id."""
    return nonce + names.sha256(f"noema-node/mdns/1\n{founder} {fingerprint} {nonce}".encode())[:20]


def member_named(name: str, founder: str, fingerprints: Mapping[str, str]) -> str | None:
    if found := _NAME.fullmatch(name.removesuffix("." + SERVICE)):
        for member, fingerprint in fingerprints.items():
            if name_for(founder, fingerprint, found[1]) == found[0]:
                return member
    return None


async def run(
    interfaces: Sequence[str],
    founder: str,
    own: tuple[str, int] | None,
    fingerprints: Mapping[str, str],
    on_hint: Callable[[str, list[str]], None],
) -> None:
    """Announce `own`, a fingerprint and a port, and report the others' announcements."""
    heard = asyncio.Queue[tuple[str, str]](_WAITING)

    def on_change(
        zeroconf: Zeroconf, service_type: str, name: str, state_change: ServiceStateChange
    ) -> None:
        member = member_named(name, founder, fingerprints)
        if member and state_change is not ServiceStateChange.Removed and not heard.full():
            heard.put_nowait((member, name))

    mdns = AsyncZeroconf([*interfaces], ip_version=IPVersion.V4Only)
    async with mdns, AsyncServiceBrowser(mdns.zeroconf, SERVICE, handlers=[on_change]):
        if own:
            name = name_for(founder, own[0], secrets.token_hex(6))
            info = AsyncServiceInfo(
                SERVICE,
                f"{name}.{SERVICE}",
                own[1],
                server=f"{name}.local.",
                parsed_addresses=[*interfaces],
            )
            await mdns.async_register_service(info, cooperating_responders=True)
        while True:
            member, name = await heard.get()
            info = AsyncServiceInfo(SERVICE, name)
            if await info.async_request(mdns.zeroconf, 1000) and info.port:
                hosts = filter(_is_nearby, info.parsed_addresses(IPVersion.V4Only)[:_ADDRESSES])
                on_hint(member, [f"https://{host}:{info.port}" for host in hosts])


def _is_nearby(host: str) -> bool:
    """So that an announcement cannot aim this node at itself, or at a cloud's metadata service."""
    ip = ipaddress.ip_address(host)
    return not (ip.is_loopback or ip.is_unspecified or ip.is_multicast or ip.is_link_local)
