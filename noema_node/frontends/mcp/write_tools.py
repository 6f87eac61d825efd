"""The tools that write. Where the cortex asks for it, their changes wait for review."""

from collections.abc import Callable
from typing import Any

from noema_node.api import Cortex, FullTrace, NoemaError, results
from noema_node.api.vocabulary import CLAIM, SENSITIVITIES
from noema_node.frontends.mcp.agent import Agent
from noema_node.frontends.mcp.read_tools import ID, PROJECT, TYPE, typed
from noema_node.frontends.mcp.schema import Result, Toolbox, flag, objects, text, texts

write_tools = Toolbox()
TAGS = texts("")
BASE = text("The version that you read. Later changes are then merged in, or the call is refused.")


def _written(found: FullTrace) -> Result:
    keys = (
        "id",
        "version",
        "path",
        "area",
        "status",
        "diverged",
        "duplicate_of",
        "amends",
        "may_replace",
    )
    result = {key: value for key in keys if (value := getattr(found, key))}
    if found.amends:
        result["note"] = f"{found.amends} is unchanged until the user accepts this."
    elif found.may_replace:
        result["note"] = (
            "If this replaces a trace in `may_replace`, call archive_trace on that one."
        )
    return result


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
    sensitivity=text("", SENSITIVITIES),
)
def create_trace(agent: Agent, title: str, project: str | None = None, **rest: Any) -> Result:
    """Save a new memory. `duplicate_of` in the result names a trace that says the same."""
    is_general = project is None and rest.get("type") == "preference"
    given, name = typed(rest), "" if is_general else agent.project_named(project)
    if project is None and not is_general:
        name = name or agent.folder_project
    made = agent.writer.add(title, project=name, **given)
    agent.read_versions[made.id] = made.version
    if project is None and not name and "handoff" in made.tags:
        note = "It has no `project`, so only a session in the home folder will start with it."
        return _written(made) | {"note": note}
    return _written(made)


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
    before = agent.writer.get(id, peek=True)
    # A whole body was written from what the agent last read, whether or not it says so.
    base = base_version or (None if body is None else agent.read_versions.get(before.id))
    after = agent.writer.update(id, body=body, base=base, **typed(given, before.tags))
    return _changed(agent, before, after, base)


def _changed(agent: Agent, before: FullTrace, after: FullTrace, base: str | None = None) -> Result:
    """The agent knows the new version only if it knew the one before."""
    if after.id == before.id and (base or agent.read_versions.get(before.id)) == before.version:
        agent.read_versions[after.id] = after.version
    return _written(after)


@write_tools.writing(id=ID, content=text(""))
def append_trace(agent: Agent, id: str, content: str) -> Result:
    """Add lines to the end of a trace."""
    return _changed(agent, agent.writer.get(id, peek=True), agent.writer.append(id, content))


@write_tools.writing(
    id=text("An observation from an imported transcript. Its facts are numbered F1, F2 and so on."),
    claims=objects("Each cites its facts. An outcome needs a fact that shows it.", **CLAIM),
)
def submit_claims(agent: Agent, id: str, claims: list[Result]) -> results.Claims:
    """Propose what a past session teaches. Each claim is checked against the session's facts."""
    return agent.writer.submit_claims(id, claims)


def _mover(name: str, method: Callable[[Cortex, str], FullTrace], description: str) -> None:
    def move(agent: Agent, id: str) -> Result:
        return _written(method(agent.writer, id))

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
    union=flag("Keep both sides of each clash, instead."),
    base_version=text("The divergence's version that you read."),
    destructive=True,
)
def resolve_divergence(
    agent: Agent,
    id: str,
    accept: str | None = None,
    body: str | None = None,
    union: bool = False,
    base_version: str | None = None,
) -> Result:
    """Resolve edits that did not merge. First read them with get_trace on divergence--ID."""
    accept, body, base = accept or None, body or None, base_version or None
    return _written(agent.writer.resolve(id, accept=accept, body=body, union=union, base=base)[0])
