"""Whether a bucket may have deltas, which a member on the first release cannot read."""

from noema_node.model.log.event import FORMAT
from noema_node.model.team.member import ROLES
from noema_node.store.db import members, streams, team_log
from noema_node.store.store import Store


def all_read_deltas(store: Store) -> bool:
    """A member's last event counts, and until it has one, what its admission says."""
    with store.reading():
        formats = {
            str(event.fields.get("member")): event.fields.get("member_format")
            for event in team_log.team_events(store.db)
            if event.action == "admit"
        }
        formats |= streams.latest_formats(store.db) | {store.settings.id: FORMAT}
        team = members.everyone(store.db).values()
    return all(formats.get(member.id) == FORMAT for member in team if member.role in ROLES)
