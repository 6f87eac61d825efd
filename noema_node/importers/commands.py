"""What a shell command is for, and what its output says."""

import re
from typing import NamedTuple

from noema_node.model.text import secrets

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
    r"|tee|source|export|sed -n|git (?:status|diff|log|show|grep|branch|blame|remote(?: -v)?$|rev-parse|ls-files))(?= |$)"
)
_FAILED = re.compile(
    r"\b[1-9]\d* (?:failed|failing|fail$|errors? in )|^(?:FAILED|FAIL\b|--- FAIL)|test result: FAILED",
    re.M,
)
_PASSED = re.compile(r"\b[1-9]\d* (?:passed|passing|pass$)|^(?:OK|PASS|ok)\b|test result: ok", re.M)
_ERRORS = (
    re.compile(
        r"^(?:E +)?[\w.]*(?:Error|Exception)\b.*|^\s*(?:error|fatal|panic)\b.*", re.M | re.I
    ),
    re.compile(r"^.*(?:error|fail|assert|not found|denied|refused|cannot).*", re.M | re.I),
    re.compile(r"\S.*(?=\s*\Z)"),
)
_BROKEN = re.compile(
    r"\berror(?: TS\d+|\[\w+\])?:|Error:|command not found|^Traceback|npm (?:ERR!|error)", re.M
)
_NOT_BUILT = re.compile(r"^error(?:\[E\d+\]:|: could not compile)", re.M)
_CARGO_RESULT = re.compile(r"test result: ok\. (\d{1,9}) passed")
_ASKING = re.compile(r" --(?:collect-only|co|help|version|list|dry-run)\b")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Purpose(NamedTuple):
    """`key` is the part of a command that does its work, and is empty if nothing does.

    `before` is other work that precedes a test run, and `masked` says that the exit code is that
    of something after it, as in a pipe.
    """

    key: str
    runner: str = ""
    folder: str = ""
    before: str = ""
    masked: bool = False

    def covers(self, other: "Purpose") -> bool:
        """Whether this run, passing, shows that the other would: it is the same, or the whole suite."""
        whole = self.key.removeprefix(self.runner).strip() in ("", ".", "./...", "tests", "tests/")
        same = self.key == other.key or (self.runner and self.runner == other.runner and whole)
        # The shell may be in that folder already, so only two that are named can differ.
        elsewhere = self.folder and other.folder and self.folder != other.folder
        return bool(same and not elsewhere and other.before in ("", self.before))


def purpose(command: str) -> Purpose:
    command = re.sub(r"<<-?\s*['\"]?\w.*", "", command[:4000], flags=re.S)
    # A separator between quotes is no separator.
    command = re.sub(
        r"""'[^']*'|"[^"]*\"""", lambda found: re.sub(r"[;|&\n]", " ", found[0]), command
    )
    command = re.sub(r"\d?>>?&?\s*\S+", "", command).strip("; \n")
    working, folder, masked = list[str](), "", False
    for found in re.finditer(r"[^;|\n()]+", command.replace("&&", "()")):
        part = re.sub(rf"^(?:{_WRAPPER})*", "", " ".join(found[0].split()))
        part = re.sub(r" (?:-[qvxs]+|--tb[= ]\S+|--verbose|--quiet)(?= |$)", "", part)
        folder = part[3:].rstrip("/").rpartition("/")[2] if part.startswith("cd ") else folder
        if part and not _LOOKING.match(part) and not _ASKING.search(part):
            masked = bool(re.search(r"[;|\n]", command[found.end() :]))
            if runner := _RUNNER.match(bare := re.sub(r"^(?:python[\d.]* )?(?:\S*/)?", "", part)):
                return Purpose(bare, runner[0], folder, "; ".join(working), masked)
            working.append(part)
    return Purpose("; ".join(working), "", folder, "", masked)


def _end(output: str) -> str:
    """What is kept of it is redacted later. One line of a private key would not be recognised."""
    output = secrets.redact(output[-60_000:]) if "PRIVATE KEY" in output else output
    return _COLOUR.sub("", output[-8000:]).replace("\r\n", "\n")


def verdict(purpose: Purpose, output: str, exit: int | None) -> str:
    """Passed, failed, or nothing. What a command printed counts before a zero that may not be its own."""
    if exit or not (purpose.runner or purpose.masked or (exit is None and purpose.key)):
        return "failed" if exit else "passed" if exit == 0 else ""
    text = _end(output)
    if _FAILED.search(text):
        return "failed"
    if _NOT_BUILT.search(text):
        return "failed"
    if purpose.runner and _PASSED.search(text):
        return "passed"
    if (purpose.masked or exit is None) and _BROKEN.search(text):
        return "failed"
    return "passed" if exit == 0 and not (purpose.runner and purpose.masked) else ""


def complaint(output: str) -> str:
    """The line of a failure that says most."""
    text = "\n".join(line[:400] for line in _end(output).splitlines())
    return next(
        (re.sub(r"^E +", "", found[0].strip()) for p in _ERRORS if (found := p.search(text))), ""
    )


def summary(output: str) -> str:
    # Cargo prints one for each target, and the last is often that of no doc tests.
    if len(counts := _CARGO_RESULT.findall(_COLOUR.sub("", output))) > 1:
        return f"{sum(map(int, counts))} passed in {len(counts)} test targets"
    lines = [line for line in _end(output).splitlines() if _PASSED.search(line)]
    return lines[-1].strip("= ") if lines else ""
