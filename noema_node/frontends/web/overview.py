"""Whether all is in step, what needs attention, and inviting a machine."""

from aiohttp import web

from noema_node.api import serving
from noema_node.api.vocabulary import DIVERGENCE, is_bucket
from noema_node.frontends.web.visit import Visit, route


@route("GET", "")
def overview(visit: Visit) -> web.Response:
    cortex = visit.cortex
    status, decisions = cortex.status(scan=False), cortex.decisions(5)
    # A clash with a guest is both a decision and a warning.
    listed = tuple(f"/{DIVERGENCE}{note.id}.md" for note in decisions.diverged)
    status["warnings"] = [one for one in status["warnings"] if not one["path"].endswith(listed)]
    known = {peer["cortex_id"] for peer in status["peers"]}
    return visit.page(
        "overview",
        status=status,
        is_bucket=is_bucket,
        others=[m for m in cortex.members() if not (m["self"] or m["revoked"] or m["id"] in known)],
        transfers=cortex.transfers(),
        decisions=decisions,
        activity=cortex.activity(limit=8),
    )


@route("POST", "resume")
def resume(visit: Visit) -> web.Response:
    visit.cortex.resume_peer(visit["name"])
    return visit.go()


@route("GET", "invite")
def invitation_form(visit: Visit) -> web.Response:
    buckets = [p["name"] for p in visit.cortex.peers() if is_bucket(p["endpoint"] or "")]
    return visit.page("invite", buckets=buckets)


@route("POST", "invite")
def invite(visit: Visit) -> web.Response:
    cortex, bucket = visit.cortex, visit.optional("bucket")
    made = cortex.invite(
        host=None if bucket else visit.optional("host"),
        port=None if bucket else visit.number("port", most=65535) or None,
        bucket=bucket,
        role=visit["role"],
        expires=visit["expires"],
    )
    return visit.part("invitation", made=made, bucket=bucket, warnings=cortex.warnings())


@route("GET", "listening")
def listening(visit: Visit) -> web.Response:
    """The node that this command runs only dials out, so an invitation needs `noema up` too."""
    return visit.part("listening", is_listening=serving.is_listening(visit.cortex.path))
