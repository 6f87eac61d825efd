"""What each host sends to a hook, and the form in which it wants the answer."""

import json
import os
import re
from contextlib import suppress
from io import BufferedIOBase
from typing import Any, NamedTuple

from noema_node.api import NoemaError
from noema_node.api.vocabulary import MESSAGE_BYTES
from noema_node.frontends.hosts.catalog import HOSTS, READING, SAVING

_EVENTS = {event.replace("-", ""): event for event in READING + SAVING} | {
    "prompt": "user-prompt-submit"
}
_CHUNK = 1 << 20
# With no terminal, Gemini CLI puts what the first hook said before the user's own words.
_HOOK_CONTEXT = re.compile(r"\A<hook_context>.*?</hook_context>\s*", re.S)


class Message(NamedTuple):
    session: str
    folder: str
    transcript: str
    prompt: str
    answer: str
    summary: str
    # The session goes on with its earlier context, which a clear or a compaction would have lost.
    resumed: bool
    # VS Code and Cursor also run the hooks that they find in Claude Code's settings.
    is_from_editor: bool


def event_named(word: str) -> str:
    if event := _EVENTS.get(re.sub("[-_]", "", word.lower())):
        return event
    raise NoemaError(f"There is no event {word!r}. Give one of {', '.join(READING + SAVING)}")


def read(stream: BufferedIOBase) -> dict[str, Any]:
    """One JSON object, without waiting for the end of a stream that the host leaves open."""
    data = bytearray()
    while chunk := stream.read1(_CHUNK):
        # The excess is still read, so that the host's write does not fail.
        if len(data) <= MESSAGE_BYTES:
            data += chunk
            if chunk.rstrip().endswith(b"}"):
                with suppress(ValueError):
                    return _object(data)
    if len(data) > MESSAGE_BYTES:
        raise NoemaError("The host's message is too large")
    return _object(data) if data.strip() else {}


def _object(data: bytearray) -> dict[str, Any]:
    # PowerShell puts a byte order mark before what it pipes.
    value = json.loads(data.decode("utf-8-sig", "replace"))
    if not isinstance(value, dict):
        raise ValueError("The host's message is not a JSON object")
    return value


def _text(*values: Any) -> str:
    """The first that is text. JavaScript may cut a string within a surrogate pair."""
    found = next((value for value in values if value and isinstance(value, str)), "")
    return found.encode(errors="replace").decode()


def parse(sent: dict[str, Any]) -> Message:
    roots = sent.get("workspace_roots")
    root = _text(*roots) if isinstance(roots, list) else ""
    return Message(
        session=_text(*map(sent.get, ("conversation_id", "session_id", "sessionId"))),
        # Cursor runs a hook in ~/.cursor, and on Windows writes a root as /c:/work.
        folder=_text(re.sub(r"^/(?=[A-Za-z]:)", "", root), sent.get("cwd")) or ".",
        transcript=_text(sent.get("transcript_path")),
        prompt=_HOOK_CONTEXT.sub("", _text(sent.get("prompt"))),
        answer=_text(*map(sent.get, ("last_assistant_message", "prompt_response", "text"))),
        summary=_text(sent.get("compact_summary")),
        resumed=sent.get("source") == "resume",
        # Claude Code sends no time, and always sets that variable.
        is_from_editor="cursor_version" in sent
        or ("timestamp" in sent and "CLAUDE_PROJECT_DIR" not in os.environ),
    )


def answer(host: str | None, event: str, context: str) -> str:
    """With no host named, the answer is plain text, as Claude Code also accepts."""
    if not host:
        return context
    if host == "cursor":
        return json.dumps({"continue": True} | ({"additional_context": context} if context else {}))
    if not context:
        return "{}"
    hooks = HOSTS[host].hooks if host in HOSTS else None
    name = (hooks and hooks.names.get(event)) or event.title().replace("-", "")
    return json.dumps({"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}})
