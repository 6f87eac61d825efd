"""Claude Code's transcripts."""

import re
from collections.abc import Iterator
from typing import Any

from noema_node.importers.records import Step, dig, words

_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_INJECTED = re.compile(
    r"<(system-reminder|[\w-]+-hook|local-command-\w+|command-\w+|bash-\w+|ide_\w+|task-notification)>.*?(?:</\1>|\Z)",
    re.S,
)
_NOT_RUN = (
    "The user doesn't want",
    "Permission to use",
    "[Request interrupted",
    "Command running in background",
)


def recognises(data: dict[str, Any]) -> bool:
    return "sessionId" in data or (data.get("type") in ("user", "assistant") and "message" in data)


def call(call_id: str, name: str, given: Any) -> Iterator[Step]:
    if name in ("Bash", "PowerShell"):
        yield Step("call", call=call_id, command=words(dig(given, "command")))
    elif name in _EDITORS and (
        path := words(dig(given, "file_path") or dig(given, "notebook_path"))
    ):
        yield Step("call", words(dig(given, "new_string")), call_id, files=(path,))


def result(call_id: str, text: str, failed: bool) -> Step:
    """There is no field for the exit code, and an error may be the user's refusal."""
    if text.startswith(_NOT_RUN):
        return Step("result", call=call_id, more=(("not run", ""),))
    code = re.match(r"(?:Error: )?Exit code (-?\d{1,9})\s*", text) if failed else None
    if code:
        return Step("result", text[code.end() :], call_id, exit=int(code[1]), failed=True)
    return Step("result", text, call_id, exit=None if failed else 0, failed=failed)


def steps(data: dict[str, Any]) -> Iterator[Step]:
    if session := words(data.get("sessionId")):
        # A subagent's file has its parent's session id.
        about = ("id", session + words(data.get("agentId"))), ("cwd", words(data.get("cwd")))
        yield Step("session", more=about)
    content = dig(data, "message", "content")
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
    own_words = not any(map(data.get, ("isMeta", "isSidechain", "isCompactSummary")))
    for block in blocks:
        match dig(block, "type"):
            case "text" if data.get("type") == "assistant":
                yield Step("said", words(block))
            case "text" if data.get("type") == "user" and own_words:
                if not (text := _INJECTED.sub("", words(block))).startswith(_NOT_RUN):
                    yield Step("request", text)
            case "tool_use":
                yield from call(
                    words(block.get("id")), words(block.get("name")), block.get("input")
                )
            case "tool_result":
                text = _INJECTED.sub("", words(block.get("content")))
                yield result(words(block.get("tool_use_id")), text, block.get("is_error") is True)
