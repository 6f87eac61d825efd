"""Divergences, settled clash by clash, and the review queue."""

from collections.abc import Sequence

from aiohttp import web

from noema_node.api import ConflictError, NoemaError
from noema_node.api.vocabulary import split_frontmatter, word_changes, word_hunks
from noema_node.frontends.web.notes import shown
from noema_node.frontends.web.visit import PAGE_ROWS, Visit, route


@route("GET", "decisions")
def decisions(visit: Visit) -> web.Response:
    offset = visit.number("offset")
    found = visit.cortex.decisions(PAGE_ROWS + 1, offset)
    has_more = max(len(found.diverged), len(found.pending)) > PAGE_ROWS
    return visit.page("decisions", found=found, rows=PAGE_ROWS, has_more=has_more)


@route("GET", "divergence/{id}")
def divergence(visit: Visit) -> web.Response:
    return visit.page(
        "divergence",
        id=visit["id"],
        note=visit.cortex.diverged_trace(visit["id"]),
        divergence=visit.cortex.divergence(visit["id"]),
        word_changes=word_changes,
    )


def _choice(visit: Visit, clash: int, sides: int) -> Sequence[int] | str:
    if not (chosen := visit[f"clash{clash}"]):
        raise NoemaError(f"Nothing was resolved. Choose what to keep for clash {clash}.")
    if chosen == "own":
        return visit[f"text{clash}"]
    return range(sides) if chosen == "all" else [visit.number(f"clash{clash}")]


@route("POST", "divergence/{id}")
def resolve(visit: Visit) -> web.Response:
    cortex, id, base = visit.cortex, visit["id"], visit["base"]
    note = cortex.diverged_trace(id)
    if visit["accept"] or visit["keep_both"]:
        accept, both = visit.optional("accept"), bool(visit["keep_both"])
        cortex.resolve(id, accept=accept, keep_both=both, base=base)
    else:
        if (found := cortex.divergence(id)).version != base:
            raise ConflictError(
                "Nothing was resolved: the note has changed since this page was loaded. Copy what "
                "you typed, and load the page again."
            )
        clashes = sum(stretch.is_clash for stretch in found.stretches())
        choices = [_choice(visit, n + 1, len(found.sides)) for n in range(clashes)]
        text, allow = found.settled(choices), bool(visit["allow_secret"])
        cortex.resolve(id, text=text, base=base, allow_secret=allow)
    return visit.go("note", note.id, done="resolved")


@route("GET", "review/{id}")
def review(visit: Visit) -> web.Response:
    note, target, hunks = visit.cortex.get(visit["id"], peek=True), None, []
    if note.amends:
        base = split_frontmatter(note.text).scalar("amends_version") or None
        try:
            target = visit.cortex.get(note.amends, base, peek=True)
            hunks = word_hunks(target.body, note.body)
        except NoemaError:  # Its note is gone. The proposal can still be read and rejected.
            target = None
    return visit.page("review", **shown(visit, note), target=target, hunks=hunks)


@route("POST", "review/{id}")
def decide(visit: Visit) -> web.Response:
    if visit["do"] == "accept":
        visit.cortex.accept(visit["id"], base=visit["base"])
        return visit.go("decisions", done="accepted")
    if visit["do"] == "reject":
        visit.cortex.reject(visit["id"], base=visit["base"])
        return visit.go("decisions", done="rejected")
    merged = visit.cortex.merge(visit["id"], visit["into"], base=visit["base"])
    return visit.go("note", merged.id, done="saved")
