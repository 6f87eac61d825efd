"""What Claude Code is told at the start of a session and with each prompt."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from noema_node.api import Cortex, Principal
from noema_node.api.vocabulary import project_of

_PROMPT_TOKENS = 400
_MAX_WAIT = 1


def context(
    choices: Sequence[str | None], event: str, message: dict[str, Any], max_sensitivity: str | None
) -> str:
    """`choices` names the agent's own cortex, and then any others that it reads."""
    principal = Principal.agent("hook", max_sensitivity=max_sensitivity, read_only=True)
    with ExitStack() as stack:
        cortex, *also = (
            stack.enter_context(Cortex(choice, principal=principal, max_wait=_MAX_WAIT))
            for choice in choices
        )
        project = project_of(message.get("cwd") or ".", cortex.path)
        match event.lower().replace("-", "").replace("_", ""):
            case "sessionstart":
                return cortex.briefing(project=project, also=also).text
            case "userpromptsubmit" | "prompt":
                # By words alone, because loading a model would delay every prompt by seconds.
                return cortex.recall(
                    str(message.get("prompt") or "")[:2000],
                    budget=_PROMPT_TOKENS,
                    project=project,
                    also=also,
                    lexical=True,
                    strict=True,
                ).text
    return ""
