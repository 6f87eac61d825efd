"""The last turn of a VS Code chat. Its hooks are given neither the request nor the answer.

The format comes from VS Code's source, which does not promise to keep it.
"""

import json
import os
from contextlib import suppress

_TAIL_BYTES = 4 << 20


def last_turn(transcript: str) -> tuple[str, str]:
    """The request and its answer. Each is empty if the end of the file does not have it."""
    if not os.path.isfile(transcript):
        return "", ""
    with open(transcript, "rb") as file:
        file.seek(max(0, os.path.getsize(transcript) - _TAIL_BYTES))
        lines = file.read(_TAIL_BYTES).splitlines()
    answer = ""
    for line in reversed(lines):
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            record = json.loads(line)
            text = record["data"]["content"].encode(errors="replace").decode()
            if record["type"] == "user.message":
                return text, answer
            if record["type"] == "assistant.message":
                answer = answer or text
    return "", answer
