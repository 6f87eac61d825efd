"""The timeline, what each change did, and taking changes back after a preview."""

from typing import Any

from aiohttp import web

from noema_node.api import NoemaError, results
from noema_node.frontends.web.visit import PAGE_ROWS, Visit, route

_DIFFS_ON_A_PAGE = 10


def _filters(visit: Visit) -> dict[str, Any]:
    return {name: visit.optional(name) for name in ("since", "until", "by")}


@route("GET", "history")
def timeline(visit: Visit) -> web.Response:
    rows, problem = list[results.Activity](), ""
    try:
        rows = visit.cortex.activity(
            visit.optional("path"), **_filters(visit), after=visit.optional("after")
        )
    except NoemaError as error:
        problem = str(error)
    names = {name for row in rows for name in (row["actor"], row["origin"]) if name}
    return visit.page("history", rows=rows, problem=problem, names=sorted(names))


@route("GET", "changes")
def changes(visit: Visit) -> web.Response:
    """Some versions, or all changes in a period: a bulk change has too many for an address."""
    cortex, offset, versions = visit.cortex, visit.number("offset"), visit["versions"].split()
    if versions:
        rows, listed = _DIFFS_ON_A_PAGE, []
        diffs, has_more = [*map(cortex.diff, versions[offset:][:rows])], versions[offset + rows :]
    else:
        rows, diffs = PAGE_ROWS, []
        listed = cortex.log(**_filters(visit), limit=rows + 1, offset=offset)
        has_more = [row["version"] for row in listed[rows:]]
    return visit.page("changes", diffs=diffs, listed=listed[:rows], rows=rows, has_more=has_more)


def _take_back(visit: Visit, **how: Any) -> results.Reversal:
    if as_of := visit.optional("as_of"):
        return visit.cortex.restore_as_of(as_of, visit.optional("path"), **how)
    return visit.cortex.undo(visit["versions"], **_filters(visit), **how)


@route("GET", "undo")
def preview(visit: Visit) -> web.Response:
    return visit.page("undo", plan=_take_back(visit, dry_run=True, hunks=_DIFFS_ON_A_PAGE))


@route("POST", "undo")
def take_back(visit: Visit) -> web.Response:
    if not visit["revision"]:
        raise NoemaError("Nothing was changed. Look at the preview first.")
    return visit.part("undone", plan=_take_back(visit, revision=visit["revision"]))
