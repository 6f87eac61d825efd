"""Peers and buckets, and sync with them."""

from pathlib import Path

from noema_node.api.base import manages, reads_traces
from noema_node.api.maintaining import Maintaining
from noema_node.engine.files import rescan
from noema_node.engine.peer_status import peer_statuses
from noema_node.model.errors import NoemaError
from noema_node.model.results import (
    EventPage,
    Identity,
    PeerStatus,
    SyncResult,
)
from noema_node.store.bucket import offloaded_payloads
from noema_node.store.config import settings_schema
from noema_node.sync import peers


class Peers(Maintaining):
    @reads_traces
    def peers(self) -> list[PeerStatus]:
        """The peers in `cortex.md`, and then any others that have dialled this node."""
        return peer_statuses(self._engine)

    @manages
    def add_peer(
        self, name: str, url: str, *, pubkey: str | None = None, ca: str | None = None
    ) -> None:
        """Sync with the node at `url`. `ca` is a certificate's file, or `system`."""
        settings_schema.check_endpoint(url)
        if ca and ca != "system":
            ca = str(Path(ca).resolve(strict=True))
        peers.add(self._engine, name, url, pubkey=pubkey, ca=ca)

    @manages
    def add_bucket(
        self, name: str, url: str, *, profile: str | None = None, kms_key: str | None = None
    ) -> None:
        """Sync through `s3://BUCKET/PREFIX` or `file:///FOLDER`.

        `profile` names an AWS profile, and `kms_key` a key for the store's own encryption.
        """
        from noema_node.sync.bucket import bucket_joining

        bucket_joining.add(self._engine, name, url, profile or "", kms_key or "")

    @manages
    def remove_peer(self, name: str) -> None:
        peers.remove(self._engine, name)

    @manages
    def pause_peer(self, name: str) -> None:
        peers.pause(self._engine, name, True)

    @manages
    def resume_peer(self, name: str) -> None:
        peers.pause(self._engine, name, False)

    @manages
    def reset_peer(self, name: str) -> None:
        """Trust the id and key that a peer shows next, or fill a bucket anew."""
        with self._engine.reading():
            is_bucket = any(p.name == name and p.is_bucket for p in self._engine.settings.peers)
            away = offloaded_payloads.count_offloaded(self._engine.db) if is_bucket else 0
        peers.reset(self._engine, name)
        if away:
            self._engine.warn(
                f"Old versions whose text was offloaded: {away:,}. What is no longer in the bucket "
                "can come back only from a peer."
            )

    @manages
    def set_mode(self, mode: str) -> None:
        """Turn federation on: `sync` both ways, `publish` outward or `subscribe` inward."""
        peers.set_mode(self._engine, mode)

    @manages
    def set_mesh(self, on: bool) -> None:
        """Whether this member's node listens for the others, and finds them on the network."""
        if not self._engine.settings.founder:
            raise NoemaError("This cortex is in no team. `noema invite` starts one.")
        peers.configure(self._engine, mesh=on)

    @manages
    def sync_peers(self, name: str | None = None) -> list[SyncResult]:
        """Exchange events and attachments once with one peer, or with all that are not paused.

        A peer's failure is the `error` in its result, and other members are then tried. This
        blocks until the exchange ends, so async code calls it on a thread.
        """
        from noema_node.sync import one_time

        shared = [] if name else self._sync_shares()
        if shared and not self._engine.settings.peers:
            self.sync()
            return shared
        chosen, others = peers.to_sync_with(self._engine, name)
        self.sync()
        results = one_time.sync_with(self._engine, chosen)
        if others and any(result["error"] for result in results):
            results += one_time.sync_with(self._engine, others)
        rescan.renew_index(self._engine)
        if any(result["received_bytes"] for result in results):
            # Among those files may have been other ignore rules.
            self.sync()
        if shared and any(result["pulled"] for result in results):
            self._sync_shares()
        return results + shared

    def _sync_shares(self) -> list[SyncResult]:
        """Only those that use a bucket, since other guests dial this node."""
        return [
            result | {"name": f"{result['name']}, for {folder}"}
            for folder, inner in self._shares()
            if inner._engine.settings.peers
            for result in inner.sync_peers()
        ]

    @reads_traces
    def identity(self) -> Identity:
        """This cortex's id, public key and vector clock, as the protocol gives them."""
        from noema_node.sync import protocol

        return protocol.identity(self._engine)

    @reads_traces
    def sync_events(
        self, *, have: dict[str, int] | None = None, after: str = "", limit: int = 20
    ) -> EventPage:
        """A page of the signed log, as the protocol gives it. `after` is the last page's `next`."""
        from noema_node.sync import event_feed

        return event_feed.page(self._engine, {"have": have, "after": after, "limit": limit})
