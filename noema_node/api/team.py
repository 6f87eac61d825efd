"""Inviting, joining, listing and revoking members, and this cortex's key."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from noema_node.api.base import manages
from noema_node.api.peers import Peers
from noema_node.engine.engine import Progress, no_progress
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.results import Invitation, TeamMember
from noema_node.model.team.member import INVITED_ROLES as ROLES
from noema_node.store import create
from noema_node.store.config import cortex_md, registry, settings_schema
from noema_node.store.db.failures import translating_errors
from noema_node.sync import peers

_LONGEST_INVITATION = 366 * 86400


class Team(Peers):
    @manages
    def invite(
        self,
        *,
        host: str | None = None,
        port: int | None = None,
        listen: str | None = None,
        bucket: str | None = None,
        role: str = "writer",
        expires: str = "24h",
        confirm_host: Callable[[str], str] = str,
    ) -> Invitation:
        """Make a token with which one other machine can join, directly or through a bucket.

        With no `host` given or on record, this machine's address is passed to `confirm_host`,
        which returns the one to use.
        """
        from noema_node.curation import capture_audience
        from noema_node.sync.bucket import bucket_joining
        from noema_node.sync.team import addresses, admins, invitations

        if role not in ROLES:
            raise NoemaError(f"{role!r} is not a role. Use one of: {', '.join(ROLES)}.")
        if bucket and (host or port or listen):
            raise NoemaError("Give a bucket or an address, not both.")
        if not (seconds := min(settings_schema.duration(expires), _LONGEST_INVITATION)):
            raise NoemaError(f"{expires!r} is not a length of time. Write it like 10m or 7d.")
        engine = self._current()
        engine.refresh()
        if bucket:
            token, end = bucket_joining.invite(engine, peers.named(engine, bucket), role, seconds)
        else:
            place = addresses.choose(engine.settings, host, port, listen, confirm_host)
            token, end = invitations.invite(engine, place, role, seconds)
        capture_audience.warn_of_earlier(engine, "new member")
        return {
            "token": token.encode(),
            "address": token.address,
            "role": role,
            "path": str(self.path),
            "expires": clock.to_iso(end),
            "lone_admin": [m["self"] for m in self.members() if m["admin"]] == [True]
            and role != "admin"
            and not admins.unused_codes(engine),
        }

    @classmethod
    def join(
        cls,
        token: str,
        path: str | os.PathLike[str] | None = None,
        name: str | None = None,
        *,
        adopt: str | os.PathLike[str] | None = None,
        progress: Progress = no_progress,
    ) -> Self:
        """Join a team, and return the cortex once its first sync is done.

        `path` may be a new folder or a cortex. With `adopt` the notes are in that folder, which may
        be new or hold a copy. This blocks, so async code calls it on a thread.
        """
        import asyncio

        from noema_node.engine import adoption
        from noema_node.sync.bucket import bucket_joining
        from noema_node.sync.team import joining
        from noema_node.sync.team.invitations import Token

        invitation = Token.read(token)
        with translating_errors():
            notes = Path(adopt).expanduser().resolve() if adopt else None
            if notes and adoption.cortex_of(notes):
                path, notes = adoption.adopt(notes, None), None
            folder = path or registry.default_folder(
                create.check_name(name or create.machine_name())
            )
            root = Path(folder).expanduser().resolve()
            exists = registry.is_cortex(root)
            if notes:
                adoption.require_adoptable(notes, root)
            if exists and (notes or not path):
                raise NoemaError(
                    f"There is a cortex in {root}. To share all its traces with this team, give "
                    "that as --path. For a new one, give another --name."
                )
            name = name or (cortex_md.read(root).name if exists else create.machine_name())
            if settings_schema.is_bucket(invitation.address):
                inviter = bucket_joining.join(invitation, root, name, notes)
            else:
                inviter = asyncio.run(joining.join(invitation, root, name, notes))
            registry.remember(name, root)
        with ExitStack() as on_failure:
            on_failure.callback((cortex := cls(root, progress=progress)).close)
            (result,) = cortex.sync_peers(inviter.name)
            if result["error"]:
                raise NoemaError(
                    f"Joined, but the first sync failed: {result['error']}. "
                    "`noema up` goes on with it."
                )
            on_failure.pop_all()
        return cortex

    @property
    def role(self) -> str:
        """The role that this cortex joined with: writer or reader."""
        return self._engine.settings.role

    @manages
    def members(self) -> list[TeamMember]:
        from noema_node.sync.team import membership

        return membership.listing(self._engine)

    @manages
    def revoke(self, name: str) -> TeamMember:
        """Cut a member off, on every node and for good. `name` may be its id."""
        from noema_node.sync.team import revocation

        return self._member(revocation.revoke(self._engine, name).id)

    def _member(self, cortex_id: str) -> TeamMember:
        return next(member for member in self.members() if member["id"] == cortex_id)

    @manages
    def team_promote(self, name: str) -> TeamMember:
        """Make a writer an admin, who is equal to the founder."""
        from noema_node.sync.team import admins

        return self._member(admins.promote(self._engine, name).id)

    @manages
    def recovery_code(self) -> str:
        """Make a code with which one member can become an admin. It replaces any earlier code."""
        from noema_node.sync.team import admins

        return admins.make_recovery_code(self._engine)

    @manages
    def team_recover(self, code: str) -> TeamMember:
        """Make this cortex an admin, with a recovery code."""
        from noema_node.sync.team import admins

        admins.recover(self._engine, code)
        return self._member(self.id)

    @manages
    def team_vouch(self, cortex_id: str) -> TeamMember:
        """Let the events of a cortex that is no member take effect, until it is revoked."""
        from noema_node.sync.team import admins

        admins.vouch(self._engine, cortex_id)
        return self._member(cortex_id)

    @manages
    def keygen(self, *, rotate: bool = False) -> str:
        """This cortex's public key. With `rotate` it takes a new one first, and peers follow."""
        from noema_node.sync.team import key_rotation

        if rotate:
            if self._engine.settings.peers and key_rotation.may_lack_own_events(self._engine):
                self.sync_peers()
            key_rotation.rotate(self._engine)
        return self._engine.signer.key
