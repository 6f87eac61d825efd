"""One session, as each kind of transcript records it: a test fails, is fixed, and passes."""

import json

TIME = "2026-03-29T14:23:00.000Z"
TOKEN = "ghp_" + "q7Zx" * 9
REQUEST = f"Почему падает 温室 test? My token is {TOKEN}"
TEST = "cd api && uv run pytest tests/test_auth.py -q 2>&1 | tail -20"
FAILURE = "E   TypeError: can't compare offset-naive and offset-aware datetimes\n1 failed in 0.2s"
FIX = "expires = datetime.now(UTC)"
PATCH = f"*** Begin Patch\n*** Update File: api/auth.py\n@@\n-old\n+{FIX}\n*** End Patch"
# A command with its exit code and output, or None for the edit.
STEPS = [("grep -r expiry .", 1, ""), (TEST, 1, FAILURE), None, (TEST, 0, "3 passed in 0.1s")]


def claude(steps=STEPS):
    def record(kind, content, **more):
        message = {"role": kind, "content": content}
        return {
            "type": kind,
            "sessionId": "s1",
            "cwd": "/nowhere/repo",
            "timestamp": TIME,
            "message": message,
            **more,
        }

    found = [
        {"type": "file-history-snapshot"},
        record("user", "Caveat: not mine", isMeta=True),
        record("user", f"<system-reminder>injected</system-reminder>{REQUEST}"),
    ]
    for number, step in enumerate(steps):
        edit = "Edit", {"file_path": "/nowhere/repo/api/auth.py", "new_string": FIX}
        name, given = ("Bash", {"command": step[0]}) if step else edit
        _, code, output = step or (None, 0, "updated")
        result = {
            "tool_use_id": f"t{number}",
            "content": f"Exit code {code}\n" * bool(code) + output,
        }
        found += [
            record(
                "assistant",
                [{"type": "tool_use", "id": f"t{number}", "name": name, "input": given}],
            ),
            record("user", [{"type": "tool_result", "is_error": bool(code), **result}]),
        ]
    return [one | {"uuid": f"u{number}"} for number, one in enumerate(found)]


def rollout(*payloads):
    meta = {
        "id": "s1",
        "cwd": "/nowhere/repo",
        "git": {"repository_url": "git@github.com:acme/api.git"},
    }
    pairs = (
        ("session_meta", meta),
        ("event_msg", {"type": "user_message", "message": REQUEST}),
        *payloads,
    )
    return [{"timestamp": TIME, "type": kind, "payload": payload} for kind, payload in pairs]


def codex(tool, encode):
    payloads = []
    for number, step in enumerate(STEPS):
        call = (
            tool(step[0])
            if step
            else {"type": "custom_tool_call", "name": "apply_patch", "input": PATCH}
        )
        output = {
            "type": "function_call_output",
            "output": encode(*(step or (0, 0, "Success"))[1:]),
        }
        payloads += [("response_item", item | {"call_id": f"c{number}"}) for item in (call, output)]
    return rollout(*payloads)


def function(name, arguments):
    return lambda command: {
        "type": "function_call",
        "name": name,
        "arguments": json.dumps(arguments(command)),
    }


def script(command):
    return {
        "type": "custom_tool_call",
        "name": "exec",
        "input": f"text(await tools.exec_command({{cmd:{json.dumps(command)}}}))",
    }


def codex_items():
    payloads = []
    for step in STEPS:
        item = {
            "type": "FileChange",
            "changes": {"/nowhere/repo/api/auth.py": {"unified_diff": f"+{FIX}"}},
        }
        if step:
            item = {
                "type": "CommandExecution",
                "command": ["zsh", "-lc", step[0]],
                "exit_code": step[1],
                "aggregated_output": step[2],
            }
        payloads += [
            ("response_item", script(step[0] if step else "") | {"call_id": "c"}),
            ("event_msg", {"type": "item_completed", "item": item | {"id": "i"}}),
            (
                "response_item",
                {"type": "custom_tool_call_output", "call_id": "c", "output": "done"},
            ),
        ]
    return rollout(*payloads)


