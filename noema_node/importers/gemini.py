"""Gemini CLI's chats. A message is written again whenever it changes."""

import re
from collections.abc import Iterator
from typing import Any

from noema_node.importers import prose
from noema_node.importers.records import Step, dig, parsed, words

_KINDS = ("user", "gemini", "info", "error", "warning")


def recognises(data: dict[str, Any]) -> bool:
    is_message = data.get("type") in _KINDS and "id" in data and "content" in data
    return is_message or any(key in data for key in ("projectHash", "$set", "$rewindTo"))


def _call(call: Any) -> Iterator[Step]:
    call_id, given = words(dig(call, "id")), dig(call, "args")
    responses = (dig(part, "functionResponse", "response") for part in dig(call, "result") or ())
    output = "\n".join(words(dig(one, "output") or dig(one, "error")) for one in responses)
    failed = dig(call, "status") == "error"
    match dig(call, "name"):
        case "run_shell_command":
            yield Step("call", call=call_id, command=words(dig(given, "command")))
            codes = re.findall(r"(?m)^Exit Code: (-?\d{1,9})$", output)
            code = int(codes[-1]) if codes else None if failed else 0
            text = re.sub(r"(?m)^(?:Output: |(?:Exit Code|Process Group PGID): .*)", "", output)
            yield Step("result", text, call_id, exit=code, failed=failed or bool(code))
            return
        case "replace" | "write_file" if path := words(dig(given, "file_path")):
            yield Step("call", words(dig(given, "new_string")), call_id, files=(path,))
        case "write_todos":
            yield Step.todo(dig(given, "todos"), "description")
        case "ask_user":
            for number, question in enumerate(dig(given, "questions") or ()):
                if answer := words(dig(parsed(output), "answers", str(number))):
                    yield from (
                        Step("question", words(dig(question, "question"))),
                        Step("answer", answer),
                    )
    yield Step("result", call=call_id, failed=failed)


def _message(message: Any) -> Iterator[Step]:
    name, kind = words(dig(message, "id")), dig(message, "type")
    content = dig(message, "displayContent") or dig(message, "content")
    parts = content if isinstance(content, list) else [content]
    text = words([part for part in parts if not dig(part, "thought")])
    if kind == "user":
        typed = prose.without_injected(text).partition("--- Content from referenced files")[0]
        yield Step("request", typed, once=name)
    elif kind == "gemini":
        yield Step("said", text, once=f"{name} {len(text)}")
        for call in dig(message, "toolCalls") or ():
            if dig(call, "status") in ("success", "error"):
                for number, step in enumerate(_call(call)):
                    yield step._replace(once=f"{name} {dig(call, 'id')} {number}")


def steps(data: dict[str, Any]) -> Iterator[Step]:
    if "projectHash" in data:
        about = ("id", words(data.get("sessionId"))), ("time", words(data.get("startTime")))
        yield Step("session", more=about)
    for message in data.get("messages") or dig(data, "$set", "messages") or [data]:
        yield from _message(message)
