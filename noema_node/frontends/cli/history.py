"""Commands that show what changed, and take it back."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import click

from noema_node.api import Cortex, NotFoundError, results
from noema_node.api.vocabulary import local_time, now_ms, parse_time
from noema_node.frontends.cli import output
from noema_node.frontends.cli.base import Function, command, id_argument, may_ask, trace_ids
from noema_node.frontends.cli.output import line, place, plural, say, show, table
from noema_node.frontends.cli.read import LIMIT
from noema_node.frontends.cli.write import done

_MOST_LISTED = 20
_since = click.option("--since", metavar="TIME", help="Such as 2026-03-29, 90m or yesterday.")
_until = click.option("--until", metavar="TIME")
_by = click.option("--by", metavar="NAME", help="A machine, an agent, editor, cli or web.")


def _asking(function: Function) -> Function:
    function = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")(function)
    return click.option("--dry-run", is_flag=True, help="Only show what would change.")(function)


def _when(time: str) -> str:
    return local_time(parse_time(time) or 0)


def _path(change: results.Change | results.Reverted) -> str:
    """A deleted note is known by the path that it had."""
    path = place(change["path"].removeprefix("trash/")) if change["path"] else "(erased)"
    return f"{place(change['old_path'])} → {path}" if change["old_path"] else path


def _activity_row(row: results.Activity) -> tuple[str, ...]:
    who, versions = "@".join(filter(None, (row["actor"], row["origin"]))), row["versions"]
    name = f"{versions[-1][:7]}..{versions[0][:7]}" if versions[1:] else row["version"]
    if row["notes"] > 1:
        what = plural(row["notes"], "file")
        what += f" in {place(row['path'])}" * (row["path"] != "traces/")
    else:
        what = _path(row) + f" ({len(versions)} saves)" * (len(versions) > 1)
        what += f"  {row['title']}" * (row["title"] not in row["path"])
    return (
        name,
        _when(row["time"])[:16].removeprefix(local_time(now_ms())[:5]),
        who,
        row["action"],
        what,
    )


@command()
@click.argument("path", required=False, shell_complete=trace_ids)
@_since
@_until
@_by
@click.option("--limit", type=LIMIT, help="The default is 30 on a terminal, and else all.")
@click.option("--each", is_flag=True, help="One row for each change, also on a terminal.")
def log(cortex: Cortex, path: str | None, limit: int | None, each: bool, **only: Any) -> None:
    """Show what changed, when and by whom, for a note, a folder or everything."""
    if output.is_terminal() and not (each or output.is_json()):
        rows = cortex.activity(path, limit=limit or 30, **only)
        headings = "Version", "Time", "Who", "Action", "Path"
        table(headings, [*map(_activity_row, rows)], "Nothing has changed.", fit=True)
        if rows and rows[-1]["next"]:
            say("There is more. Give --limit, or --until a time.", err=True, dim=True)
        return
    found = cortex.log(path, limit=limit, **only)
    cells = [
        (c["version"], _when(c["time"]), c["actor"], c["origin"], c["action"], _path(c), c["title"])
        for c in found
    ]
    titles = "Version", "Time", "Actor", "Machine", "Action", "Path", "Title"
    show(found, lambda: table(titles, cells, "Nothing has changed."))


def _remarks(event: results.LoggedEvent) -> str:
    remarks = [key for key in ("concurrent", "diverged", "erased") if event.get(key)]
    if len(event["parents"]) > 1:
        remarks.append("joins " + " ".join(event["parents"]))
    if event["state"] != "live":
        remarks.append(f"{event['state']}: {event['reason'] or 'for an earlier version'}")
    return ", ".join(remarks)


@command()
@click.argument("id", required=False, shell_complete=trace_ids)
@click.option("--limit", type=LIMIT, help="Only the newest.")
def events(cortex: Cortex, id: str | None, limit: int | None) -> None:
    """List the raw events of a trace, or of the cortex."""
    found = cortex.events(id, limit)
    headings = ("Version", "Time (UTC)", "Action", "From", "" if id else "Trace")
    rows = [
        (
            e["version"],
            e["timestamp"][:19].replace("T", " "),
            e["action"],
            e["origin"],
            _remarks(e) if id else f"{e['trace_id']} {_remarks(e)}".strip(),
        )
        for e in found
    ]
    show(found, lambda: table(headings, rows, "No events."))


def _print_words(hunks: list[results.Hunk]) -> None:
    """The brackets show a change also where there is no colour."""
    marks = {"removed": ("[-{}-]", "red"), "added": ("{{+{}+}}", "green")}
    for hunk in hunks:
        say(f"@@ line {hunk['line']} @@", fg="cyan")
        pieces = []
        for words in hunk["words"]:
            form, colour = marks.get(words["change"], ("{}", ""))
            for i, text in enumerate(words["text"].replace("\r", "␍" * bool(colour)).split("\n")):
                shown = output.safe(form.format(text)) if text else ""
                pieces.append(
                    "\n" * bool(i) + (output.styled(shown, fg=colour) if colour else shown)
                )
        click.echo("".join(pieces).removesuffix("\n"))


@command()
@click.argument("id", metavar="VERSION|ID", shell_complete=trace_ids)
@click.argument("old", required=False, metavar="[V1")
@click.argument("new", required=False, metavar="V2]")
def diff(cortex: Cortex, id: str, old: str | None, new: str | None) -> None:
    """Show the change that a version made, a trace's last change, or two versions compared."""
    found = cortex.diff(id, old, new)
    is_version = not old and found["new"].startswith(id.rpartition("..")[2][:12])

    def human() -> None:
        was, now = found["old_path"], found["path"]
        if was and was != now:
            verb = (
                "renamed" if was.partition("traces/")[0] == now.partition("traces/")[0] else "moved"
            )
            say(f"{verb} {place(was)} → {place(now)}", bold=True, err=not is_version)
        elif is_version:
            say(place(now) + " (new)" * (not was), bold=True)
        if is_version or output.is_terminal():
            _print_words(found["hunks"])
        else:
            for text in found["diff"].removesuffix("\n").split("\n") if found["diff"] else ():
                say(text.removesuffix("\r"))
        if not found["diff"] and not (is_version and was != now):
            say("The two versions have the same text.")

    show(found, human)


