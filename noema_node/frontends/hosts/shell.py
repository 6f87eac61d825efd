"""A hook is one line for a shell. These turn words into such a line, and back."""

import re
import shlex
import sys

# PowerShell takes curly quotes for straight ones.
_QUOTES = "'‘’‚‛"
_QUOTED = re.compile(rf"'((?:[^{_QUOTES}]|[{_QUOTES}]{{2}})*)'|(\S+)")


def uses_powershell(host: str) -> bool:
    """On Windows, Claude Code runs its hooks in Git Bash."""
    return sys.platform == "win32" and host != "claude-code"


def join(words: list[str], *, powershell: bool) -> str:
    if not powershell:
        return shlex.join(words)
    # A line that needs no quotes means the same to cmd.exe, in case a host uses that.
    line = " ".join(
        word
        if re.fullmatch(r"--[a-z-]+|[A-Za-z][\w.:/\\-]*|-[Pm]", word)
        else "'" + re.sub(f"[{_QUOTES}]", r"\g<0>\g<0>", word) + "'"
        for word in words
    )
    return "& " * line.startswith("'") + line


def split(line: str, *, powershell: bool) -> list[str]:
    """The words of a line that `join` wrote. A line with an open quote has none."""
    if powershell:
        found = _QUOTED.findall(line.removeprefix("& "))
        return [bare or re.sub(f"([{_QUOTES}]).", r"\1", quoted) for quoted, bare in found]
    try:
        return shlex.split(line)
    except ValueError:
        return []
