"""Talk to real nodes: MCP on stdio and over HTTP, and the other HTTP routes."""

import http.client
import json
import re
import ssl
import subprocess
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from .rig import CLAIMS, free_port, linked, set_up, transcript, until

FEDERATION = "/federation/v1/"
GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "probe", "version": "1"},
}
_PROSE = ("description", "title", "examples")


def fetch(url, route, body=None, headers=None):
    """Returns the status, the content type and the body, parsed if it is JSON."""
    address = urlsplit(url)
    if address.scheme == "https":
        # A team's certificate is self-signed, and this node was started here a moment ago.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(address.netloc, timeout=60, context=tls)
    else:
        connection = http.client.HTTPConnection(address.netloc, timeout=60)
    usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    try:
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        connection.request(method, route, sent, usual | (headers or {}))
        response = connection.getresponse()
        kind, text = response.headers.get_content_type(), response.read().decode()
    finally:
        connection.close()
    return response.status, kind, json.loads(text) if kind == "application/json" else text


def _route(rig, url, route, body=None, case="", headers=None):
    status, kind, answer = fetch(url, route, body, headers)
    path = f"http {'GET' if body is None else 'POST'} {route}{case}"
    rig.note(path, status=status, content_type=kind)
    return rig.saw(path, answer)


def _stdio(rig, cortex, *options):
    process = rig.process(cortex, "serve", *options, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    numbers = count(1)

    def send(**message):
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        process.stdin.flush()

    def ask(method, params):
        send(id=(number := next(numbers)), method=method, params=params)
        while (answer := json.loads(process.stdout.readline())).get("id") != number:
            pass
        return answer["result"]

    greeted = ask("initialize", GREETING)
    rig.note("mcp stdio", name=greeted["serverInfo"]["name"], protocol=greeted["protocolVersion"])
    send(method="notifications/initialized")
    return ask


def _http(rig, url):
    def ask(method, params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        status, kind, answer = fetch(url, "/mcp", message)
        rig.note("http POST /mcp", status=status, content_type=kind)
        return answer["result"]

    greeted = ask("initialize", GREETING)
    rig.note("mcp http", name=greeted["serverInfo"]["name"], protocol=greeted["protocolVersion"])
    return ask


def schema(path, given):
    """A JSON Schema as one path for each argument, without its prose."""
    inner = ("properties", "items")
    facts = {key: value for key, value in given.items() if key not in (*_PROSE, *inner)}
    if "enum" in facts:
        facts["choices"] = sorted(facts.pop("enum"))
    found = {path: facts}
    for name, one in given.get("properties", {}).items():
        found |= schema(f"{path}.{name}", one)
    return found | (schema(f"{path}[]", given["items"]) if "items" in given else {})


def _read_only(rig, transport, ask):
    listed = ask("tools/list", {})["tools"]
    for tool in listed:
        rig.note(f"mcp {transport} --read-only {tool['name']}")
    writes = not all(tool["annotations"]["readOnlyHint"] for tool in listed)
    rig.note(f"mcp {transport} --read-only", offers_writes=writes)


def _tools(rig, transport, ask, cortex, middle, diverged):
    for tool in ask("tools/list", {})["tools"]:
        path = f"mcp {transport} {tool['name']}"
        rig.note(path, **{k: v for k, v in tool["annotations"].items() if k not in _PROSE})
        for place, facts in schema(f"{path} input", tool["inputSchema"]).items():
            rig.note(place, **facts)

    def call(name, variant="", /, **arguments):
        result = ask("tools/call", {"name": name, "arguments": arguments})
        assert not result.get("isError"), (name, result)
        path, found = f"mcp {transport} {name} result{variant}", result["structuredContent"]
        text = result["content"][0]["text"]
        rig.note(path, text="the pack" if text == found.get("text") else _spelling(text, found))
        return rig.saw(path, found)

    call("recall_context", query="kiln")
    call("search_traces", query="kiln")
    call("list_traces", tags=["kiln"])
    call("search_traces", " cut", query="kiln", limit=1)
    call("list_traces", " cut", tags=["kiln"], limit=1)
    call("browse", " with an entity", entity=call("browse")["entities"][0]["entity"])
    call("federation_status")
    for name in ("get_trace", "trace_lineage"):
        call(name, id=middle)
    call("resolve_divergence", id=diverged, body="Grey.")
    call("trace_history", id=diverged)
    call("update_trace", id=middle, title="Kiln 2")
    call("append_trace", id=middle, content="More.")
    for name in ("archive_trace", "unarchive_trace", "delete_trace", "recover_trace"):
        call(name, id=middle)
    long = call("create_trace", title="Long", body="Thin the slip until it pours.\n" * 800)
    call("get_trace", " cut", id=long["id"])
    call("create_trace", " of a duplicate", title="Long", body="Thin the slip until it pours.\n")
    imported = rig.cli(cortex)("import", "transcript", transcript(), "--apply", "--accept")
    call("submit_claims", id=imported["traces"][0]["id"], claims=CLAIMS)
    if transport == "http":
        call("cortex_identity")
        call("sync_events")
    refusal = ask("tools/call", {"name": "get_trace", "arguments": {"id": "missing"}})
    rig.note(f"mcp {transport} refusal", isError=refusal["isError"])
    rig.saw(f"mcp {transport} refusal", refusal["content"])

    set_up(cortex, {"review": {"agent_writes": True}})
    call("create_trace", " under review", title="Idea")
    call("update_trace", " under review", id=middle, body="Otherwise.")
    call("append_trace", " under review", id=middle, content="Also.")


def _spelling(text, found):
    try:
        return "the same JSON" if json.loads(text) == found else "other JSON"
    except ValueError:
        return "prose"


def stdio(rig):
    _, (_, middle, _), (diverged, _) = rig.furnished("main")
    _tools(rig, "stdio", _stdio(rig, "main"), "main", middle, diverged)
    _read_only(rig, "stdio", _stdio(rig, "main", "--read-only"))


def loopback(rig):
    """A node with no team, which answers any program on its machine."""
    hub, caller = rig.cortex("hub"), rig.cortex("caller")
    hub("federation", "set-mode", "sync")
    hub("keygen", "--rotate")
    _, middle, _ = linked(hub)
    cup = hub("add", "--title", "Cup", "--body", "Blue.")["id"]
    url = rig.serve("hub")
    caller("federation", "add-peer", "hub", url)
    caller("federation", "sync")
    hub("update", cup, "--body", "Green.")
    caller("update", cup, "--body", "White.")
    caller("federation", "sync")
    until(lambda: 'lag_events{peer="caller"}' in fetch(url, "/metrics")[2])
    hub("federation", "status")

    _route(rig, url, "/healthz")
    metrics = _route(rig, url, "/metrics")
    for name, labels in re.findall(r"(?m)^(\w+)(\{.*\})? ", metrics):
        kind = re.search(rf"(?m)^# TYPE {name} (\w+)", metrics)[1]
        rig.note(f"metric {name}", kind=kind, labels=re.findall(r'(\w+)="', labels))
    _route(rig, url, FEDERATION + "cortex_identity")
    pull, offer = FEDERATION + "sync_events", FEDERATION + "offer_events"
    page = _route(rig, url, pull, {"have": {}, "limit": 2})
    _route(rig, url, pull, {"have": {}, "after": page["next"], "wait": 0, "want": [], "from": {}})
    event = page["events"][-1]
    unsound = event | {"header": re.sub(r'"seq": ?\d+', '"seq":999', event["header"])}
    _route(rig, url, offer, {"events": page["events"]})
    _route(rig, url, offer, {"events": [unsound]})
    _route(rig, url, pull, {"have": "no clock"}, " malformed")
    _route(rig, url, pull, {"have": {}}, " not as JSON", {"Content-Type": "text/plain"})
    _route(rig, url, "/healthz", None, " from a web page", {"Origin": "http://page.invalid"})
    rig.note("http GET /no-such-route", status=fetch(url, "/no-such-route")[0])

    _tools(rig, "http", _http(rig, url), "hub", middle, cup)
    hub("federation", "set-mode", "publish")
    _route(rig, url, offer, {"events": []}, " in publish mode")
    _read_only(rig, "http", _http(rig, rig.serve("caller", "--read-only")))


def team(rig):
    hub, port = rig.cortex("hub"), free_port()
    token = hub("invite", "--host", "127.0.0.1", "--port", port)["token"]
    url = rig.serve("hub", port=port)
    member = rig.cli("member")
    member("join", token, "--name", "member", "--path", Path("member").resolve())
    member("members")
    until(lambda: rig.cli("hub")("federation", "status"))
    hub("revoke", "member")
    _route(rig, url, "/healthz", None, " from a stranger")
    _route(rig, url, FEDERATION + "join", {"secret": "unknown"}, " with an unknown token")


SCENARIOS = (stdio, loopback, team)
