"""Gather what a session asked, concluded and decided from its steps, in constant memory."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from noema_node.importers import instructions, open_steps, prose
from noema_node.importers.drafts import Citation
from noema_node.importers.records import Step
from noema_node.recall import handoffs
from noema_node.recall.pack import one_line

_MOST_EXCHANGES = 40
_HANDED_PLAN = re.compile(r"\s*Implement the following plan:[\s#]*(?:Plan: *)?(.+)")
_MOST_SAID = 20
_ANSWER_CHARS = 40
_REPORT_CHARS = 400
# Where a host does not tell of tools, only this shows that a short answer is about the project.
_OF_WORK = re.compile(
    r"\w\w[./_][a-z]|`|\b(?:fixed|added|changed|removed|renamed|moved|implemented|updated|wrote)\b",
    re.I,
)
_CHORE = re.compile(r"(?:\S+ ){0,4}(?:commit|push)\b(?: \S+){0,5}", re.I)


class Said(NamedTuple):
    text: str = ""
    cited: tuple[Citation, ...] = ()


@dataclass
class Exchange:
    """A request and the agent's last word on it.

    `progress` is the last thing that it said before more work, and `report` the last long one.
    `passed` says that the last thing it did was a test run, which passed.
    """

    request: str = ""
    last: Said = field(default_factory=Said)
    report: Said = field(default_factory=Said)
    progress: str = ""
    worked: bool = False
    edited: bool = False
    passed: bool = False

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
        is_enough = length >= (_ANSWER_CHARS // 2 if self.edited else _ANSWER_CHARS)
        return has_subject and is_enough and not self.is_recap

    @property
    def is_recap(self) -> bool:
        """The answer to "what was I working on" only repeats an earlier handoff."""
        return not self.edited and handoffs.are_asked_for(self.request) and len(self.request) < 80

    @property
    def is_chore(self) -> bool:
        return not self.edited and bool(_CHORE.fullmatch(self.request))

    @property
    def only_asks(self) -> bool:
        """The agent answered with a question of its own, which later turns have settled."""
        return not self.worked and self.answer.text.endswith("?")

    @property
    def is_small_talk(self) -> bool:
        text = self.answer.text
        is_short = len(text.encode()) < _REPORT_CHARS and not (self.worked or _OF_WORK.search(text))
        return (is_short or self.only_asks) and not prose.split_open(text)[1]

    def after(self, steps: list[str]) -> list[str]:
        """The steps that are open once this turn has replaced or done some."""
        if not self.answer.text or self.is_recap:
            return steps
        if (named := prose.next_steps(self.answer.text)) is not None:
            return named
        if self.edited and open_steps.agrees(self.request) and len(steps) == 1:
            return []
        if self.request.endswith("?") and not self.edited:
            return steps
        return open_steps.undone(steps, prose.split_open(self.answer.text)[0] + " " + self.request)


class Conversation:
    def __init__(self, folder: str = "", skips_summaries: bool = False) -> None:
        self._folders, self._skips_summaries = [folder], skips_summaries
        self._carried: tuple[list[str], Exchange] | None = None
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
        told = not all(one.is_small_talk for one in self.concluded)
        return not (edited or told or self.answers or self.plan.text or self.summary.text)

    def cleaned(self, text: str) -> str:
        text = prose.safe(text)
        for folder in self._folders:
            text = prose.from_folder(text, folder)
        return prose.from_home(text)

    def take(self, step: Step, citation: Citation | None = None) -> None:
        now = self.exchanges[-1]
        if len(self._folders) == 1 and (folder := dict(step.more).get("cwd")):
            self._folders.append(folder)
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
        said = Said(self.cleaned(step.text), (citation,) if citation else ())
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
            case "summary" if said.text and not self._skips_summaries:
                self.summary, self.summary_is_last = said, True

    def was_last_asked(self, prompt: str) -> bool:
        return _request(self.cleaned(prompt)) == self.exchanges[-1].request

    def _asked(self, said: Said) -> None:
        # The steps of a plan that a host hands to a new session are no rules of the user's.
        for instruction in () if _HANDED_PLAN.match(said.text) else instructions.find(said.text):
            _keep(self.instructions, instruction, Said(instruction, said.cited))
        request, now = _request(said.text), self.exchanges[-1]
        if request != now.request or now.last.text:
            self.exchanges.append(Exchange(request))
        if len(self.exchanges) > _MOST_EXCHANGES:
            # The first request names the session, so it stays. Of the rest, the slightest goes.
            older = self.exchanges[2 : _MOST_EXCHANGES * 3 // 4]
            self.exchanges.remove(min(older, key=lambda one: len(one.answer.text)))

    def carry(self, steps: list[str], request: str) -> None:
        """These were open at that request. The turns before it may not all have been read."""
        since = (one for one in reversed(self.exchanges) if one.request == request)
        self._carried = steps, next(since, self.exchanges[-1])

    def next_steps(self) -> list[str]:
        """Those that the agent named, and that no later turn has done or replaced."""
        steps, since = self._carried or ([], self.exchanges[0])
        start = next((n for n, one in enumerate(self.exchanges) if one is since), 0)
        for one in self.exchanges[start:]:
            steps = one.after(steps)
        summarised = prose.next_steps(self.summary.text) if self.summary_is_last else None
        return steps if summarised is None else summarised

    def left_open(self) -> list[str]:
        """A request with no answer, next steps, the last word's caveats, and the agent's list."""
        now, last = self.exchanges[-1], (self.concluded or [Exchange()])[-1]
        text = self.summary.text if self.summary_is_last else last.answer.text
        points = [*self.next_steps(), *prose.caveats(text), *self.todo]
        if self.summary_is_last:
            return [*dict.fromkeys(points)]
        offer = one_line(open_steps.offered(text), 200) if last.worked else ""
        if offer and now is last:
            points.append(f"Offered, and not done: {offer}")
        agreed = offer and open_steps.agrees(now.request) and self.exchanges[-2] is last
        if (now.is_request or agreed) and not (now.last.text or now.is_recap):
            asked = f"the user agreed to this: {offer}" if agreed else prose.ends(now.request, 160)
            said = f" The agent last said: {one_line(now.progress, 300)}" * bool(now.progress)
            is_done = now.edited and now.passed
            points.insert(
                0,
                f"Edited and tested, with no final answer: {asked}"
                if is_done
                else f"Not finished: {asked}{said}",
            )
        return [*dict.fromkeys(points)]


def _request(text: str) -> str:
    if plan := _HANDED_PLAN.match(text):
        text = f"Implement the plan: {plan[1]}"
    return prose.ends(prose.without_code(text).strip() or text, 400)


def _keep(kept: dict[str, Said], key: str, said: Said) -> None:
    kept[key] = said
    if len(kept) > _MOST_SAID:
        del kept[next(iter(kept))]
