"""The traces that a conversation is worth: its conclusions, decisions, plan, summary and rules."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from noema_node.importers import instructions, prose
from noema_node.importers.conversation import Conversation, Said
from noema_node.importers.drafts import Citation, Draft, Evidence
from noema_node.importers.records import Step
from noema_node.model.text.frontmatter import Value
from noema_node.recall.pack import one_line

_ANSWER_CHARS = 1500
_DOCUMENT_CHARS = 8000


class Turn(NamedTuple):
    """`role` is user or assistant. Turns of any other role are skipped."""

    role: str
    text: str
    citation: Citation | None = None


def drafts_of_turns(
    turns: Iterable[Turn],
    *,
    key: str,
    title: str = "",
    created: str = "",
    tags: Sequence[str] = (),
    origins: Sequence[str] = (),
) -> Iterator[Draft]:
    """For a chat with no tools. `key` is its id at its source. A trivial chat gives nothing."""
    conversation = Conversation()
    for turn in turns:
        if kind := {"user": "request", "assistant": "said"}.get(turn.role):
            conversation.take(Step(kind, turn.text), turn.citation)
    evidence = _cited(one.answer for one in conversation.concluded)
    title, fields = title or subject(conversation), dict[str, Value](tags=[*tags])
    chat = Draft(
        [key],
        "chat",
        title,
        "observation",
        account(conversation),
        created,
        fields,
        evidence,
        origins,
    )
    if conversation.concluded:
        yield chat
    yield from beside(chat, conversation, {})


def subject(conversation: Conversation) -> str:
    concluded = (
        one.request or prose.shortened(one.answer.text, 200) for one in conversation.concluded
    )
    # The first request may be a few words that only get the session going.
    telling = (
        one.request
        for one in conversation.exchanges
        if (one.edited or len(one.request.split()) > 4) and one.is_request
        if not (one.only_asks or one.is_recap)
    )
    first = next(telling, "") or next(iter(conversation.requests), "") or next(concluded, "")
    return one_line(first, 100)


def section(heading: str, text: str) -> str:
    return f"## {heading}\n\n{text}\n\n" if text else ""


def listed(points: Iterable[str]) -> str:
    return "\n".join(f"- {point}" for point in points)


def account(conversation: Conversation) -> str:
    """Each request with its conclusion. One that got none is context for the next that did."""
    parts, asked = [], list[str]()
    for one in conversation.exchanges:
        asked += [one.request] * (one.is_request and one.request not in asked)
        if one.concludes:
            is_last = one is conversation.concluded[-1] and not conversation.summary_is_last
            text = prose.split_open(one.answer.text)[0] if is_last else one.answer.text
            heading = "Asked: " + " / ".join(asked[-2:]) if asked else "Concluded"
            parts.append(section(heading, prose.shortened(text, _ANSWER_CHARS)))
            asked = []
    unconcluded = section("Asked", listed(asked[-5:])) if not parts else ""
    return unconcluded + "".join(parts) + section("Open", listed(conversation.left_open()[:10]))


def _cited(said: Iterable[Said]) -> list[Evidence]:
    cited = (one for one in said if one.cited)
    return [Evidence(f"S{n}", one.cited, one.text) for n, one in enumerate(cited, 1)]


def beside(
    main: Draft, conversation: Conversation, project: Mapping[str, Value]
) -> Iterator[Draft]:
    """What stands by itself, apart from the account of the session in `main`."""
    answers, plan, summary = conversation.answers, conversation.plan, conversation.summary
    for name, type, body, said in (
        ("decided", "decision", listed(answers), [*answers.values()]),
        ("plan", "decision", prose.shortened(plan.text, _DOCUMENT_CHARS), [plan]),
        ("summary", "context", prose.shortened(summary.text, _DOCUMENT_CHARS), [summary]),
    ):
        if body:
            own = re.match(r"# +(?:Plan\W+)?(.+)", plan.text) if name == "plan" else None
            title = f"{name.title()}: {own[1] if own else subject(conversation) or body}"
            fields = dict[str, Value](project, tags=[name])
            yield Draft(
                [*main.key, name],
                name,
                title,
                type,
                body,
                main.created,
                fields,
                _cited(said),
                main.origins,
            )
    for rule in conversation.instructions.values():
        draft = instructions.proposal(rule.text, project)
        yield replace(draft, evidence=_cited([rule]), origins=main.origins)
