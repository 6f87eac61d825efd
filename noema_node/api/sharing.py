"""Sharing one folder with guests, who get nothing else."""

from collections.abc import Callable
from contextlib import ExitStack
from urllib.parse import urlsplit

from noema_node.api.base import manages
from noema_node.api.team import Team
from noema_node.engine import sharing
from noema_node.lazy import secrets
from noema_node.model.errors import NoemaError, NotFoundError
from noema_node.model.results import Invitation, Share
from noema_node.model.team.member import ROLES
from noema_node.store.config import cortex_md, shares
from noema_node.store.config.cortex_md import Peer
from noema_node.sync import peers
from noema_node.sync.team import addresses

_PART = "share-"


class Sharing(Team):
    @manages
    def share(
        self,
        folder: str,
        *,
        role: str = "writer",
        host: str | None = None,
        port: int | None = None,
        listen: str | None = None,
        bucket: str | None = None,
        expires: str = "24h",
        confirm_host: Callable[[str], str] = str,
    ) -> Invitation:
        """Make a token for one folder among the notes, as `invite` does for all of them.

        This cortex's node serves the folder on a port of its own, or uses a part of `bucket`.
        """
        from noema_node.curation import capture_audience

        if role not in ROLES:
            raise NoemaError(f"A guest cannot be {role!r}. Use one of: {', '.join(ROLES)}.")
        engine = self._current()
        folder, store = sharing.relative(engine, folder), bucket and peers.named(engine, bucket)
        if store and not store.is_bucket:
            raise NoemaError(f"{bucket} is no bucket. Add one with `noema federation add-bucket`.")
        is_new = not shares.existing(self.path, (folder,))
        with ExitStack() as on_failure:
            root = sharing.begin(engine, folder)
            if is_new:
                on_failure.callback(sharing.end, engine, folder)
            with type(self)(root, principal=self.principal, progress=engine.progress) as inner:
                own = inner._current().settings
                if store and store.name not in [peer.name for peer in own.peers]:
                    url = f"{store.endpoint}/{_PART}{secrets.token_hex(8)}"
                    inner.add_bucket(store.name, url, profile=store.profile, kms_key=store.kms_key)
                elif not store:
                    port = self._port_for(folder, port or (own.listen and own.listen[1]))
                    if engine.settings.listen and not (host or own.address):
                        host = urlsplit(engine.settings.address).hostname
                        listen = listen or engine.settings.listen[0]
                found = inner.invite(
                    host=host,
                    port=port,
                    listen=listen,
                    bucket=bucket,
                    role=role,
                    expires=expires,
                    confirm_host=confirm_host,
                )
                on_failure.pop_all()
                if store:
                    inner.sync_peers()
        capture_audience.warn_of_earlier(engine, "guest", folder)
        return found | {"path": str(self.folder / folder), "lone_admin": False}

    def _port_for(self, folder: str, wanted: int | None) -> int:
        others = shares.existing(self.path, self._engine.settings.files.shared)
        settings = [
            self._engine.settings,
            *(cortex_md.read(r) for f, r in others.items() if f != folder),
        ]
        taken = {one.listen[1] for one in settings if one.listen}
        if wanted in taken:
            raise NoemaError(
                f"This node uses port {wanted} already. A shared folder needs its own."
            )
        return wanted or addresses.free_port(cortex_md.DEFAULT_PORT + 20, taken)

    @manages
    def shares(self) -> list[Share]:
        """The shared folders. `path` is each one's own cortex, whose members are its guests."""
        return [
            {
                "folder": folder,
                "path": str(inner.path),
                "address": inner._engine.settings.address or None,
                "guests": [member for member in inner.members() if not member["self"]],
            }
            for folder, inner in self._shares()
        ]

    @manages
    def end_share(self, folder: str, guest: str | None = None) -> None:
        """Stop syncing a folder with one guest or all. Both sides keep the files that they have."""
        from noema_node.sync.bucket import bucket_joining

        folder = sharing.relative(self._current(), folder)
        if guest is None:
            buckets = [
                peer
                for shared, inner in self._shares()
                if shared == folder
                for peer in inner._last_sync()
            ]
            sharing.end(self._current(), folder)
            for peer in buckets:
                bucket_joining.remove_objects(peer)
        elif not [inner.revoke(guest) for shared, inner in self._shares() if shared == folder]:
            raise NotFoundError(
                f"{folder} is not shared. `noema share` lists the folders that are."
            )

    def _last_sync(self) -> list[Peer]:
        """Fetch what guests have left in a share's buckets, and return the parts that it made."""
        buckets = [peer for peer in self._engine.settings.peers if peer.is_bucket]
        for peer in buckets:
            if not peer.paused and self.sync_peers(peer.name)[0]["error"]:
                raise NoemaError(
                    f"Guests' changes may be waiting in {peer.name}, and sync with it fails. To "
                    f"end the share anyway, first run `noema --cortex {self.path} federation "
                    f"remove-peer {peer.name}`."
                )
        return [peer for peer in buckets if peer.endpoint.rpartition("/")[2].startswith(_PART)]
