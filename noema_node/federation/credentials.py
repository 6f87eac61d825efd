"""How this node proves itself to a peer, and which certificate it expects there."""

import ssl
from pathlib import Path
from typing import NamedTuple

from ..cortex.core import Core
from ..model.errors import NoemaError
from ..store import keys
from ..store.manifest import Peer


class Credentials(NamedTuple):
    headers: dict[str, str]
    trusted: str
    tls: ssl.SSLContext | None


def credentials(core: Core, peer: Peer, last: Credentials | None) -> Credentials:
    """The shared key never goes over plain HTTP. An unchanged context is kept, with its sockets."""
    if not peer.endpoint.startswith("https:"):
        return Credentials({}, "", None)
    key = keys.shared(core.root, core.manifest.access)
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    file = core.root / Path(peer.ca).expanduser()
    trusted = file.read_text(encoding="ascii", errors="ignore") if peer.ca else ""
    if last and last.trusted == trusted:
        return last._replace(headers=headers)
    try:
        tls = ssl.create_default_context(cadata=trusted or None)
    except ssl.SSLError as error:
        raise NoemaError(f"{file} holds no certificate in PEM. Mend the peer's `ca`") from error
    # Python 3.13 would refuse most certificates that people sign themselves.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return Credentials(headers, trusted, tls)
