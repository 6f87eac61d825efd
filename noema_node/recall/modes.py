"""What each kind of work wants from memory."""

from collections.abc import Mapping
from typing import NamedTuple


class Mode(NamedTuple):
    """`links` is the share of a score that follows a link. The rest are lifts: 0.5 adds half."""

    budget: int
    links: float
    project: float
    files: float
    recent: float
    kinds: Mapping[str, float]


# `kinds` has types, and tags with a #.
MODES = {
    "default":          Mode(1200, 0.35, 0.2, 0.5, 0.0, {}),
    "debugging":        Mode(1600, 0.35, 0.3, 0.8, 0.2, {"#gotcha": 0.8, "observation": 0.4, "skill": 0.2}),
    "onboarding":       Mode(2400, 0.50, 0.5, 0.2, 0.0, {"context": 0.6, "decision": 0.4, "skill": 0.4}),
    "planning":         Mode(2000, 0.50, 0.3, 0.2, 0.1, {"intent": 0.6, "decision": 0.6, "context": 0.2}),
    "active-task":      Mode(800,  0.30, 0.5, 1.0, 0.6, {"#handoff": 0.8, "intent": 0.4}),
    "review":           Mode(1600, 0.35, 0.3, 1.0, 0.0, {"decision": 0.5, "preference": 0.5, "#gotcha": 0.4}),
    "personal-context": Mode(800,  0.30, 0.0, 0.0, 0.0, {"preference": 1.0, "fact": 0.3}),
}  # fmt: skip
