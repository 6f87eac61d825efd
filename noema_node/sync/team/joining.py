"""A newcomer's side of the team. Nothing is written until it has been admitted."""

import secrets
import tempfile
from contextlib import closing
from pathlib import Path

from noema_node.engine import team_events
from noema_node.engine.engine import Engine
from noema_node.engine.files import rules
from noema_node.engine.transaction import transaction
from noema_node.engine.write_path import writing
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import FORMAT, Signer
from noema_node.model.team import bucket_encryption, statements
from noema_node.store import create
from noema_node.store.config import cortex_md, keys, registry, settings_schema
from noema_node.store.config.cortex_md import Peer
from noema_node.store.db import database, members, streams
from noema_node.store.fs.disk import write_whole
from noema_node.sync import peers
from noema_node.sync.http import certificates
from noema_node.sync.http.client import HttpPeer
from noema_node.sync.http.credentials import Credentials
from noema_node.sync.protocol import Message, field, text_in
from noema_node.sync.team.invitations import Token


async def join(token: Token, root: Path, name: str, adopt: Path | None = None) -> Peer:
    """Make a folder a member, or the cortex that it is. Returns the peer to sync with."""
    signer, pem = Signer(seed := secrets.token_bytes(32)), certificates.make()
    cortex_id, founder = statements.id_for(signer.key), ""
    if exists := registry.is_cortex(root):
        with closing(Engine(root)) as engine, engine.reading():
            signer, cortex_id, founder = engine.signer, engine.settings.id, engine.settings.founder
            if token.role == "reader" and any(
                s.startswith(cortex_id) for s in streams.keys(engine.db)
            ):
                raise NoemaError(
                    "A reader's own history has no effect, so this cortex would lose its traces. "
                    "Join into a new folder with --path."
                )
        pem = _kept_certificate(root) or pem
    check_writable(root)
    request = request_for(token, cortex_id, create.check_name(name), signer, pem)
    request |= {"founder": founder, "endorsements": keys.endorsements(root) if exists else []}
    answer = await _ask(token, request | {"format": FORMAT})
    if not exists:
        create.create(root, name, cortex_id, seed, adopt)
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
        "box": bucket_encryption.public_box_key(pem),
        "consent": signer.sign(
            statements.consent(token.inviter, cortex_id, token.role, certificate)
        ),
    }


def _kept_certificate(root: Path) -> bytes:
    file = root / certificates.FILE
    return file.read_bytes() if file.exists() else b""


def check_writable(root: Path) -> None:
    """Before the token is spent."""
    database.require_usable_sqlite()
    create.require_outside_vaults(root)
    tempfile.TemporaryFile(dir=next(p for p in (root, *root.parents) if p.exists())).close()


async def _ask(token: Token, request: Message) -> Message:
    credentials = Credentials(Peer("", settings_schema.check_endpoint(token.address)))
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
    with closing(Engine(root)) as engine:
        with engine.locked(), cortex_md.editing(root) as settings:
            settings[cortex_md.key_as_written(settings, "name")] = name
        if patterns := field(answer, "ignore", str, ""):
            rules.keep_in_force(engine, patterns)
        was_reader = engine.settings.role == "reader"
        mode = (
            {"mode": "subscribe"}
            if token.role == "reader"
            else {"mode": "sync"}
            if was_reader
            else {}
        )
        if not engine.settings.founder:
            with engine.locked():
                database.set_meta(engine.db, members.OUTSIDERS_UNTIL, str(streams.end(engine.db)))
        mesh = {} if settings_schema.is_bucket(token.address) else {"mesh": True}
        peers.configure(engine, founder=text_in(answer, "founder"), role=token.role, **mode, **mesh)
        with writing(engine), transaction(engine) as txn:
            txn.team_changed = True
            team_events.keep_outsiders_events(txn)
        for old in engine.settings.peers:
            if old.name == inviter or old.endpoint == token.address:
                peers.remove(engine, old.name)
        pin = None if settings_schema.is_bucket(token.address) else token.fingerprint
        peers.add(engine, inviter, token.address, fingerprint=pin)
        return peers.named(engine, inviter)
