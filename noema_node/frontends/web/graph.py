"""The links around one note, or among a bounded part of all."""

from aiohttp import web

from noema_node.frontends.web.guard import POLICY
from noema_node.frontends.web.visit import Visit, route

# force-graph adds these fixed style sheets to the page. They change with its release.
_ITS_STYLES = (
    "jtRRMYY2VbEXuBKbHvqM1/fPT8vazFrEooXdvwUK4y8=",
    "9xjtvxMT1ApHlgn9ohbh2FNfvK5Tqtzy94BjfXBeMSY=",
    "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=",
)


@route("GET", "graph")
def graph(visit: Visit) -> web.Response:
    centre = visit.cortex.get(visit["note"], peek=True) if visit["note"] else None
    found = visit.cortex.graph(
        centre.id if centre else None,
        hops=visit.number("hops", 1, most=3),
        type=visit.optional("type"),
        tags=visit["tag"].replace(",", " ").split(),
        folder=visit.optional("folder"),
    )
    response = visit.page("graph", centre=centre, graph=found)
    hashes = "".join(f" 'sha256-{one}'" for one in _ITS_STYLES)
    response.headers["Content-Security-Policy"] = POLICY + hashes
    return response
