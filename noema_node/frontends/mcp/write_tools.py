"""The tools that write. Where the cortex asks for it, their changes wait for review."""

from collections.abc import Callable
from typing import Any

from noema_node.api.cortex import Cortex
from noema_node.curation import claims as claiming
from noema_node.curation import review
from noema_node.engine.results import FullTrace
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.read_tools import ID, PROJECT, TYPE
from noema_node.frontends.mcp.schema import Result, Toolbox, objects, text, texts
from noema_node.model.errors import NoemaError
from noema_node.model.text import trace

write_tools = Toolbox()
TAGS = texts("")
BASE = text("The version that you read. Later changes are then merged in, or the call is refused.")


def _written(found: FullTrace) -> Result:
    keys = ("id", "version", "path", "area", "status", "diverged", "duplicate_of")
    return {key: value for key in keys if (value := getattr(found, key))}


@write_tools.writing(
    title=text("Short and specific."),
    type=TYPE,
    body=text("Markdown."),
    tags=TAGS,
    derived_from=texts("Ids of traces that it builds on."),
    supersedes=texts("Ids of traces that it replaces."),
    project=text(PROJECT["description"] + " Empty means everywhere, as preferences are."),
    files=texts("Paths that it is about."),
    valid_until=text("A date after which it is no longer true."),
    sensitivity=text("", trace.SENSITIVITIES),
)
def create_trace(agent: Agent, title: str, project: str | None = None, **rest: Any) -> Result:
    """Save a new memory. `duplicate_of` in the result names a trace that says the same."""
    if project is None and rest.get("type") != "preference":
        project = agent.project
    pending = agent.reader._engine.settings.review_agents
    made = agent.writer.add(
        title, project=project, author=agent.name, source="agent", pending=pending, **rest
    )
    return _written(made)


def _changed(
    agent: Agent,
    id: str,
    given: dict[str, Any],
    body: Callable[[FullTrace], str | None],
    base: str | None,
) -> Result | None:
    """Queue a change for review, if the cortex asks for that."""
    if (current := agent.needs_review(id)) is None:
        return None
    original = agent.writer.get(current.id, base)
    marks = {"author": agent.name, "source": "agent"}
    proposal = review.propose(agent.writer._engine, original, given | marks, body(original))
    note = f"{current.id} is unchanged until the user accepts this."
    return _written(agent.writer._read(proposal)) | {"amends": current.id, "note": note}


@write_tools.writing(
    id=ID,
    title=text(""),
    type=TYPE,
    tags=texts("Replaces all tags."),
    body=text("Replaces the whole body."),
    base_version=BASE,
    destructive=True,
)
def update_trace(
    agent: Agent, id: str, body: str | None = None, base_version: str | None = None, **given: Any
) -> Result:
    """Change what is given of a trace. For a change of mind, create one that supersedes it."""
    if body is None and not given:
        raise NoemaError("Give at least one of title, type, tags and body.")
    queued = _changed(agent, id, given, lambda _: body, base_version or None)
    return queued or _written(
        agent.writer.update(id, body=body, base=base_version or None, **given)
    )


@write_tools.writing(id=ID, content=text(""))
def append_trace(agent: Agent, id: str, content: str) -> Result:
    """Add lines to the end of a trace."""
    queued = _changed(agent, id, {}, lambda old: trace.appended(old.body, content), None)
    return queued or _written(agent.writer.append(id, content))


@write_tools.writing(
    id=text("An observation from an imported transcript. Its facts are numbered F1, F2 and so on."),
    claims=objects(
        "Each cites its facts. An outcome needs a fact that shows it.", **claiming.CLAIM
    ),
)
def submit_claims(agent: Agent, id: str, claims: list[Result]) -> Result:
    """Propose what a past session teaches. Each claim is checked against the session's facts."""
    return claiming.submit(agent.writer._engine, id, claims, agent.name)


def _unreviewed(agent: Agent, id: str) -> Cortex:
    if agent.needs_review(id):
        raise NoemaError("This cortex has agents' changes reviewed. Ask the user to do this.")
    return agent.writer


def _mover(name: str, method: Callable[[Cortex, str], FullTrace], description: str) -> None:
    def move(agent: Agent, id: str) -> Result:
        return _written(method(_unreviewed(agent, id), id))

    move.__name__, move.__doc__ = name, description
    write_tools.writing(id=ID, destructive=method is Cortex.remove)(move)


_mover("archive_trace", Cortex.archive, "Move a trace to the archive, which recall leaves out.")
_mover("unarchive_trace", Cortex.unarchive, "Bring a trace back from the archive.")
_mover("delete_trace", Cortex.remove, "Move a trace to the trash.")
_mover("recover_trace", Cortex.recover, "Bring a trace back from the trash.")


@write_tools.writing(
    id=text("The trace's id, or its divergence's."),
    accept=text("The origin whose version stays."),
    body=text("A body that combines the versions, instead."),
    base_version=text("The divergence's version that you read."),
    destructive=True,
)
def resolve_divergence(
    agent: Agent,
    id: str,
    accept: str | None = None,
    body: str | None = None,
    base_version: str | None = None,
) -> Result:
    """Settle edits that did not merge. First read them with get_trace on divergence--ID."""
    writer = _unreviewed(agent, id)
    return _written(
        writer.resolve(id, accept=accept or None, body=body or None, base=base_version or None)[0]
    )
