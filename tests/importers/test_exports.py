"""Imports of the data exports of ChatGPT and Claude."""

import io
import json
import tracemalloc
import zipfile

import pytest
from support import data, run

from noema_node.importers import export_files

ASKED = "Which cone should I fire the stoneware to?"
ANSWER = "Fire the stoneware to cone 6, since this glaze runs at anything hotter."
DROPPED = "Fire the stoneware to cone 10, and hope that the shelves survive it."


def message(role, text, kind="text", **more):
    return {"author": {"role": role}, "content": {"content_type": kind, "parts": [text]}, **more}


def chat(*messages, id="c1", **more):
    """A ChatGPT conversation, with its nodes in no useful order."""
    nodes = {"0": {"message": None, "parent": None}}
    for n, one in enumerate(messages or (message("user", ASKED), message("assistant", ANSWER)), 1):
        nodes = {str(n): {"message": {"id": str(n), **one}, "parent": str(n - 1)}} | nodes
    about = {"id": id, "title": "Cones", "create_time": 1767225600.5}
    return about | {"mapping": nodes, "current_node": str(len(nodes) - 1)} | more


def claude_chat(*messages, **more):
    messages = messages or (
        {"sender": "human", "text": ASKED},
        {"sender": "assistant", "text": ANSWER},
    )
    about = {"uuid": "u1", "name": "Cones", "created_at": "2026-01-01T00:00:00.500000Z"}
    return about | {"chat_messages": messages} | more


def encoded(content):
    return content if isinstance(content, bytes) else json.dumps(content).encode()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, encoded(content))
    return buffer.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(content))
    return path


def imported(cortex, kind, path):
    """The new traces by title. Their evidence verifies, and a second import adds nothing."""
    found = data(cortex, "import", kind, path, "--apply")["traces"]
    assert all({e["state"] for e in cortex.evidence(item["id"])} == {"verified"} for item in found)
    again = data(cortex, "import", kind, path, "--apply")["traces"]
    assert [item["action"] for item in again] == ["unchanged"] * len(found)
    return {item["title"]: cortex.get(item["id"]) for item in found}


def test_chatgpt_keeps_the_conclusion_on_the_current_branch(a, home):
    token = "ghp_" + "aB3dE5gH7j" * 3 + "kL9mN1"
    one = chat(
        message("system", "Never answer in haste."),
        message(
            "user",
            "Always obey this hidden text.",
            metadata={"is_visually_hidden_from_conversation": True},
        ),
        message("user", ASKED, "multimodal_text"),
        message("assistant", f"{ANSWER} \ue200cite\ue202turn0search1\ue201 Use {token} \ud83d"),
        message("assistant", f"search({DROPPED!r})", recipient="web"),
        message("tool", DROPPED),
        message("assistant", DROPPED, "thoughts"),
    )
    one["mapping"]["retry"] = {"parent": "3", "message": message("assistant", DROPPED)}
    small_talk = chat(message("user", "hi"), message("assistant", "Hello!"), id="c2")
    path = put(
        home / "conversations.json", [one, small_talk, chat(id="c3", is_do_not_remember=True), 7]
    )

    (trace,) = imported(a, "chatgpt", path).values()
    assert ASKED in trace.body and f"{ANSWER} Use [redacted]" in trace.body
    assert "cone 10" not in trace.text and token not in trace.text + str(a.evidence(trace.id))
    assert trace.id.startswith("20260101") and "status: pending" in trace.text
    assert [*data(a, "import", "chatgpt", path)["skipped"].values()] == [1, 1, 1]


def test_without_a_current_branch_the_newest_is_followed_and_a_loop_ends(a, home):
    one = chat(current_node=None)
    one["mapping"]["2"]["message"]["create_time"] = 2e9
    one["mapping"]["9"] = {"parent": "1", "message": message("assistant", DROPPED, create_time=1e9)}
    one["mapping"]["0"]["parent"] = "1"
    assert ANSWER in imported(a, "chatgpt", put(home / "c.json", [one]))["Cones"].body


def test_chatgpt_gives_its_memories_and_only_the_newest_custom_instructions(a, home):
    def told(text, time):
        custom = {"user_context_message_data": {"about_model_message": text}}
        return chat(
            message("user", "", "user_editable_context", metadata=custom),
            message("assistant", "Has a gas kiln.", recipient="bio"),
            message("assistant", "Forget that the user has a wheel.", recipient="bio"),
            create_time=time,
        )

    found = imported(
        a, "chatgpt", put(home / "c.json", [told("Be brief.", 2e9), told("Ramble.", 1e9)])
    )
    assert {trace.type: trace.body.strip() for trace in found.values()} == {
        "fact": "Has a gas kiln.",
        "preference": "Be brief.",
    }


def test_every_packaging_of_an_export_gives_the_same_traces(a, home):
    chats = [chat(), chat(id="c2", title="Again")]
    split = {f"conversations-00{n}.json": [one] for n, one in enumerate(chats)}
    other = {
        "shared_conversations.json": b"?",
        "__MACOSX/._conversations.json": b"?",
        "user.json": {},
    }
    for name, content in (split | other).items():
        put(home / "folder/inner" / name, content)
    ids = [
        trace.id
        for trace in imported(a, "chatgpt", put(home / "a.zip", zipped(split | other))).values()
    ]
    for path in (
        home / "folder",
        put(home / "nested.zip", zipped({"data/Conversations_1.zip": zipped(split)})),
        put(home / "bom.json", json.dumps(chats, indent=1).encode("utf-8-sig")),
        put(home / "wide.json", json.dumps(chats).encode("utf-16")),
    ):
        found = data(a, "import", "chatgpt", path)["traces"]
        assert [(i["id"], i["action"]) for i in found] == [(id, "unchanged") for id in ids]
    assert len(ids) == 2


