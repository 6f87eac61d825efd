"""Turn a transcript's steps into numbered facts and fixed failures, in constant memory."""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from noema_node.importers import commands
from noema_node.importers.commands import Purpose
from noema_node.importers.drafts import Citation, Evidence, clean
from noema_node.importers.records import Step
from noema_node.recall.pack import without_own_output

MOST_FACTS = 120
_MOST_OPEN = 200
_MOST_GOTCHAS = 40
_MOST_FIXES = 8
_SPELT = re.compile(r"\[(\w+)(?: (passed|failed))?(?:, exit -?\d+)?\] (?:`([^`]*)`?)?")


class Fact(NamedTuple):
    """`kind` is request, edit, command or test. `outcome` is passed, failed or unknown."""

    evidence: Evidence
    kind: str
    outcome: str
    purpose: Purpose

    @property
    def shown(self) -> str:
        return self.evidence.excerpt.partition("] ")[2]

    @property
    def only_looks(self) -> bool:
        return self.kind == "command" and not self.purpose.key

    @classmethod
    def read(cls, evidence: Evidence) -> "Fact":
        kind, outcome, command = (
            found.groups("") if (found := _SPELT.match(evidence.excerpt)) else ("", "", "")
        )
        return cls(evidence, kind, outcome, commands.purpose(command if kind != "edit" else ""))


@dataclass
class Gotcha:
    failure: Fact
    error: str
    fixes: list[Fact] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    said: str = ""
    success: Fact | None = None
    edited_before: list[str] = field(default_factory=list)

    @property
    def is_slip(self) -> bool:
        """The agent broke a file, and mended it with its next edit. That teaches nothing."""
        return len(self.fixes) == 1 and bool(self.files) and self.files == self.edited_before


