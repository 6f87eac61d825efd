"""Read the records of any host's transcript into its facts and its conversation."""

from collections.abc import Iterable

from noema_node.importers import claude, codex, gemini, records, sessions
from noema_node.importers.conversation import Conversation
from noema_node.importers.drafts import Skipped
from noema_node.importers.facts import Facts
from noema_node.importers.records import Record
from noema_node.model import clock

_FORMATS = {"Sessions": sessions, "Codex": codex, "Gemini CLI": gemini, "Claude Code": claude}
_MOST_REMEMBERED = 10_000


class Session:
    """`agent` is empty if no record was of a known format. `first` is the first record's hash."""

    def __init__(self, source: Iterable[Record], skipped: Skipped, folder: str = "") -> None:
        self.facts, self.conversation = Facts(folder), Conversation()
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
        name = next((name for name, form in _FORMATS.items() if form.recognises(record.data)), "")
        try:
            for step in _FORMATS[name].steps(record.data) if name else ():
                if step.kind == "model input" and not self.facts.session:
                    # It may be injected, so it counts only in an export that has dropped the
                    # session's set-up, and with that the events which have the user's own words.
                    step = step._replace(kind="interjection")
                if not (step.once and self._is_repeated(step.once)):
                    self.facts.take(step, record.citation)
                    self.conversation.take(step, record.citation)
        except (TypeError, RecursionError):
            return ""
        return name

    def _is_repeated(self, key: str) -> bool:
        was_seen, self._seen[key] = key in self._seen, None
        if len(self._seen) > _MOST_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        return was_seen
