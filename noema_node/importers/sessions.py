"""The Sessions export, whose tool entries keep the shapes of the agent that made them."""

import re
from collections.abc import Iterator
from typing import Any

from noema_node.importers import claude, codex
from noema_node.importers.records import Step, dig, parsed, words


def recognises(data: dict[str, Any]) -> bool:
    return data.get("schemaVersion") == 1 and data.get("type") in ("session", "relation", "entry")


def steps(data: dict[str, Any]) -> Iterator[Step]:
    if snapshot := data.get("snapshot"):
        about = (
            ("id", words(dig(snapshot, "session", "canonicalId"))),
            ("time", words(dig(snapshot, "createdAt"))),
        )
        yield Step("session", more=about)
    entry = data.get("entry") or data
    segments = [
        s for s in dig(entry, "content") or () if dig(s, "origin") not in ("injected", "system")
    ]
    text, call_id, name = (
        words(segments),
        words(dig(entry, "toolCallId")),
        words(dig(entry, "toolName")),
    )
    match dig(entry, "kind"), dig(entry, "actor"):
        case "tool-call", _:
            given = parsed(text)
            given = (
                {"command": given}
                if isinstance(given, str) and name not in ("exec", "apply_patch")
                else given
            )
            yield from claude.call(call_id, "Bash" if name == "Shell" else name, given)
            yield from codex.call(call_id, name, given)
        case "tool-result", _:
            yield codex.result(call_id, re.sub(r"^Error: ", "", text))
        case "message", "human":
            yield Step("request", text)
        case "message", "model":
            yield Step("said", text)