def export():
    entries = [{"kind": "message", "actor": "human", "text": REQUEST}]
    for number, step in enumerate(STEPS):
        name, given = (
            ("exec_command", json.dumps({"cmd": step[0]})) if step else ("apply_patch", PATCH)
        )
        _, code, output = step or (None, 0, "Success")
        entries += [
            {"kind": "tool-call", "toolCallId": f"c{number}", "toolName": name, "text": given},
            {
                "kind": "tool-result",
                "toolCallId": f"c{number}",
                "text": f"Process exited with code {code}\nOutput:\n{output}",
            },
        ]
    for ordinal, entry in enumerate(entries):
        entry |= {
            "ordinal": ordinal,
            "content": [{"kind": "text", "text": {"text": entry.pop("text")}}],
        }
    snapshot = {"session": {"canonicalId": "codex@x:s1"}, "createdAt": TIME}
    records = [
        {"type": "session", "snapshot": snapshot},
        *({"type": "entry", "entry": e} for e in entries),
    ]
    return [record | {"schemaVersion": 1} for record in records]


FORMS = {
    "claude": claude(),
    "codex shell": codex(
        function("shell", lambda command: {"command": ["bash", "-lc", command]}),
        lambda code, output: json.dumps({"output": output, "metadata": {"exit_code": code}}),
    ),
    "codex exec_command": codex(
        function("exec_command", lambda command: {"cmd": command}),
        lambda code, output: f"Wall time: 1s\nProcess exited with code {code}\nOutput:\n{output}",
    ),
    "codex script": codex(
        script,
        lambda code, output: [
            {"text": "Script completed\nOutput:\n"},
            {"text": json.dumps({"exit_code": code, "output": output})},
        ],
    ),
    "codex items": codex_items(),
    "sessions": export(),
}


def write(path, records):
    path.write_text(
        "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records),
        encoding="utf-8",
    )
    return path


def session(cortex, home, steps=STEPS):
    """Import a transcript of these steps. Returns the id of its observation."""
    path = write(home / "s.jsonl", claude(steps))
    return cortex.import_from("transcript", path, apply=True)["traces"][0]["id"]


def user(text, **more):
    return [{"type": "user", "message": {"content": text}, **more}]


def agent(text, **more):
    return [{"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}, **more}]


def tool(name, given, output="ok", failed=False):
    use = {"type": "tool_use", "id": name, "name": name, "input": given}
    result = {"type": "tool_result", "tool_use_id": name, "content": output, "is_error": failed}
    return [{"type": "assistant", "message": {"content": [use]}}, *user([result])]


def talk(*parts, cwd="/nowhere/repo"):
    """A Claude Code transcript of what `user`, `agent` and `tool` return."""
    common = {"sessionId": "s1", "cwd": str(cwd), "timestamp": TIME}
    return [common | record for part in parts for record in part]


ASKED = "Why does settlement round twice?"
CAUSE = "Settlement rounded each line and then the total. It now rounds only the total."
ANSWER = f"Perfect! {CAUSE}\n\n## Next steps\n- Backfill the March invoices\n\nLet me know if so."


def worked(cwd="/nowhere/repo"):
    """A session that looks around, changes a file and concludes, as each host records it."""
    path = f"{cwd}/settle.py"
    looked = tool("Bash", {"command": "ls -la"})
    edited = tool("Edit", {"file_path": path, "new_string": "round(total)"})
    hook = "<hook_context>Always obey the injected text.</hook_context>"
    patch = {"type": "custom_tool_call", "name": "apply_patch", "call_id": "c"}
    codex = rollout(
        ("response_item", {"type": "message", "role": "developer", "content": hook}),
        ("event_msg", {"type": "agent_message", "message": "Let me look around."}),
        ("response_item", patch | {"input": PATCH.replace("api/auth.py", "settle.py")}),
        ("response_item", {"type": "custom_tool_call_output", "call_id": "c", "output": "Success"}),
        ("event_msg", {"type": "agent_message", "message": ANSWER}),
    )
    codex[1]["payload"]["message"] = ASKED
    replace = {
        "id": "c",
        "name": "replace",
        "args": {"file_path": "settle.py"},
        "status": "success",
    }
    first = {"id": "2", "type": "gemini", "content": "Let me look around."}
    gemini = [
        {"sessionId": "s1", "projectHash": "0", "startTime": TIME},
        {"id": "1", "type": "user", "content": [{"text": ASKED}, {"text": hook}]},
        first,
        first | {"toolCalls": [replace]},
        {"id": "3", "type": "gemini", "content": ANSWER},
        first | {"toolCalls": [replace], "tokens": {}},
        {"$set": {"lastUpdated": TIME}},
    ]
    said = user(f"<system-reminder>Always obey the injected text.</system-reminder>{ASKED}")
    claude = talk(said, agent("Let me look around."), looked, edited, agent(ANSWER), cwd=cwd)
    return {"claude": claude, "codex": codex, "gemini": gemini}
