"""What an agent would be given, and why."""

from aiohttp import web

from noema_node.api.vocabulary import project_given
from noema_node.frontends.web.visit import Visit, route

# The parts of a score in recall. One that is not named here is shown by its key.
_PARTS = {
    "words": "Matching words",
    "meaning": "Close in meaning",
    "nearby": "Passages nearby",
    "context": "Covers the prompt",
    "trace": "Best passage of the note",
    "title": "Title",
    "opening": "Opens the note",
    "date": "Date",
    "entities": "Names and paths",
    "links": "Linked to a match",
    "supersedes": "Replaces a match",
    "project": "This project",
    "recent": "Recent",
}


@route("GET", "agents")
def agents(visit: Visit) -> web.Response:
    project, folder = visit.optional("project"), visit.optional("folder")
    preview = visit.cortex.preview(
        visit["prompt"],
        project=project and project_given(project, visit.cortex.path),
        agent=visit.optional("agent"),
        folders=[folder] if folder else [],
    )
    return visit.page("agents", preview=preview, parts=_PARTS)
