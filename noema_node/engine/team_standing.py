"""Tell the user when this cortex's changes cannot reach its team, or go by another name there."""

from collections.abc import Iterator

from noema_node.model.team.roster import INVITED
from noema_node.store.db import members, notices
from noema_node.store.store import Store

# What a member answers, also in the first release, and what a bucket's grants come to.
REVOKED = "This cortex was revoked, and is no longer a member"
NO_KEY = "its key was not given to this cortex"


def why_cut_off(store: Store) -> str:
    """A revoked cortex is sent no events, so its own log never says that it was revoked."""
    if not store.settings.founder:
        return ""
    reports = notices.peers(store.db)
    for name, report in reports.items():
        error = report.get("error") or ""
        if REVOKED in error or (NO_KEY in error and report.get("contact")):
            return (
                f"this cortex is no longer a member, as sync with {report.get('name', name)} shows"
            )
    if not members.role(store.db, store.settings.id):
        return "the log does not show this cortex as a member; sync, or else join again"
    return ""


def warnings(store: Store) -> Iterator[str]:
    if why := why_cut_off(store):
        yield why
    name = members.own_name(store.db, store.settings)
    if name != store.settings.name and not name.startswith(INVITED):
        yield f"it knows this cortex as {name}, whatever `name` says in cortex.md"
