"""Codex's rollouts, in their three generations."""

import json
import re
import shlex
from collections.abc import Iterator
from typing import Any

from noema_node.importers import prose
from noema_node.importers.records import Step, dig, parsed, words

_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n]+?)(?=\n|\\n|$)")
_ADDED = re.compile(r"^\+(?!\+\+ )(.*)", re.M)
_SCRIPTED = re.compile(r"""\b(?:cmd|command)["']?\s*:\s*("(?:[^"\\]|\\.)*+"|'[^']*'|`[^`]*`)""")
_EXIT = re.compile(r"(?m)^(?:Exit code:? |Process exited with code )(-?\d{1,9})")
_REFUSED = re.compile(r"verification failed|rejected by user|^Script failed", re.M)
_RUNNING = re.compile(r"(?:Process running with session|Script running with cell) ID (\w+)")


def recognises(data: dict[str, Any]) -> bool:
    return data.get("type") in (
        "session_meta",
        "response_item",
        "event_msg",
        "turn_context",
        "compacted",
    )


def _command(value: Any) -> str:
    if not isinstance(value, list):
        return words(value)
    parts = [*map(words, value)]
    return (
        parts[-1]
        if len(parts) > 2 and parts[-2] in ("-lc", "-c", "-Command")
        else shlex.join(parts)
    )


def _patch(call_id: str, patch: str) -> Step:
    return Step(
        "call", "\n".join(_ADDED.findall(patch)), call_id, files=tuple(_PATCHED.findall(patch))
    )


def call(call_id: str, name: str, given: Any) -> Iterator[Step]:
    given = parsed(given)
    if name == "apply_patch":
        yield _patch(call_id, words(dig(given, "input") or given))
    elif name == "exec" and (
        poll := re.search(r"write_stdin\(.*?session_id\W+(\d+)", words(given), re.S)
    ):
        yield Step("call", call=call_id, more=(("resumes", poll[1]),))
    elif name == "exec" and isinstance(given, str):
        # JavaScript that calls tools. Only literal commands can be read out of it.
        commands = [
            json.loads(f) if f[0] == '"' and parsed(f) != f else f[1:-1]
            for f in _SCRIPTED.findall(given)
        ]
        files = tuple(_PATCHED.findall(given))
        yield Step("call", call=call_id, command="; ".join(commands), files=files)
    elif name == "write_stdin":
        yield Step("call", call=call_id, more=(("resumes", str(dig(given, "session_id"))),))
    elif name == "wait" and dig(given, "cell_id") is not None:
        yield Step("call", call=call_id, more=(("resumes", str(given["cell_id"])),))
    elif name == "update_plan":
        yield Step.todo(dig(given, "plan"), "step")
    elif name == "request_user_input":
        for question in dig(given, "questions") or ():
            yield Step(
                "question", words(dig(question, "question")), f"{call_id} {dig(question, 'id')}"
            )
    elif name in ("shell", "shell_command", "exec_command", "local_shell", "container.exec"):
        command = _command(dig(given, "cmd") or dig(given, "command"))
        yield (
            _patch(call_id, command)
            if command.startswith("apply_patch")
            else Step("call", call=call_id, command=command)
        )


def result(call_id: str, output: Any) -> Step:
    text = words(output)
    wrapped = parsed(text) if text.startswith("{") else output
    head, found, rest = text.partition("Output:\n")
    # The status stands before the output, which may itself speak of exit codes.
    stated = _EXIT.search(head if found else text[:300])
    codes = {stated[1]} if stated else set(re.findall(r'"exit_code":\s*(-?\d{1,9})', text))
    # A script that ran several commands has no one code, unless they agree.
    code = int(*codes) if len(codes) == 1 else None
    running = _RUNNING.search(head if found else text[:100]) or re.search(
        r'"session_id":\s*(\d+)', text
    )
    if running and not codes:
        return Step("result", rest, call_id, more=(("running", running[1]),))
    body = words(dig(wrapped, "output") or dig(parsed(rest.strip()), "output")) or (
        rest if found else text
    )
    return Step(
        "result", body, call_id, exit=code, failed=bool(code) or bool(_REFUSED.search(text[:500]))
    )


def _said(text: str) -> Iterator[Step]:
    before, _, rest = text.partition("<proposed_plan>")
    plan, _, after = rest.partition("</proposed_plan>")
    yield Step("said", before + after)
    yield Step("plan", plan)


def _answers(call_id: str, output: Any) -> Iterator[Step]:
    answers = dig(parsed(output), "answers") if words(output).startswith('{"answers"') else None
    for name, answer in answers.items() if isinstance(answers, dict) else ():
        yield Step("answer", words(dig(answer, "answers")), f"{call_id} {name}")


def _item(item: Any) -> Iterator[Step]:
    call_id = words(dig(item, "id") or dig(item, "call_id"))
    match words(dig(item, "type")).lower().replace("_", ""):
        case "usermessage":
            # An editor's extension puts its open files before the request.
            text = words(item.get("message") or item).rpartition("## My request for Codex:")[2]
            yield Step("request", prose.without_injected(text))
        case "plan":
            yield Step("plan", words(item))
        case "agentmessage":
            yield from _said(words(item.get("message") or item))
        case "commandexecution" if item.get("status") != "declined":
            code = item["exit_code"] if type(item.get("exit_code")) is int else None
            yield Step(
                "call", call=call_id, command=_command(item.get("command")), more=(("item", ""),)
            )
            yield Step(
                "result",
                words(item.get("aggregated_output")),
                call_id,
                exit=code,
                failed=bool(code),
            )
        case "filechange" if item.get("status") in (None, "completed"):
            changes = item.get("changes") or ()
            files = tuple(words(dig(change, "path") or change) for change in changes)
            details = changes.values() if isinstance(changes, dict) else changes
            diffs = "\n".join(
                words(dig(one, "unified_diff") or dig(one, "diff")) for one in details
            )
            yield Step(
                "call", "\n".join(_ADDED.findall(diffs)), call_id, files=files, more=(("item", ""),)
            )
            yield Step("result", call=call_id, exit=0)


def steps(data: dict[str, Any]) -> Iterator[Step]:
    payload = data.get("payload")
    call_id = words(dig(payload, "call_id"))
    match data.get("type"), dig(payload, "type"):
        case "session_meta", _:
            remote = words(dig(payload, "git", "repository_url"))
            about = (
                ("id", words(dig(payload, "id"))),
                ("cwd", words(dig(payload, "cwd"))),
                ("remote", remote),
            )
            yield Step("session", more=about)
        case "turn_context", _ if folder := words(dig(payload, "cwd")):
            yield Step("session", more=(("cwd", folder),))
        case "event_msg", kind:
            yield from _item(dig(payload, "item") if kind == "item_completed" else payload)
        case "response_item", "function_call" | "custom_tool_call":
            given = dig(payload, "arguments") or dig(payload, "input")
            yield from call(call_id, words(dig(payload, "name")), given)
        case "response_item", "local_shell_call":
            yield from call(call_id, "local_shell", dig(payload, "action"))
        case "response_item", "function_call_output" | "custom_tool_call_output":
            yield result(call_id, dig(payload, "output"))
            yield from _answers(call_id, dig(payload, "output"))
        case "response_item", "message" if dig(payload, "role") == "assistant":
            yield from _said(words(payload))
        case "response_item", "message" if dig(payload, "role") == "user":
            yield Step("model input", words(payload))
        case "compacted", _:
            # Its first line tells the next model what follows.
            text = words(dig(payload, "message"))
            yield Step("summary", re.sub(r"\AAnother language model.*", "", text))