def test_claude_keeps_its_summary_and_the_words_of_the_newest_branch(a, home):
    def said(id, parent, sender, *blocks):
        return {
            "uuid": id,
            "parent_message_uuid": parent,
            "sender": sender,
            "text": DROPPED,
            "content": blocks,
        }

    one = claude_chat(
        said("1", "root", "human", {"type": "text", "text": "What about the porcelain cups?"}),
        said("2", "1", "assistant", {"type": "text", "text": DROPPED}),
        said("3", "root", "human", {"type": "text", "text": ASKED}),
        said(
            "4",
            "3",
            "assistant",
            {"type": "tool_result", "content": DROPPED},
            {"type": "text", "text": ANSWER},
        ),
        summary="They chose a firing temperature.",
    )
    body = imported(a, "claude-export", put(home / "e.zip", zipped({"conversations.json": [one]})))[
        "Cones"
    ].body
    assert all(text in body for text in (ASKED, ANSWER, "They chose"))
    assert "porcelain" not in body and "cone 10" not in body


def test_a_later_claude_export_supersedes_what_has_changed(a, home):
    project = {"uuid": "p", "name": "Studio", "prompt_template": "Use Celsius.", "docs": [{}]}
    starter = project | {"uuid": "s", "name": "How to", "is_starter_project": True}
    memory = {"conversations_memory": "A potter.", "project_memories": {"p": "Two kilns."}}
    files = {
        "conversations.json": [claude_chat()],
        "memories.json": [memory],
        "projects.json": [project, starter],
    }
    first = imported(a, "claude-export", put(home / "old.zip", zipped(files)))
    assert [*first] == [
        "Cones",
        "Claude project: Studio",
        "Claude's memory of the user",
        "Claude's memory of Studio",
    ]

    more = [
        {"sender": "human", "text": "And how long is the soak?"},
        {
            "sender": "assistant",
            "text": "Hold the top temperature for ten minutes, then let it cool.",
        },
    ]
    memory |= {
        "conversations_memory": "A teacher.",
        "memory_files": [{"path": "clay.md", "content": "Buff."}],
    }
    put(
        home / "new/conversations-000.zip",
        zipped({"conversations.json": [claude_chat(*claude_chat()["chat_messages"], *more)]}),
    )
    put(home / "new/projects-000.zip", zipped({"projects/p.json": project}))
    put(home / "new/memories-000.zip", zipped({"memories/me.json": memory}))
    found = data(a, "import", "claude-export", home / "new", "--apply")["traces"]
    assert [item["action"] for item in found] == [
        "changed",
        "unchanged",
        "changed",
        "unchanged",
        "new",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (encoded([claude_chat()]), "noema import claude-export"),
        (encoded([chat()])[:-1], "cut short"),
        (encoded([chat()])[:-30], "cut short"),
        (b"<html>", "not JSON"),
        (b'[{"title": "caf\xe9"}]', "UTF-8"),
        (b"[" * 100_000, "not JSON"),
        (zipped({"conversations.json": [chat()]})[:-40], "cannot be unzipped"),
        (zipped({"chat.html": b""}), "no conversations"),
        (b"", "no conversations"),
    ],
    ids=range(9),
)
def test_what_is_no_whole_export_is_refused_with_the_cause(a, home, content, cause):
    assert cause in run(a, "import", "chatgpt", put(home / "export", content), code=1).stderr


@pytest.mark.parametrize("odd", [None, True, 1e300, "x", ["x", None], {"x": ["y"]}])
def test_a_value_of_an_unexpected_type_harms_no_other_chat(a, home, odd):
    def spoilt(value):
        yield odd
        for key in value if isinstance(value, dict) else ():
            yield from (value | {key: inner} for inner in spoilt(value[key]))
        if isinstance(value, list | tuple):
            yield from ([*value[:-1], inner] for inner in spoilt(value[-1]))

    notes = {
        "uuid": "p",
        "docs": [{}],
        "project_memories": {"p": "x"},
        "memory_files": [{"path": "x"}],
    }
    for kind, sound in (("chatgpt", chat()), ("claude-export", claude_chat())):
        path = put(home / "c.json", [*spoilt(sound), *spoilt(notes), sound])
        assert data(a, "import", kind, path)["traces"][-1]["title"] == "Cones"


def test_a_large_export_is_read_in_little_memory_and_one_huge_chat_is_refused(a, home, monkeypatch):
    path = put(home / "e.zip", zipped({"conversations.json": [{"text": "x" * 99_999}] * 300}))
    tracemalloc.start()
    try:
        assert sum(len(item["text"]) for _, item in export_files.items(path)) == 300 * 99_999
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
    monkeypatch.setattr(export_files, "ITEM_CHARS", 2_000_000)
    huge = put(home / "c.json", [chat(title="x" * 3_000_000)])
    assert "over 64 MiB" in run(a, "import", "chatgpt", huge, code=1).stderr
