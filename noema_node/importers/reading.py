"""Read the records of any host's transcript into its facts and its conversation."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from noema_node.importers import claude, codex, gemini, places, records, sessions
from noema_node.importers.conversation import Conversation
from noema_node.importers.drafts import Skipped
from noema_node.importers.facts import Facts
from noema_node.importers.records import Record, Step
from noema_node.model import clock

_FORMATS = {"Sessions": sessions, "Codex": codex, "Gemini CLI": gemini, "Claude Code": claude}
_MOST_REMEMBERED = 10_000


def _format_of(record: Record) -> str:
    return next((name for name, form in _FORMATS.items() if form.recognises(record.data)), "")


def with_steps(source: Iterable[Record]) -> Iterator[tuple[Record, list[Step]]]:
    for record in source:
        steps: list[Step] = []
        with suppress(TypeError, RecursionError):
            steps += _FORMATS[name].steps(record.data) if (name := _format_of(record)) else ()
        yield record, steps


def touched(step: Step) -> list[str]:
    """The folders and files that a step names. Those in a shell command are not seen."""
    return [*step.files, *(value for key, value in step.more if key in ("cwd", "path"))]


class Session:
    """`agent` is empty if no record was of a known format. `first` is the first record's hash.

    With `is_part`, other turns were in other projects. A summary covers those too, and is left out.
    """

    def __init__(
        self, source: Iterable[Record], skipped: Skipped, folder: str = "", is_part: bool = False
    ) -> None:
        self.facts, self.conversation = Facts(folder), Conversation(folder, is_part)
        self.is_opted_out = self.has_moved = False
        self._opts_out = lru_cache(1000)(places.is_opted_out)
        self.agent = self.first = ""
        self.started: int | None = None
        self._seen: dict[str, None] = {}
        for record in source:
            name = self._take(record)
            skipped["unknown records"] += not name
            self.agent, self.first = self.agent or name, self.first or record.citation.hash
            time = (
                self.facts.session.get("time")
                or record.data.get("timestamp")
                or records.dig(record.data, "entry", "timestamp")
            )
            self.started = self.started or clock.parse(records.words(time))

    def _take(self, record: Record) -> str:
        if record is records.GAP:
            # What was open before it may have been finished in the part that was not read.
            self.facts.drop_failures()
            self.conversation.todo.clear()
        name = _format_of(record)
        try:
            for step in _FORMATS[name].steps(record.data) if name else ():
                if step.kind == "model input" and not self.facts.session:
                    # It may be injected, so it counts only in an export that has dropped the
                    # session's set-up, and with that the events which have the user's own words.
                    step = step._replace(kind="interjection")
                if not (step.once and self._is_repeated(step.once)):
                    self.facts.take(step, record.citation)
                    self.conversation.take(step, record.citation)
                    self._note(step)
        except (TypeError, RecursionError):
            return ""
        return name

    def _note(self, step: Step) -> None:
        self.is_opted_out = self.is_opted_out or any(map(self._opts_out, touched(step)))
        if folder := dict(step.more).get("cwd"):
            self.has_moved = self.has_moved or folder != self.facts.session["cwd"]
        if step.kind == "result" and (fact := self.facts.facts[-1:]):
            self.conversation.exchanges[-1].passed = (fact[0].kind, fact[0].outcome) == (
                "test",
                "passed",
            )

    def _is_repeated(self, key: str) -> bool:
        was_seen, self._seen[key] = key in self._seen, None
        if len(self._seen) > _MOST_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        return was_seen
