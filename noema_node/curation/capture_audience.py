"""Who gets what capture saves: the rule, and the words in which the user is told."""

from noema_node.engine import peer_status
from noema_node.engine.engine import Engine
from noema_node.importers.places import OPT_OUT
from noema_node.model import names
from noema_node.model.team.member import may_read
from noema_node.recall import handoffs
from noema_node.store.config import private_cortex
from noema_node.store.db import members
from noema_node.store.index import trace_rows
from noema_node.store.index.filters import Filter
from noema_node.store.index.trace_rows import TraceRow

_WHAT = (
    "Each session will save one handoff: what you asked, what the agent concluded, the files it "
    "changed, and what is open. Your standing instructions become proposals in `noema review`. "
    "Secrets of common shapes are redacted, and no model is called. To save nothing in a project, "
    f"put a file named {OPT_OUT} in it."
)


def _shared_folder(engine: Engine, path: str = "") -> str | None:
    """The folder with guests that holds a path, or else the principal's new traces."""
    new = names.join("active", f"{engine.access.folder_for_new_traces}new.md")
    return engine.settings.files.shared_folder_of(path) or engine.settings.files.shared_folder_of(
        new
    )


def reaches_others(engine: Engine, handoff: TraceRow | None = None) -> bool:
    """Whether a team or a guest would get it. The user may have moved a handoff into a share."""
    return bool(engine.settings.founder or _shared_folder(engine, handoff.path if handoff else ""))


def _readers(engine: Engine) -> list[str]:
    with engine.reading():
        team = members.last_known(engine.db, engine.root).values()
    found = [m.name for m in team if may_read(m.role) and m.id != engine.settings.id]
    found += [peer["name"] for peer in peer_status.peer_statuses(engine)]
    folder = _shared_folder(engine)
    return sorted({*found}) + [f"the guests of the folder {folder}"] * bool(folder)


def describe(engine: Engine, share: bool) -> str:
    readers, is_team = ", ".join(_readers(engine)), bool(engine.settings.founder)
    if reaches_others(engine) and not share:
        who = (
            f"It stays on this machine, in {private_cortex.root_of(engine.root)}, and is not "
            f"sent to {readers or 'the team'}. To send it to them, connect with --share-capture."
        )
        own = (
            " Your own other machines count as team members too, so your handoffs follow you to "
            "them only with --share-capture."
        )
        return f"{_WHAT}\n{who}{own * is_team}"
    who = (
        f"It syncs to {readers}."
        if readers
        else "This cortex has no peers, so it stays on this machine."
    )
    later = (
        " Any peer or team member that you add later gets it too."
        if share
        else " Any peer that you add later gets it too. After `noema invite` or `noema join`, "
        "even for a second machine of your own, new handoffs stay on this machine unless you "
        "connect with --share-capture. Those saved before then sync like any other trace."
    )
    return f"{_WHAT}\n{who}{later}"


def warn_of_earlier(engine: Engine, who: str, folder: str = "") -> None:
    """Before a token is used. What was captured with nobody to read it is in the cortex."""
    only = Filter(None, tags=[handoffs.TAG], folders=[names.as_folder(folder)] if folder else None)
    with engine.reading():
        rows = trace_rows.newest(engine.db, only, None)
        ids = [row.id for row in rows if handoffs.parts_of(engine, row).scalar(handoffs.WRITTEN)]
    if ids:
        count = f"{len(ids):,} handoff{'s' * (len(ids) > 1)}"
        engine.warn(
            f"The {who} will also get {count} that hooks captured earlier, with your requests: "
            f"{', '.join(ids[:3])}{', …' * (len(ids) > 3)}. `noema list --tag handoff` lists them, "
            "also with --archived or --trashed. Before you send the token, erase any that must "
            "stay private with `noema forget ID`."
        )
