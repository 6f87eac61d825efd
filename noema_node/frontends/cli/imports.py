"""Commands that bring evidence in, and that work on it."""

import time
from collections import Counter

import click

from noema_node.api import Cortex, NoemaError, NotFoundError, results
from noema_node.api.vocabulary import project_given
from noema_node.frontends.cli import output
from noema_node.frontends.cli.base import command, id_argument
from noema_node.frontends.cli.output import line, plural, say, show, table

_KINDS = (
    "transcript",
    "claude-memory",
    "codex-memory",
    "markdown",
    "git",
    "chatgpt",
    "claude-export",
)
_STATES = {
    "changed": "The source has changed",
    "gone": "The source is gone, or is on another machine",
}


@command("import")
@click.argument("kind", type=click.Choice(_KINDS))
@click.argument("path", type=click.Path())
@click.option("--apply", is_flag=True, help="Write the traces. Without it, this is a preview.")
@click.option("--accept", is_flag=True, help="Skip the review queue.")
@click.option("--project", help="The default is the source's repository.")
def import_source(
    cortex: Cortex, kind: str, path: str, apply: bool, accept: bool, project: str | None
) -> None:
    """Make traces of transcripts, memory files, commits or exported chats."""
    project = project and project_given(project, cortex.path)
    result = cortex.import_from(kind, path, apply=apply, accept=accept, project=project)
    counts = Counter(item["action"] for item in result["traces"])

    def summary() -> None:
        rows = [
            (i["action"], i["type"], i.get("reason") or i["title"])
            for i in result["traces"]
            if i["action"] != "unchanged"
        ]
        table(("", "Type", "Title"), rows, "Nothing new.")
        for what, count in (
            *counts.items(),
            *((f"skipped, {k}", n) for k, n in result["skipped"].items()),
        ):
            say(f"{line(what).capitalize()}: {count:,}", err=True)
        if counts["new"] + counts["changed"] and not (apply and accept):
            say(
                "See `noema review list`." if apply else "This was a preview. --apply writes it.",
                err=True,
            )

    show(result, summary)
    if counts["refused"]:
        raise NoemaError(
            f"{plural(counts['refused'], 'trace')} could not be saved. The others were."
        )


@command()
@id_argument
def evidence(cortex: Cortex, id: str) -> None:
    """Show the records that a trace cites."""
    found = cortex.evidence(id)

    def summary() -> None:
        for item in found:
            good = item["state"] == "verified"
            say(
                line(f"{item['fact']} {item['state']}: {item['record']} in {item['source']}"),
                fg="green" if good else "yellow",
            )
            say(
                f"  {line(item['text'])[:600]}"
                if good
                else f"  {_STATES[item['state']]}. It said: {line(item['excerpt'])}"
            )

    show(found, summary if found else "It cites no evidence.")


@command()
@id_argument
@click.option("--allow-remote", is_flag=True, help="Let a model on another machine read the facts.")
def claims(cortex: Cortex, id: str, allow_remote: bool) -> None:
    """Have the model draw claims from an imported session."""
    result = cortex.claims(id, allow_remote=allow_remote)
    rows = [
        ("admitted", c["label"], c["id"]) if c["admitted"] else ("rejected", c["category"], "")
        for c in result["claims"]
    ]
    show(result, lambda: table(("Claim", "As", "ID"), rows, "The model made no claims."))


def _report(result: results.WorkerRun) -> None:
    output.warn([*map(line, result["notes"])])
    proposed = "".join(f"\n  {trace_id}" for trace_id in result["proposed"])
    show(
        result,
        f"{plural(result['events'], 'event')} handled. Proposed:{proposed or ' nothing.'}",
    )


@command()
@click.argument("name")
@click.option("--once", is_flag=True, help="Stop when nothing is new.")
def worker(cortex: Cortex, name: str, once: bool) -> None:
    """Hand new events to a worker: scout, or one from cortex.md."""
    with cortex.worker(name) as run:
        while True:
            try:
                result = run()
            except NoemaError as error:
                if once or isinstance(error, NotFoundError):
                    raise
                say(line(error), err=True, fg="red")
                time.sleep(30)
                continue
            if once or result["events"]:
                _report(result)
            if once:
                return
            time.sleep(1)
