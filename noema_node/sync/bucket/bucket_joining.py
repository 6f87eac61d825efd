"""Add a bucket to a team, and let a machine join through it while no member is online.

Nobody is there to admit the newcomer, so the inviter makes its identity and admits that at once.
The identity waits in the bucket under the token's secret, and is deleted when it is taken.
"""

import base64
import hashlib
import secrets
from contextlib import closing
from pathlib import Path
from urllib.request import url2pathname

from noema_node.engine.engine import Engine
from noema_node.engine.transaction import transaction
from noema_node.engine.write_path import writing
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import FORMAT, Signer
from noema_node.model.team import bucket_encryption, statements
from noema_node.model.team.roster import INVITED
from noema_node.store import create
from noema_node.store.bucket import aws_settings
from noema_node.store.bucket.bucket_client import BLOCKS, BucketClient
from noema_node.store.config import registry, settings_schema, vault
from noema_node.store.config.cortex_md import Peer
from noema_node.store.fs.disk import write_whole
from noema_node.sync import peers
from noema_node.sync.bucket.bucket_sync import BucketSync
from noema_node.sync.http import certificates
from noema_node.sync.team import invitations, joining, key_rotation, membership
from noema_node.sync.team.invitations import Token


def add(engine: Engine, name: str, url: str, profile: str = "", kms_key: str = "") -> Peer:
    """The first bucket founds a team, since its keys are sealed to members."""
    create.check_name(name)
    if not settings_schema.is_bucket(url):
        raise NoemaError("A bucket's address is like s3://bucket/prefix or file:///folder.")
    if (url := settings_schema.check_peer(url)).startswith("file:"):
        if profile or kms_key:
            raise NoemaError("A profile and a KMS key are for an s3:// bucket, not for a folder.")
        folder = Path(url2pathname(url.removeprefix("file://")))
        if folder.resolve().is_relative_to(vault.folder_of(engine.root)):
            raise NoemaError(f"{folder} is among the notes, so it would sync itself. Give another.")
        folder.mkdir(exist_ok=True)
    bucket = BucketClient(url, profile, settings_schema.check_kms_key(kms_key))
    if bucket.listing() and not engine.settings.founder:
        raise NoemaError(
            f"{url} is not empty. Give an empty bucket or prefix, or if a team uses it, get an "
            "invitation with `noema invite --bucket` there."
        )
    with writing(engine):
        membership.found_team(engine, {})
        peers.add(engine, name, url, profile=profile, kms_key=kms_key)
    return peers.named(engine, name)


def _waiting(token: Token) -> tuple[str, bytes]:
    """The invitation's name and its key. A bucket's token has the expiry for a fingerprint."""
    name, key = (
        hashlib.sha256(f"noema-node/{use}/1\n{token.secret}".encode())
        for use in ("name", "invitation")
    )
    return f"{token.fingerprint}-{name.hexdigest()[:24]}.invitation", key.digest()


def invite(engine: Engine, peer: Peer, role: str, seconds: float) -> tuple[Token, int]:
    if not peer.is_bucket:
        raise NoemaError(f"{peer.name} is no bucket. Add one with `noema federation add-bucket`.")
    bucket, expires = BucketSync(engine, peer), clock.now_ms() + int(seconds * 1000)
    bucket.exchange()
    token = Token(
        peer.endpoint,
        str(expires),
        secrets.token_urlsafe(24),
        invitations.admitted_as(role),
        engine.settings.id,
        # To let the first release join, every delta would have to be uploaded again whole.
        needs_format_2=bucket.has_deltas(),
    )
    seed, pem = secrets.token_bytes(32), certificates.make()
    cortex_id = statements.id_for(Signer(seed).key)
    with writing(engine), transaction(engine) as txn:
        invitations.require_right(engine, role, "invite")
        request = joining.request_for(
            token, cortex_id, INVITED + cortex_id[-4:].lower(), Signer(seed), pem
        )
        request |= {"format": FORMAT} if token.needs_format_2 else {}
        invitations.log_admission(txn, request, role)
    bucket.exchange()
    identity = {"id": cortex_id, "seed": base64.b64encode(seed).decode(), "tls": pem.decode()}
    identity["kms_key"] = peer.kms_key
    name, key = _waiting(token)
    bucket.client.put(
        name,
        bucket_encryption.seal(key, {**identity, **invitations.welcome(engine), "name": peer.name}),
    )
    return token, expires


def join(token: Token, root: Path, name: str, adopt: Path | None = None) -> Peer:
    if registry.is_cortex(root):
        raise NoemaError(
            f"{root} is a cortex already, and this token brings an identity of its own. Join with "
            "--adopt and a copy of its notes."
        )
    create.check_name(name)
    joining.check_writable(root)
    if not token.fingerprint.isdigit() or int(token.fingerprint) < clock.now_ms():
        raise NoemaError("Not joined: this token has expired. Ask for a new one.")
    bucket, (waiting, key) = BucketClient(token.address), _waiting(token)
    if (data := bucket.get(waiting)) is None:
        raise NoemaError(
            "Not joined: this token has been used, or has not reached this bucket yet."
        )
    try:
        identity = bucket_encryption.unseal([key], data)
    except (bucket_encryption.UnreadableError, bucket_encryption.NoKeyError) as error:
        raise NoemaError(
            "Not joined: its invitation in the bucket is damaged. Ask for a new one."
        ) from error
    kms_key = settings_schema.check_kms_key(str(identity.get("kms_key", "")))
    profile = aws_settings.profile_from_environment() if token.address.startswith("s3:") else ""
    bucket.delete(waiting)
    create.create(root, name, identity["id"], base64.b64decode(identity["seed"]), adopt)
    write_whole(root / certificates.FILE, identity["tls"].encode(), 0o600)
    peer = joining.record(root, token, name, identity)
    with closing(Engine(root)) as engine:
        peers.update(engine, peer.name, profile=profile, kms_key=kms_key)
        # The inviter has seen the first key. The new stream also tells the team this one's name.
        key_rotation.rotate(engine)
        return peers.named(engine, peer.name)


def remove_objects(peer: Peer) -> None:
    client = BucketClient.of(peer)
    for name in (*client.listing(), *client.listing(BLOCKS)):
        client.delete(name)
