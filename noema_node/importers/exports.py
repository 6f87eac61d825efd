"""The data exports of ChatGPT and Claude: chats, and what each service was told to remember."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from noema_node.importers import export_files, knowledge, prose
from noema_node.importers.drafts import Citation, Draft, Evidence, Skipped, portable
from noema_node.importers.knowledge import Turn
from noema_node.importers.records import dig, words
from noema_node.model import clock
from noema_node.model.errors import NoemaError

_NAMES = {"chatgpt": "ChatGPT", "claude-export": "Claude"}
SITES = {"chatgpt": "https://chatgpt.com", "claude-export": "https://claude.ai"}
_CLAUDE_KEYS = {
    "chat_messages",
    "prompt_template",
    "docs",
    "conversations_memory",
    "project_memories",
    "memory_files",
}
# ChatGPT marks sources and names with characters that only its own page can show.
_ENTITY = re.compile(r'\ue200entity\ue202\["[^"]*", ?"([^"]*)"[^\ue200\ue201]*\ue201')
_SOURCE_MARK = re.compile(
    r" ?(?:\ue200[^\ue200\ue201]*\ue201|【[^【】†]*†[^【】]*】)|[\ue200-\ue206]"
)
_CUSTOM_INSTRUCTIONS = {
    "about_model_message": ("How ChatGPT was asked to answer", "preference"),
    "about_user_message": ("What ChatGPT was told about the user", "context"),
}
_YEAR_10000 = 253_402_300_800


def _kind_of(item: Any) -> str:
    if isinstance(dig(item, "mapping"), dict):
        return "chatgpt"
    return "claude-export" if isinstance(item, dict) and _CLAUDE_KEYS & item.keys() else ""


def _items(kind: str, path: Path, skipped: Skipped) -> Iterator[tuple[str, Any]]:
    found = False
    for file, item in export_files.items(path):
        if (actual := _kind_of(item)) == kind:
            found = True
            yield portable(file), item
        elif actual and not found and not path.is_dir():
            raise NoemaError(f"{path} is from {_NAMES[actual]}. Run `noema import {actual}` on it.")
        else:
            skipped["unknown records"] += 1
    if not found:
        raise NoemaError(
            f"{path} has no conversations of {_NAMES[kind]}. Name the zip file of its data export, "
            "the unzipped folder, or conversations.json."
        )


def _created(time: Any) -> str:
    """ChatGPT counts seconds, and Claude writes ISO times."""
    if isinstance(time, int | float):
        return clock.to_iso(int(time * 1000)) if 0 < time < _YEAR_10000 else ""
    return clock.to_iso(ms) if (ms := clock.parse(words(time))) else ""


def _turn(role: str, text: str, id: Any) -> Turn:
    return Turn(role, text, Citation.of(words(id), text.encode(errors="replace")))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _branch(nodes: Mapping[str, Any], last: str, parent_key: str) -> list[Any]:
    """The way from the first message to `last`. An edit or a retry leaves other branches behind."""
    way: dict[str, Any] = {}
    while last in nodes and last not in way:
        way[last], last = nodes[last], words(dig(nodes[last], parent_key))
    return [*reversed(way.values())]


def _chat(
    kind: str, origin: str, id: Any, title: Any, time: Any, turns: list[Turn], skipped: Skipped
) -> list[Draft]:
    first = next((turn.citation.hash for turn in turns if turn.citation), "")
    found = knowledge.drafts_of_turns(
        turns,
        key=f"{kind} {words(id) or first}",
        title=words(title),
        created=_created(time),
        tags=["chat"],
        origins=[origin, SITES[kind]],
    )
    if not (drafts := [*found]):
        skipped["chats that conclude nothing"] += 1
    return drafts


def _note(
    kind: str, origin: str, key: str, title: str, text: str, type: str = "context"
) -> Iterator[Draft]:
    """The site is an origin too, so that the text in a later export supersedes this one."""
    if body := prose.safe(text):
        evidence = [Evidence("E1", [Citation.of("memory", text.encode(errors="replace"))], body)]
        yield Draft(
            [kind, key], "memory", title, type, body, "", {}, evidence, [origin, SITES[kind]]
        )


def _chatgpt_messages(chat: Any) -> list[Any]:
    nodes, last = chat["mapping"], words(chat.get("current_node"))
    if last not in nodes:
        ends = nodes.keys() - {words(dig(node, "parent")) for node in nodes.values()}
        times = {id: _created(dig(nodes[id], "message", "create_time")) for id in ends}
        last = max(ends, key=lambda id: (times[id], id), default="")
    return [dig(node, "message") for node in _branch(nodes, last, "parent")]


def _chatgpt_turns(messages: list[Any]) -> Iterator[Turn]:
    """A message to the tool `bio` is a saved memory, and gets that role."""
    for message in messages:
        recipient = dig(message, "recipient") or "all"
        is_text = dig(message, "content", "content_type") in ("text", "multimodal_text")
        is_hidden = dig(message, "metadata", "is_visually_hidden_from_conversation")
        if is_text and (recipient == "bio" or (recipient == "all" and not is_hidden)):
            text = _ENTITY.sub(r"\1", words(dig(message, "content", "parts")))
            role = "bio" if recipient == "bio" else words(dig(message, "author", "role"))
            yield _turn(role, _SOURCE_MARK.sub("", text), dig(message, "id"))


def _custom_instructions(messages: list[Any]) -> Iterator[tuple[str, str]]:
    for message in messages:
        for key in _CUSTOM_INSTRUCTIONS:
            if text := words(dig(message, "metadata", "user_context_message_data", key)):
                yield key, text


def chatgpt(path: Path, skipped: Skipped) -> Iterator[Draft]:
    # Each chat has a copy of the custom instructions as they were then.
    newest: dict[str, tuple[str, str, str]] = {}
    remembered: set[str] = set()
    for origin, chat in _items("chatgpt", path, skipped):
        if chat.get("is_do_not_remember"):
            skipped["chats that ChatGPT was not to remember"] += 1
            continue
        messages, time = _chatgpt_messages(chat), chat.get("create_time")
        turns, id = [*_chatgpt_turns(messages)], chat.get("conversation_id") or chat.get("id")
        yield from _chat("chatgpt", origin, id, chat.get("title"), time, turns, skipped)
        for role, text, _ in turns:
            if role == "bio" and text not in remembered and not text.lower().startswith("forget"):
                remembered.add(text)
                yield from _note("chatgpt", origin, text, text, text, "fact")
        for key, text in _custom_instructions(messages):
            newest[key] = max(newest.get(key, ("", "", "")), (_created(time), text, origin))
    for key, (_, text, origin) in newest.items():
        title, type = _CUSTOM_INSTRUCTIONS[key]
        yield from _note("chatgpt", origin, key, title, text, type)


def _claude_turns(chat: Any) -> Iterator[Turn]:
    messages = _listed(chat.get("chat_messages"))
    # Older exports name no parents. None names the current branch, so the newest is taken.
    if messages and dig(messages[-1], "parent_message_uuid"):
        by_id = {words(dig(message, "uuid")): message for message in messages}
        messages = _branch(by_id, words(messages[-1].get("uuid")), "parent_message_uuid")
    for message in messages:
        # `text` has thinking and tool calls mixed in, wherever there are blocks.
        blocks = _listed(dig(message, "content"))
        said = (words(block) for block in blocks if dig(block, "type") == "text")
        text = "\n".join(said) if blocks else words(dig(message, "text"))
        role = words(dig(message, "sender"))
        yield _turn("user" if role == "human" else role, text, dig(message, "uuid"))


def _claude_notes(item: Any, projects: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """The key, title and text of what a project or the memory says. `projects` gathers names."""
    id, account = words(item.get("uuid")), words(item.get("account_uuid"))
    if "chat_messages" not in item and id and not item.get("is_starter_project"):
        projects[id] = words(item.get("name"))
        text = f"{words(item.get('description'))}\n\n{words(item.get('prompt_template'))}"
        yield id, f"Claude project: {projects[id]}", text
    yield account, "Claude's memory of the user", words(item.get("conversations_memory"))
    memories = item.get("project_memories")
    for id, text in memories.items() if isinstance(memories, dict) else ():
        yield f"memory {id}", f"Claude's memory of {projects.get(id, 'a project')}", words(text)
    for file in _listed(item.get("memory_files")):
        name = words(dig(file, "path"))
        yield f"{account} {name}", f"Claude's memory: {name}", words(dig(file, "content"))


def claude(path: Path, skipped: Skipped) -> Iterator[Draft]:
    kind, projects = "claude-export", dict[str, str]()
    for origin, item in _items(kind, path, skipped):
        skipped["documents of projects"] += len(_listed(item.get("docs")))
        for key, title, text in _claude_notes(item, projects):
            yield from _note(kind, origin, key, title, text)
        if "chat_messages" in item:
            about = item.get("uuid"), item.get("name"), item.get("created_at")
            summary = prose.shortened(prose.safe(words(item.get("summary"))), 2000)
            for draft in _chat(kind, origin, *about, [*_claude_turns(item)], skipped):
                lead = knowledge.section("Summary", summary) if draft.name == "chat" else ""
                yield replace(draft, body=lead + draft.body)


def texts(path: Path) -> Iterator[tuple[str, str]]:
    """Every text in an export that a trace may cite, with its hash."""
    for _, item in export_files.items(path):
        found: list[str] = []
        if (kind := _kind_of(item)) == "chatgpt":
            messages = [dig(node, "message") for node in item["mapping"].values()]
            found += (turn.text for turn in _chatgpt_turns(messages))
            found += (text for _, text in _custom_instructions(messages))
        elif kind:
            found += (turn.text for turn in _claude_turns(item))
            found += (text for *_, text in _claude_notes(item, {}))
        for text in found:
            yield Citation.of("", text.encode(errors="replace")).hash, text