def _print_reversal(result: results.Reversal, *, listed: bool = True) -> None:
    changes, is_plan = result["changes"], result["dry_run"]
    most = _MOST_LISTED if output.is_terminal() and may_ask() else None
    if changes and listed:
        table(("Action", "Path"), [(c["action"], _path(c)) for c in changes[:most]], "")
        if most and changes[most:]:
            say(f"… and {len(changes) - most:,} more. `--dry-run | less` lists all.")
    for left in result["left"][:most] if listed else ():
        say(
            f"Left alone: {place(left['path']) or left['id']}: {line(left['reason'])}.",
            err=True,
            fg="yellow",
        )
    if listed and most and (more := len(result["left"][most:])):
        say(f"… and {more:,} more left alone. `--json` lists all.", err=True, fg="yellow")
    counts = ", ".join(
        f"{n:,} to {a}" if is_plan else f"{a} {n:,}"
        for a, n in Counter(c["action"] for c in changes).items()
    )
    if not changes:
        say("Nothing changed." if not is_plan else "There is nothing to change.")
    elif is_plan:
        say(f"This would change {plural(len(changes), 'file')}: {counts}.")
    else:
        say(f"Changed {plural(len(changes), 'file')}: {counts}.")


def _carry_out(
    cortex: Cortex, reverse: Callable[..., results.Reversal], time: str, dry_run: bool, yes: bool
) -> None:
    """What is confirmed is what was shown: the same time, and no change that has come since."""
    preview = reverse(dry_run=True) if dry_run or (may_ask() and not yes) else None
    if preview and (dry_run or not preview["changes"]):
        result = preview
    elif preview:
        _print_reversal(preview)
        output.warn(cortex.warnings())
        click.confirm("Go ahead?", abort=True, err=True)
        exact = {time: preview["time"]} if preview["time"] else {}
        result = reverse(revision=preview["revision"], **exact)
    else:
        result = reverse()

    def human() -> None:
        is_new = preview is None or preview is result or preview["left"] != result["left"]
        _print_reversal(result, listed=is_new)
        if result["version"]:
            say(
                f"To take this back: noema undo {result['version']}",
                err=True,
                dim=True,
            )

    show(result, human)
    if result["left"] and not (dry_run or result["changes"]):
        raise click.exceptions.Exit(1)


@command()
@click.argument("versions", nargs=-1, metavar="[VERSION]...")
@_since
@_until
@_by
@_asking
def undo(cortex: Cortex, versions: tuple[str, ...], dry_run: bool, yes: bool, **only: Any) -> None:
    """Take back some changes, and keep the later ones."""
    _carry_out(cortex, partial(cortex.undo, versions, **only), "since", dry_run, yes)


@command()
@click.argument("id", required=False, metavar="[PATH]", shell_complete=trace_ids)
@click.option("--as-of", metavar="TIME", help="Such as 2026-03-29T14:00, 90m or yesterday.")
@click.option("--version", help="From `noema log PATH`.")
@_asking
def restore(
    cortex: Cortex, id: str | None, as_of: str | None, version: str | None, dry_run: bool, yes: bool
) -> None:
    """Put a note, a folder or everything back as it was."""
    if as_of is not None and version is None:
        _carry_out(
            cortex, partial(cortex.restore_as_of, path=id, as_of=as_of), "as_of", dry_run, yes
        )
        return
    if id is None or as_of is not None or dry_run:
        raise click.UsageError("Give --as-of TIME, or else a trace and perhaps its --version.")
    before = cortex.revision()
    trace = cortex.restore(id, version)
    is_same = version and cortex.revision() == before
    done("Nothing changed, because that is the text of" if is_same else "Restored", trace)


@command()
@id_argument
def recover(cortex: Cortex, id: str) -> None:
    """Bring a trace, or all of a folder, back from the trash."""
    try:
        trace = cortex.recover(id)
    except NotFoundError as no_trace:
        try:
            result = cortex.recover_folder(id)
        except NotFoundError:
            raise no_trace from None
        show(result, lambda: _print_reversal(result))
    else:
        done("Recovered", trace)
