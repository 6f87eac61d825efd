"""What a shell command is for, and what its output says."""

import re
from typing import NamedTuple

from ..model import secrets

_WRAPPER = (
    r"(?:\w+=\S*|sudo|time|env|exec|timeout \S+|npx|bunx|(?:uv|poetry|pipenv|pdm|hatch|conda) run(?: --?\S+)*"
    r"|(?:bundle|pnpm|npm) exec|\S*python[\d.]* -m|coverage run -m) +"
)
_RUNNER = re.compile(
    r"(?:pytest|py\.test|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|playwright test"
    r"|(?:cargo|go|deno|bun|dotnet|mix|swift|mvn|mvnw|gradle|gradlew|make|just|rake|bazel) (?:-\S+ )*(?:test|nextest)"
    r"|(?:npm|pnpm|yarn|bun) (?:run )?test[\w:]*|node --test|make check|manage\.py test)(?= |$)"
)
# Commands that only look. Their failures are no lessons, and their successes fix nothing.
_LOOKING = re.compile(
    r"(?:cd|ls|cat|head|tail|grep|rg|find|echo|printf|pwd|which|wc|tree|stat|file|test|\[|true|sleep|diff|nl"
    r"|tee|source|export|sed -n|git (?:status|diff|log|show|grep|branch|blame))(?= |$)"
)
_FAILED = re.compile(
    r"\b[1-9]\d* (?:failed|failing|errors? in )|^(?:FAILED|FAIL\b|--- FAIL)|test result: FAILED",
    re.M,
)
_PASSED = re.compile(r"\b[1-9]\d* (?:passed|passing)|^(?:OK|PASS|ok)\b|test result: ok", re.M)
_ERRORS = (
    re.compile(
        r"^(?:E +)?[\w.]*(?:Error|Exception)\b.*|^\s*(?:error|fatal|panic)\b.*", re.M | re.I
    ),
    re.compile(r"^.*(?:error|fail|assert|not found|denied|refused|cannot).*", re.M | re.I),
    re.compile(r"\S.*(?=\s*\Z)"),
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Purpose(NamedTuple):
    """`key` is the part of a command that does its work. It is empty if nothing does."""

    key: str
    runner: str

    def covers(self, other: "Purpose") -> bool:
        """Whether this run, passing, shows that the other would: it is the same, or the whole suite."""
        whole = self.key.removeprefix(self.runner).strip() in ("", ".", "./...", "tests", "tests/")
        return self.key == other.key or bool(self.runner and self.runner == other.runner and whole)


def purpose(command: str) -> Purpose:
    command = re.sub(r"<<-?\s*['\"]?\w.*", "", command[:4000], flags=re.S)
    # A separator between quotes is no separator.
    command = re.sub(
        r"""'[^']*'|"[^"]*\"""", lambda found: re.sub(r"[;|&\n]", " ", found[0]), command
    )
    working = []
    for part in re.split(r"&&|[;|\n()]", re.sub(r"\d?>>?&?\s*\S+", "", command)):
        part = re.sub(rf"^(?:{_WRAPPER})*", "", " ".join(part.split()))
        part = re.sub(r" (?:-[qvxs]+|--tb[= ]\S+|--verbose|--quiet)(?= |$)", "", part)
        if runner := _RUNNER.match(bare := re.sub(r"^(?:python[\d.]* )?(?:\S*/)?", "", part)):
            return Purpose(bare, runner[0])
        if part and not _LOOKING.match(part):
            working.append(part)
    return Purpose("; ".join(working), "")


def _end(output: str) -> str:
    return _COLOUR.sub("", secrets.redact(output[-60_000:]))[-20_000:].replace("\r\n", "\n")


def verdict(output: str, exit: int | None) -> str:
    """Of a test run. A pipe hides its exit code, so what it printed comes first."""
    text = _end(output)
    if exit or _FAILED.search(text):
        return "failed"
    return "passed" if exit == 0 or _PASSED.search(text) else ""


def complaint(output: str) -> str:
    """The line of a failure that says most."""
    text = "\n".join(line[:400] for line in _end(output).splitlines())
    return next(
        (re.sub(r"^E +", "", found[0].strip()) for p in _ERRORS if (found := p.search(text))), ""
    )


def summary(output: str) -> str:
    lines = [line for line in _end(output).splitlines() if _PASSED.search(line)]
    return lines[-1].strip("= ") if lines else ""
