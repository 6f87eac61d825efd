"""One observation for each transcript, and one trace for each failure that was fixed in it."""

from collections.abc import Iterator
from pathlib import Path

from noema_node.importers import claude, codex, records, sessions
from noema_node.importers.drafts import Draft, Skipped, portable
from noema_node.importers.facts import Fact, Facts, Gotcha
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.recall import project as projects

_FORMATS = {"Sessions": sessions, "Codex": codex, "Claude Code": claude}


def drafts(path: Path, skipped: Skipped) -> Iterator[Draft]:
    if not path.is_dir():
        yield from _of_file(path, skipped)
        return
    for file in sorted(path.rglob("*")):
        if file.name.endswith((".jsonl", ".jsonl.zst")) and file.is_file():
            try:
                yield from _of_file(file, skipped)
            except (NoemaError, OSError):
                skipped["files that are no transcript"] += 1


def _of_file(path: Path, skipped: Skipped) -> Iterator[Draft]:
    facts, agent, started, first = Facts(), "", None, ""
    for citation, data in records.read(path, skipped):
        name = next((name for name, form in _FORMATS.items() if form.recognises(data)), "")
        try:
            for step in _FORMATS[name].steps(data) if name else ():
                facts.take(step, citation)
        except (TypeError, RecursionError):
            name = ""
        skipped["unknown records"] += not name
        agent, first = agent or name, first or citation.hash
        time = (
            facts.session.get("time")
            or data.get("timestamp")
            or records.dig(data, "entry", "timestamp")
        )
        started = started or clock.parse(records.words(time))
    if not agent:
        raise NoemaError(
            f"{path} is not a transcript of Claude Code, Codex or Sessions. It has to be JSON "
            "lines in UTF-8, as those programs write them today."
        )
    if not facts.facts:
        skipped["transcripts with no facts"] += 1
        return
    key, created = facts.session.get("id", first), clock.to_iso(started or 0)
    folder = facts.session.get("cwd", "")
    project = projects.normalise(facts.session.get("remote", ""))
    project = project or (
        projects.of(folder) if Path(folder).is_absolute() and "\0" not in folder else ""
    )
    left_out = f" {facts.count - len(facts.facts)} earlier facts are left out." * (
        facts.count > len(facts.facts)
    )
    observation = Draft(
        [key],
        "session",
        f"Session: {facts.first_request or created[:10]}",
        "observation",
        f"What happened in a session of {agent}.{left_out}\n\n"
        + "\n\n".join(map(_listed, facts.facts)),
        created,
        {"tags": ["transcript"], "project": project, "files": [*facts.files]},
        [fact.evidence for fact in facts.facts],
        [portable(path)],
    )
    yield observation
    yield from (_gotcha(gotcha, observation) for gotcha in facts.gotchas)


def _listed(fact: Fact) -> str:
    return f"- {fact.evidence.label} {fact.evidence.excerpt}"


def _gotcha(gotcha: Gotcha, observation: Draft) -> Draft:
    assert gotcha.success
    chain = [gotcha.failure, *gotcha.fixes, gotcha.success]
    lines = [
        "Problem:",
        _listed(chain[0]),
        "Fix:",
        *map(_listed, gotcha.fixes),
        "Verification:",
        _listed(chain[-1]),
    ]
    said = f"\n\nThe agent said: {gotcha.said}" * bool(gotcha.said)
    return Draft(
        [*observation.key, gotcha.failure.evidence.label],
        "gotcha",
        f"Fixed: {gotcha.error or gotcha.failure.purpose.key}",
        "observation",
        "\n".join(lines) + said,
        observation.created,
        observation.fields
        | {"tags": ["gotcha"], "files": gotcha.files, "derived_from": [observation.id]},
        [fact.evidence for fact in chain],
        observation.origins,
    )
