"""The traces of a transcript: its account, what stands beside that, and its fixed failures."""

import re
from collections.abc import Iterator
from pathlib import Path

from noema_node.importers import knowledge, places, records
from noema_node.importers.drafts import Draft, Skipped, portable
from noema_node.importers.facts import Fact, Facts, Gotcha
from noema_node.importers.reading import Session, with_steps
from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.recall import project as projects

_SHOWN_FACTS = 8
_MOST_PLACES = 10


def drafts(path: Path, skipped: Skipped) -> Iterator[Draft]:
    if not path.is_dir():
        yield from _of_file(path, skipped)
        return
    for file in sorted(path.rglob("*")):
        if any(map(file.match, ("*.jsonl", "*.jsonl.zst", "session-*.json"))) and file.is_file():
            try:
                yield from _of_file(file, skipped)
            except (NoemaError, OSError):
                skipped["files that are no transcript"] += 1


def _of_file(path: Path, skipped: Skipped) -> Iterator[Draft]:
    session = Session(records.read(path, skipped), skipped)
    if not session.agent:
        raise NoemaError(
            f"{path} is not a transcript of Claude Code, Codex, Gemini CLI or Sessions. It has to "
            "be JSON lines in UTF-8, as those programs write them today."
        )
    if session.is_opted_out or places.is_opted_out(_folder(session.facts, path)):
        skipped[f"transcripts of folders with {places.OPT_OUT}"] += 1
        return
    key, turns = session.facts.session.get("id", session.first), []
    if session.has_moved:
        turns = places.turns(with_steps(records.read(path, Skipped())), places.Places(None))
    folders = [*dict.fromkeys(turn.place for turn in turns if turn.place)]
    if not folders or folders == [places.Places(None).of(_folder(session.facts, path))]:
        yield from _of_session(session, [key], _project(session.facts, path), path, skipped)
        return
    for folder in folders[:_MOST_PLACES]:
        own = places.only_in(folder, turns, records.read(path, Skipped()))
        part = Session(own, Skipped(), folder, is_part=len(folders) > 1)
        keys = [key] if folder == folders[0] else [key, folder]
        yield from _of_session(part, keys, projects.of(folder, or_folder=True), path, skipped)
    skipped["projects beyond a session's first ten"] += len(folders[_MOST_PLACES:])


def _of_session(
    session: Session, key: list[str], name: str, path: Path, skipped: Skipped
) -> Iterator[Draft]:
    facts, conversation = session.facts, session.conversation
    created, project = clock.to_iso(session.started or 0), projects.fields(name)
    telling = _telling(facts)
    observation = Draft(
        key,
        "session",
        f"Session: {knowledge.subject(conversation) or created[:10]}",
        "observation",
        knowledge.account(conversation)
        + knowledge.section("Files changed", ", ".join(facts.files))
        + knowledge.section("Evidence", "\n".join(map(_listed, telling))),
        created,
        {"tags": ["transcript"], **project, "files": [*facts.files]},
        # The last fact says how far the transcript went, so that a shorter copy replaces nothing.
        [fact.evidence for fact in facts.facts if not fact.only_looks or fact is facts.facts[-1]],
        [portable(path)],
    )
    if conversation.is_trivial and not any(
        f.kind == "test" or f.outcome == "failed" for f in telling
    ):
        skipped["transcripts with no facts"] += 1
    else:
        yield observation
    yield from (_gotcha(gotcha, observation) for gotcha in facts.gotchas)
    yield from knowledge.beside(observation, conversation, project)


def _folder(facts: Facts, path: Path) -> str:
    """Gemini CLI names the folder in a file beside its chats."""
    folder = facts.session.get("cwd", "")
    if not folder and (marker := path.absolute().parent.parent / ".project_root").is_file():
        folder = marker.read_text(encoding="utf-8", errors="replace").strip()
    return folder


def _project(facts: Facts, path: Path) -> str:
    folder = _folder(facts, path)
    if not Path(folder).is_absolute() and re.match(r"[A-Za-z]:[\\/]|/", folder):
        # It is from another system, and must not be looked for under the working directory.
        folder = Path.cwd().anchor + folder.replace("\\", "/").replace(":", "").lstrip("/")
    is_named = Path(folder).is_absolute() and "\0" not in folder
    remote = projects.normalise(facts.session.get("remote", ""))
    return remote or (projects.of(folder, None, or_folder=True) if is_named else "")


def _telling(facts: Facts) -> list[Fact]:
    """The facts that a claim would cite: fixed failures, each test's last run, the last command."""
    last_runs = {fact.purpose.key: fact for fact in facts.facts if fact.kind == "test"}
    fixed = [one for g in facts.gotchas[-2:] for one in (g.failure, g.fixes[-1], g.success)]
    wanted = [*fixed, *[*last_runs.values()][-3:]]
    wanted += [fact for fact in facts.facts if fact.purpose.key][-1:]
    return [fact for fact in facts.facts if fact in wanted][-_SHOWN_FACTS:]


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
