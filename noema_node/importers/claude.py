"""Claude Code's transcripts."""

import re
from collections.abc import Iterator
from typing import Any

from noema_node.importers import prose
from noema_node.importers.records import Step, dig, words

_EDITORS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
_SUMMARY_FRAME = re.compile(
    r"\A.{0,400}?Summary:\n|\AThis session is being continued[^\n]*"
    r"|<analysis>.*?</analysis>|</?summary>|^Analysis:\n.*?^Summary:\n"
    r"|^(?:If you need specific details|Please continue the conv|Continue the conv).*"
    r"| ?\(disable recaps in /config\)",
    re.S | re.M,
)
_NOT_RUN = (
    "The user doesn't want",
    "Permission to use",
    "[Request interrupted",
    "Command running in background",
    "Stop hook feedback",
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
    elif name == "TodoWrite":
        yield Step.todo(dig(given, "todos"), "content")
    elif name in ("ExitPlanMode", "exit_plan_mode"):
        yield Step("plan", words(dig(given, "plan")), call_id)


def summary(text: str) -> Step:
    """Without the host's words around it."""
    return Step("summary", _SUMMARY_FRAME.sub("", text[:100_000]))


def _slash_command(text: str) -> str:
    """One that asks for work, unlike `/clear` or `/model opus`, which only the host handles."""
    name, arguments = (
        text.partition(f"<command-{tag}>")[2].partition("</command-")[0].strip()
        for tag in ("name", "args")
    )
    asks = text.startswith("<command-message>") or " " in arguments
    return f"{name} {arguments}".strip() if name and asks else ""


def _answers(text: str) -> Iterator[Step]:
    """What the user chose when asked, or said on refusing a call."""
    if re.match(r"(?:User has answered your|Your) questions?\b", text):
        for question, answer in re.findall(r'(?s)"(.+?)"="(.*?)"(?=, "|\.? |\.?$)', text[:8000]):
            yield from (Step("question", question), Step("answer", answer))
    elif text.startswith(_NOT_RUN[0]) and (said := re.search(r"(?s)the user said:\s*(.+)", text)):
        yield Step("interjection", said[1].partition("\n\nNote: ")[0])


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
    if data.get("isCompactSummary") or data.get("subtype") == "away_summary":
        yield summary(words(content or data.get("content")))
        return
    if plan := words(dig(data, "toolUseResult", "plan")):
        yield Step("plan", plan)
    if dig(data, "attachment", "type") == "queued_command" and not data.get("isSidechain"):
        yield Step("interjection", words(dig(data, "attachment", "prompt")))
    if data.get("isApiErrorMessage") or dig(data, "message", "model") == "<synthetic>":
        return
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
    own_words = not any(map(data.get, ("isMeta", "isSidechain")))
    for block in blocks:
        match dig(block, "type"):
            case "text" if data.get("type") == "assistant":
                yield Step("said", words(block), more=(("aside", ""),) * (not own_words))
            case "text" if data.get("type") == "user" and own_words:
                if asked := _slash_command(words(block)[:20_000]):
                    yield Step("interjection", asked)
                elif not (text := prose.without_injected(words(block))).startswith(_NOT_RUN):
                    yield Step("request", text)
            case "tool_use":
                if path := words(dig(block, "input", "file_path") or dig(block, "input", "path")):
                    yield Step("session", more=(("path", path),))
                yield from call(
                    words(block.get("id")), words(block.get("name")), block.get("input")
                )
            case "tool_result":
                text = prose.without_injected(words(block.get("content")))
                yield result(words(block.get("tool_use_id")), text, block.get("is_error") is True)
                yield from _answers(text)
