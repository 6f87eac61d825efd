"""A newcomer's side of the team. Nothing is written until it has been admitted."""

import secrets
import tempfile
from contextlib import closing
from pathlib import Path

from ..cortex import peers, setup
from ..cortex.core import Core
from ..model import sealing, vouching
from ..model.errors import NoemaError
from ..model.event import Signer, new_ulid
from ..store import keys, manifest, registry, sections, streams
from ..store.disk import write_whole
from ..store.manifest import Peer
from . import certificates
from .credentials import Credentials
from .http import HttpPeer
from .membership import Token
from .protocol import Message, text_in


async def join(token: Token, root: Path, name: str) -> Peer:
    """Make a folder a member, or the cortex that it is. Returns the peer to sync with."""
    seed, cortex_id, founder = secrets.token_bytes(32), new_ulid(), ""
    signer, pem = Signer(seed), certificates.make()
    if exists := registry.is_cortex(root):
        with closing(Core(root)) as core, core.reading():
            signer, cortex_id, founder = core.signer, core.manifest.id, core.manifest.founder
            if token.role == "reader" and any(
                s.startswith(cortex_id) for s in streams.keys(core.db)
            ):
                raise NoemaError(
                    "A reader's own history has no effect, so this cortex would lose its traces. "
                    "Join into a new folder with --path."
                )
        pem = _kept_certificate(root) or pem
    check_writable(root)
    request = request_for(token, cortex_id, setup.check_name(name), signer, pem)
    request |= {"founder": founder, "endorsements": keys.endorsements(root) if exists else []}
    answer = await _ask(token, request)
    if not exists:
        setup.create(root, name, cortex_id, seed)
    write_whole(root / certificates.FILE, pem, 0o600)
    return record(root, token, name, answer)


def request_for(token: Token, cortex_id: str, name: str, signer: Signer, pem: bytes) -> Message:
    certificate = certificates.public(pem)
    return {
        "secret": token.secret,
        "id": cortex_id,
        "name": name,
        "key": signer.key,
        "certificate": certificate,
        "box": sealing.public_box_key(pem),
        "consent": signer.sign(vouching.consent(token.inviter, cortex_id, token.role, certificate)),
    }


def _kept_certificate(root: Path) -> bytes:
    file = root / certificates.FILE
    return file.read_bytes() if file.exists() else b""


def check_writable(root: Path) -> None:
    """Before the token is spent."""
    tempfile.TemporaryFile(dir=next(p for p in (root, *root.parents) if p.exists())).close()


async def _ask(token: Token, request: Message) -> Message:
    credentials = Credentials(Peer("", sections.check_endpoint(token.address)))
    credentials.tls = certificates.pinning(lambda found: found == token.fingerprint)
    credentials.server_name = certificates.SERVER_NAME
    credentials.distrust = "Another machine answers there, so the secret was not sent"
    if not token.address.startswith("https://"):
        raise NoemaError("That token names no https address. Ask for a new one.")
    async with HttpPeer(None, credentials) as inviter:
        try:
            return await inviter.join(request)
        except NoemaError as error:
            raise NoemaError(f"Not joined: {error}") from error


def record(root: Path, token: Token, name: str, answer: Message) -> Peer:
    inviter = text_in(answer, "name")
    with closing(Core(root)) as core:
        with core.locked(), manifest.editing(root) as settings:
            settings[manifest.spelling(settings, "name")] = name
        was_reader = core.manifest.role == "reader"
        mode = (
            {"mode": "subscribe"}
            if token.role == "reader"
            else {"mode": "sync"}
            if was_reader
            else {}
        )
        peers.configure(core, founder=text_in(answer, "founder"), role=token.role, **mode)
        for old in core.manifest.peers:
            if old.name == inviter or old.endpoint == token.address:
                peers.remove(core, old.name)
        pin = None if sections.is_bucket(token.address) else token.fingerprint
        peers.add(core, inviter, token.address, fingerprint=pin)
        return peers.named(core, inviter)
