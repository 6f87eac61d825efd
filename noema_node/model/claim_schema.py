"""What a claim about a session consists of."""

from typing import Any

KINDS = (
    "problem",
    "root_cause",
    "failed_attempt",
    "decision",
    "solution",
    "verification",
    "lesson",
)


OUTCOMES = ("passed", "failed", "none")


CLAIM: dict[str, Any] = {
    "kind": {"type": "string", "enum": [*KINDS]},
    "text": {"type": "string", "maxLength": 500},
    "facts": {"type": "array", "items": {"type": "string"}, "maxItems": 10},
    "outcome": {"type": "string", "enum": [*OUTCOMES]},
}