class Facts:
    def __init__(self, folder: str = "") -> None:
        self.session: dict[str, str] = {}
        self._folder = folder
        self.facts: list[Fact] = []
        self.gotchas: list[Gotcha] = []
        self.files: dict[str, None] = {}
        self.count = 0
        self._calls: dict[str, tuple[Step, Citation]] = {}
        self._early: dict[str, tuple[Step, Citation]] = {}
        self._open: list[Gotcha] = []
        self._has_items = False
        self._just_edited: list[str] = []

    def take(self, step: Step, citation: Citation) -> None:
        if step.kind == "session":
            self.session = {key: value for key, value in step.more if value} | self.session
        elif step.kind == "call":
            self._call(step, citation)
        elif step.kind == "result":
            self._result(step, citation)
        elif step.kind in ("request", "said") and (
            text := clean(without_own_output(step.text[:8000]), 400)
        ):
            if step.kind == "request":
                self._add("request", "", None, text, [citation])
            for gotcha in (*self._open, *self.gotchas[-1:]) if step.kind == "said" else ():
                # What it said on the way to the fix, or else just after.
                gotcha.said = (
                    gotcha.said if gotcha.said and (gotcha.fixes or gotcha.success) else text
                )

    def failing(self) -> list[Fact]:
        """The test runs that failed, and that no later run has made good."""
        return [gotcha.failure for gotcha in self._open if gotcha.failure.kind == "test"]

    def passing(self) -> list[Fact]:
        """The last run of each test, if it passed and no file has been edited since."""
        since = takewhile(lambda fact: fact.kind != "edit", reversed(self.facts))
        last = {fact.purpose.key: fact for fact in [*since][::-1] if fact.kind == "test"}
        return [fact for fact in last.values() if fact.outcome == "passed"]

    def drop_failures(self) -> None:
        self._open.clear()

    def _call(self, step: Step, citation: Citation) -> None:
        more = dict(step.more)
        if "item" in more:
            # Newer rollouts tell of each command twice, and the item is the exact account.
            self._has_items = True
            self._calls.clear()
        elif self._has_items:
            return
        elif "resumes" in more and (begun := self._calls.pop("session " + more["resumes"], None)):
            step, citation = begun[0]._replace(call=step.call), begun[1]
        _remember(
            self._calls,
            step.call,
            step._replace(text=step.text[:2000], command=step.command[:8000]),
            citation,
        )
        if early := self._early.pop(step.call, None):
            self._result(*early)

    def _result(self, result: Step, citation: Citation) -> None:
        more = dict(result.more)
        if (found := self._calls.pop(result.call, None)) is None:
            _remember(
                self._early, result.call, result._replace(text=result.text[-20_000:]), citation
            )
            return
        call, cited = found[0], [*dict.fromkeys([found[1], citation])]
        if "running" in more:
            _remember(self._calls, "session " + more["running"], *found)
        elif "not run" not in more:
            if call.files and not result.failed:
                self._edited(call, cited)
            if call.command and not re.match(r"\S*noema ", call.command):
                self._ran(call.command, result, cited)

    def _edited(self, call: Step, cited: list[Citation]) -> None:
        paths = [path.replace("\\", "/") for path in call.files[:20]]
        for folder in (self._folder, self.session.get("cwd", "")):
            if root := folder.replace("\\", "/").rstrip("/"):
                paths = [path.removeprefix(f"{root}/") for path in paths]
        paths = [clean(path, 200) for path in paths]
        self._just_edited = paths
        self.files |= dict.fromkeys(paths if len(self.files) < 50 else ())
        change = clean(call.text, 160)
        fact = self._add("edit", "", None, ", ".join(paths) + f": {change}" * bool(change), cited)
        for gotcha in self._open:
            gotcha.fixes = [*gotcha.fixes, fact][-_MOST_FIXES:]
            gotcha.files = [*dict.fromkeys(gotcha.files + paths)][:20]

    def _ran(self, command: str, result: Step, cited: list[Citation]) -> None:
        purpose = commands.purpose(command)
        outcome = commands.verdict(purpose, result.text, result.exit)
        output = without_own_output(result.text)
        detail = (
            commands.complaint(output)
            if outcome == "failed" or result.failed
            else commands.summary(output)
            if purpose.runner
            else ""
        )
        shown = f"`{clean(command, 140).replace('`', chr(39))}`" + f": {clean(detail, 240)}" * bool(
            detail
        )
        fact = self._add(
            "test" if purpose.runner else "command", outcome, result.exit, shown, cited, purpose
        )
        if not purpose.key:
            return
        if outcome == "failed":
            if not any(gotcha.failure.purpose[:4] == purpose[:4] for gotcha in self._open):
                new = Gotcha(fact, clean(detail, 240), edited_before=self._just_edited)
                self._open = [*self._open[-20:], new]
            return
        if purpose.runner and outcome == "passed":
            # The last edit has passed the tests, so it is not what breaks them next.
            self._just_edited = []
        for gotcha in [*self._open]:
            if outcome == "passed" and purpose.covers(gotcha.failure.purpose):
                self._open.remove(gotcha)
                gotcha.success = fact
                # With nothing done in between, it was flaky and not fixed.
                if (
                    gotcha.fixes
                    and not gotcha.is_slip
                    and len(self.gotchas) < _MOST_GOTCHAS
                    and all(gotcha.error != g.error for g in self.gotchas)
                ):
                    self.gotchas.append(gotcha)
            elif not purpose.runner and outcome:
                gotcha.fixes = [*gotcha.fixes, fact][-_MOST_FIXES:]

    def _add(
        self,
        kind: str,
        outcome: str,
        exit: int | None,
        text: str,
        cited: list[Citation],
        purpose: Purpose | None = None,
    ) -> Fact:
        self.count += 1
        label = f"{kind} {outcome}".strip() + f", exit {exit}" * (exit is not None)
        fact = Fact(
            Evidence(f"F{self.count}", cited, f"[{label}] {text}"),
            kind,
            outcome,
            purpose or Purpose(""),
        )
        self.facts.append(fact)
        if len(self.facts) > MOST_FACTS:
            # The oldest of the least telling goes, so the last word on each test stays.
            dull = (f for f in self.facts if f.kind == "command" and f.outcome != "failed")
            self.facts.remove(next(dull, self.facts[1]))
        return fact


def _remember(
    waiting: dict[str, tuple[Step, Citation]], key: str, step: Step, citation: Citation
) -> None:
    waiting[key] = step, citation
    if len(waiting) > _MOST_OPEN:
        del waiting[next(iter(waiting))]
