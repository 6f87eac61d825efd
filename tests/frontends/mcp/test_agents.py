"""Who an agent is, what it has read, and where it works."""

import json
import urllib.error
import urllib.request

import pytest
from clients import GREETING, raw_stdio, request
from support import configure, data, repository, run, save

from noema_node.recall import project


def post(url, method, params, path="/mcp", **headers):
    usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    asked = urllib.request.Request(url + path, request(method, params), usual | named)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asked) as response:
            return json.load(response)["result"], response.headers
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.headers


def test_each_key_has_its_own_name_and_scope(a, serve):
    for path in ("Work/a.md", "Work/Deep/b.md", "Home/c.md"):
        save(a, path, "kiln")
    save(a, "Work/ci.md", "---\nagents: ci\n---\nkiln")
    url = serve(a, "--folder", "Work").url
    keys = {
        name: "Bearer " + data(a, "keygen", "--agent", name, *limits)["key"]
        for name, *limits in (
            ["ci", "--read-only"],
            ["deep", "--folder", "Work/Deep", "--folder", "Home"],
            ["home", "--folder", "Home"],
        )
    }
    assert "noema-agent" not in (a.path / "cortex.md").read_text()

    def call(agent, name, **arguments):
        params = {"name": name, "arguments": arguments}
        return post(url, "tools/call", params, Authorization=keys.get(agent, ""))[0]

    listed = {k: call(k, "list_traces")["structuredContent"]["traces"] for k in keys}
    assert {k: {t["title"] for t in found} for k, found in listed.items()} == {
        "ci": {"a", "b", "ci"},
        "deep": {"b"},
        "home": set(),
    }
    assert all(call(name, "create_trace", title="New")["isError"] for name in ("ci", "home"))
    made = a.get(call("deep", "create_trace", title="New")["structuredContent"]["id"])
    assert made.author == "deep" and made.path.startswith("traces/Work/Deep/")
    assert call("nobody", "list_traces") == 401
    feed = "/federation/v1/sync_events"
    assert [post(url, "", {}, feed, Authorization=k)[0] for k in (keys["ci"], "")] == [403, 401]
    for name in keys:
        run(a, "keygen", "--agent", name, "--remove")
        assert call(name, "list_traces") == 401


def test_a_misspelt_limit_of_a_key_is_an_error(a):
    configure(a, "access", agents=[{"name": "ci", "key_sha256": "0" * 64, "folder": "Work"}])
    assert "unknown key `folder`" in run(a, "list", code=1).stderr


def test_a_client_on_the_older_handshake_is_the_author_but_gains_no_access(a, serve):
    hidden, url = a.add("For the tester", agents="tester"), serve(a).url
    session = post(url, "initialize", GREETING)[1]["Mcp-Session-Id"]

    def call(name, **arguments):
        params = {"name": name, "arguments": arguments}
        return post(url, "tools/call", params, Mcp_Session_Id=session)[0]

    assert a.get(call("create_trace", title="New")["structuredContent"]["id"]).author == "tester"
    assert call("append_trace", id=hidden.id, content="x")["isError"]


def test_an_agent_at_work(a, home):
    note = a.add("Plan", "One.\n\nTwo.\n\nThree.\n")
    hidden = a.add("Hidden", sensitivity="restricted")
    with raw_stdio(a, "--no-watch", "--agent", "bot", cwd=home) as tools:
        # A body is replaced from what was read, though no version is given.
        tools("get_trace", id=note.id)
        a.update(note.id, body="One.\n\nTwo.\n\nThree, says the user.\n")
        tools("update_trace", id=note.id, body="First.\n\nTwo.\n\nThree.\n")
        assert a.get(note.id).body == "First.\n\nTwo.\n\nThree, says the user.\n"
        tools("get_trace", id=note.id)
        tools("append_trace", id=note.id, content="Four.")
        tools("update_trace", id=note.id, body="It is red.\n")
        assert a.get(note.id).body == "It is red.\n"
        a.update(note.id, body="It is blue.\n")
        assert "Read it again" in tools.refused("update_trace", id=note.id, body="It is green.\n")

        gotcha = a.get(tools("create_trace", title="Flaky", type="gotcha", tags="ci")["id"])
        assert (gotcha.type, gotcha.tags, gotcha.author) == ("observation", ["ci", "gotcha"], "bot")
        for found in (
            tools("list_traces", type="gotcha"),
            tools("search_traces", query="flaky", type="gotcha"),
        ):
            assert [trace["id"] for trace in found["traces"]] == [gotcha.id]
        assert "no `project`" in tools("create_trace", title="Stop", type="handoff")["note"]
        repo = repository(home / "repo")
        old = tools("create_trace", title="Use SQLite", type="decision", project=str(repo))["id"]
        new = {"title": "We moved from SQLite to LMDB", "project": project.of(repo)}
        assert tools("create_trace", type="decision", **new)["may_replace"] == [old]

        uris = [found["uri"] for found in tools.ask("resources/list", {})["resources"]]
        assert len(uris) == 5
        (read,) = tools.ask("resources/read", {"uri": uris[0]})["contents"]
        assert read["text"] == a.get(uris[0].rpartition("/")[2]).text
        assert tools.ask("resources/templates/list", {})["resourceTemplates"]
        with pytest.raises(KeyError, match="result"):
            tools.ask("resources/read", {"uri": f"noema://trace/{hidden.id}"})


def test_a_server_that_starts_at_home_asks_its_client_for_the_workspace(a, home):
    repo = repository(home / "my repo")
    greeting = GREETING | {"capabilities": {"roots": {}}}
    with raw_stdio(a, "--no-watch", "--workspace", "${unset}", greeting=greeting) as tools:
        call = {"name": "create_trace", "arguments": {"title": "Stop", "type": "handoff"}}
        tools.process.stdin.write(request("tools/call", call) + b"\n")
        asked = json.loads(tools.lines.readline())
        assert asked["method"] == "roots/list"
        answer = {
            "jsonrpc": "2.0",
            "id": asked["id"],
            "result": {"roots": [{"uri": repo.as_uri()}]},
        }
        tools.process.stdin.write(json.dumps(answer).encode() + b"\n")
        made = json.loads(tools.lines.readline())["result"]["structuredContent"]
    assert a.get(made["id"]).project == "github.com/acme/kiln"


def test_in_a_plain_folder_new_traces_get_its_project_and_recall_sees_every_one(a, home):
    (plain := home / "plain").mkdir()
    other = a.add("Queue of the shop", project="example.com/shop").id
    with raw_stdio(a, "--no-watch", cwd=plain) as tools:
        made = tools("create_trace", title="Queue is next", type="handoff")["id"]
        assert {item["id"] for item in tools("recall_context", query="queue")["items"]} == {
            made,
            other,
        }
    assert a.get(made).project == project.of(plain, or_folder=True)
