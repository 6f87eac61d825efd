"""Gather what a session asked, concluded and decided from its steps, in constant memory."""

from dataclasses import dataclass, field
from typing import NamedTuple

from noema_node.importers import instructions, prose
from noema_node.importers.drafts import Citation
from noema_node.importers.records import Step
from noema_node.recall.pack import one_line

_MOST_EXCHANGES = 40
_MOST_SAID = 20
_ANSWER_CHARS = 40
_REPORT_CHARS = 400


class Said(NamedTuple):
    text: str = ""
    cited: tuple[Citation, ...] = ()


@dataclass
class Exchange:
    """A request and the agent's last word on it.

    `progress` is the last thing that it said before more work, and `report` the last long one.
    """

    request: str = ""
    last: Said = field(default_factory=Said)
    report: Said = field(default_factory=Said)
    progress: str = ""
    worked: bool = False
    edited: bool = False

    @property
    def answer(self) -> Said:
        """An agent may write its report, tick off a list, and end with a bare "Done"."""
        is_bare = self.report.text and len(self.last.text) < _REPORT_CHARS // 4
        return self.report if is_bare and self.last.text else self.last

    @property
    def is_request(self) -> bool:
        """Not a greeting, thanks or "go on". Some scripts have no spaces to count words by."""
        return len(self.request.split()) > 2 or len(self.request.encode()) > 15

    @property
    def concludes(self) -> bool:
        has_subject = self.worked or self.is_request or not self.request
        length = len(self.answer.text.encode())
        return has_subject and length >= (_ANSWER_CHARS // 2 if self.edited else _ANSWER_CHARS)


class Conversation:
    def __init__(self) -> None:
        self.exchanges = [Exchange()]
        self.answers: dict[str, Said] = {}
        self.instructions: dict[str, Said] = {}
        self.plan = self.summary = Said()
        self.summary_is_last = False
        self.todo: list[str] = []
        self._questions: dict[str, Said] = {}
        self._editing: list[str] = []
        self._plan_call: str | None = None

    @property
    def requests(self) -> list[str]:
        return [*dict.fromkeys(one.request for one in self.exchanges if one.is_request)]

    @property
    def concluded(self) -> list[Exchange]:
        return [one for one in self.exchanges if one.concludes]

    @property
    def is_empty(self) -> bool:
        return self.exchanges == [Exchange()] and not self.summary.text

    @property
    def is_trivial(self) -> bool:
        edited = any(one.edited for one in self.exchanges)
        return not (edited or self.concluded or self.answers or self.plan.text or self.summary.text)

    def take(self, step: Step, citation: Citation | None = None) -> None:
        now = self.exchanges[-1]
        if step.kind in ("session", "model input") or ("aside", "") in step.more:
            return
        if step.kind in ("call", "result"):
            if step.call == self._plan_call and ("not run", "") in step.more:
                self.plan = Said()
            # What an agent says between its calls is narration.
            now.report = now.last if len(now.last.text) >= _REPORT_CHARS else now.report
            now.progress = now.last.text or now.progress
            now.last, now.worked = Said(), True
            if step.files:
                self._editing = [*self._editing[-_MOST_SAID:], step.call]
            elif (
                step.kind == "result"
                and step.call in self._editing
                and not (step.failed or step.more)
            ):
                now.edited = True
            return
        said = Said(prose.safe(step.text), (citation,) if citation else ())
        match step.kind:
            case "todo":
                self.todo = [one_line(line, 240) for line in said.text.splitlines()[:_MOST_SAID]]
            case "request" | "interjection" if said.text:
                self._asked(said)
            case "said" if said.text:
                now.last, self.summary_is_last = said, False
            case "question":
                _keep(self._questions, step.call, Said(one_line(said.text, 300)))
            case "answer" if said.text and step.call in self._questions:
                text = (
                    f"{self._questions[step.call].text} The user chose: {one_line(said.text, 300)}"
                )
                _keep(self.answers, text, Said(text, said.cited))
            case "plan" if said.text:
                self.plan, self._plan_call = said, step.call or None
            case "summary" if said.text:
                self.summary, self.summary_is_last = said, True

    def was_last_asked(self, prompt: str) -> bool:
        return _request(prose.safe(prompt)) == self.exchanges[-1].request

    def _asked(self, said: Said) -> None:
        for instruction in instructions.find(said.text):
            _keep(self.instructions, instruction, Said(instruction, said.cited))
        request, now = _request(said.text), self.exchanges[-1]
        if request != now.request or now.last.text:
            self.exchanges.append(Exchange(request))
        if len(self.exchanges) > _MOST_EXCHANGES:
            # The first request names the session, so it stays. Of the rest, the slightest goes.
            older = self.exchanges[2 : _MOST_EXCHANGES * 3 // 4]
            self.exchanges.remove(min(older, key=lambda one: len(one.answer.text)))

    def left_open(self) -> list[str]:
        """What the last word leaves open, the agent's own list, and a request with no answer."""
        last = (
            self.concluded[-1].answer
            if self.concluded and not self.summary_is_last
            else self.summary
        )
        now, points = self.exchanges[-1], [*prose.split_open(last.text)[1], *self.todo]
        if now.is_request and not now.last.text and not self.summary_is_last:
            said = f" The agent last said: {one_line(now.progress, 300)}" * bool(now.progress)
            points.insert(0, f"Not finished: {one_line(now.request, 160)}{said}")
        return [*dict.fromkeys(points)]


def _request(text: str) -> str:
    return one_line(prose.without_code(text).strip() or text, 400)


def _keep(kept: dict[str, Said], key: str, said: Said) -> None:
    kept[key] = said
    if len(kept) > _MOST_SAID:
        del kept[next(iter(kept))]
