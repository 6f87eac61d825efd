"""How this node proves itself to a peer, and which certificate it expects there."""

import ssl
from pathlib import Path

from noema_node.model.errors import NoemaError
from noema_node.store.config import keys
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import members
from noema_node.store.store import Store
from noema_node.sync.http import certificates

SYSTEM = "system"


class Credentials:
    """For plain HTTP there are none, so the shared key never travels in the clear."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.headers: dict[str, str] = {}
        self.tls: ssl.SSLContext | None = None
        self.server_name: str | None = None
        self.distrust = "Set the peer's `ca`"
        # The fingerprint of the member that answered.
        self.met = ""
        self._expected: set[str] = set()

    def refresh(self, store: Store) -> None:
        """A context is made once, because the sockets that it opened are pooled under it."""
        peer = self.peer
        if not peer.endpoint.startswith("https:"):
            return
        if not peer.ca and (peer.fingerprint or store.settings.founder):
            with store.reading():
                team = (members.last_known(store.db, store.root)).values()
            self._expected = (
                {peer.fingerprint}
                if peer.fingerprint
                else {m.fingerprint for m in team if m.fingerprint}
            )
            if self.tls is None:
                certificates.load(tls := certificates.pinning(self._accept), store.root)
                self.tls, self.server_name = tls, certificates.SERVER_NAME
                self.distrust = "It is not the member that this node expects. Check the address"
        else:
            key = keys.shared(store.root, store.settings.access)
            self.headers = {"Authorization": f"Bearer {key}"} if key else {}
            self.tls = self.tls or _signed_by(store.root, peer.ca)

    def _accept(self, fingerprint: str) -> bool:
        # A connection that is made again must reach the member that was greeted.
        if fingerprint in self._expected:
            self.met, self._expected = fingerprint, {fingerprint}
        return fingerprint in self._expected


def _signed_by(root: Path, ca: str) -> ssl.SSLContext:
    file = None if ca in ("", SYSTEM) else root / Path(ca).expanduser()
    try:
        tls = ssl.create_default_context(cafile=file)
    except OSError as error:
        raise NoemaError(f"{file} is not a certificate in PEM. Fix the peer's `ca`") from error
    # Python 3.13 would refuse most certificates that people sign themselves.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return tls
