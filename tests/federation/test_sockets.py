"""Real `noema serve` processes on loopback."""

import http.client
import json
import socket

import pytest
from support import configure, data, files, place, read, run, save, swap, until

JSON = {"Content-Type": "application/json"}


def link(ours, name, node):
    ours.add_peer(name, node.url)


def ask(node, route, body=None, headers=JSON):
    connection = http.client.HTTPConnection("127.0.0.1", node.port, timeout=30)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", f"/federation/v1/{route}", body, headers)
    with connection.getresponse() as response:
        return response.status, json.load(response)


def test_a_chain_of_three_syncs_diverges_and_resolves(a, b, c, serve):
    for number in range(30):
        save(a, f"folder {number % 3}/note {number}.md", f"# Note {number}\r\n\r\n温室 печь\r\n")
    source = files(a)
    first, second, _ = serve(a), serve(b), serve(c)
    link(b, "a", first)
    link(c, "b", second)
    until(lambda: files(c) == source)
    assert files(a) == source and len(c.search("温室", limit=99)) == 30

    path = "folder 1/note 1.md"
    swap(c, path, "печь", "far")
    until(lambda: "far" in read(a, path))

    b.pause_peer("a")
    swap(a, path, "far", "left")
    swap(c, path, "far", "right")
    until(lambda: "right" in read(b, path) and len(a.events(path)) == 3)
    b.resume_peer("a")
    until(lambda: len(files(a)) == 31 and files(a) == files(b) == files(c))

    run(b, "resolve", path, "--accept", "a")
    until(lambda: len(files(a)) == 30 and files(a) == files(b) == files(c))
    assert "left" in read(c, path)
    assert first.stop() == 0


def test_f13_edits_made_while_the_node_was_off_are_taken_in(a, b, serve):
    trace = a.add("Kiln", "one\n\ntwo\n\nthree\n")
    link(b, "a", serve(a))
    run(b, "federation", "sync")
    a.update(trace.id, body="ONE\n\ntwo\n\nthree\n")
    swap(b, trace.path, "three", "THREE")
    serve(b)
    until(lambda: "ONE\n\ntwo\n\nTHREE" in read(a, trace.path) and files(a) == files(b))


def test_one_sync_writes_the_files_on_both_sides(a, b, serve):
    a.add("From a")
    save(b, "from b.md", "text")
    link(b, "a", serve(a, "--no-watch"))
    assert data(b, "federation", "sync") == [
        {"name": "a", "pulled": 1, "offered": 1, "error": None}
    ]
    assert files(a) == files(b) and len(files(a)) == 2
    (peer,) = data(b, "federation", "status")
    assert (peer["state"], peer["behind"], peer["cortex_id"]) == ("ok", 0, a.id)
    b.add("Later")
    assert data(b, "federation", "status")[0]["behind"] == 1


@pytest.mark.parametrize(
    ("dialler", "listener", "gets"),
    [
        ("publish", "sync", "a"),
        ("subscribe", "sync", "b"),
        ("sync", "publish", "b"),
        ("sync", "subscribe", "a"),
    ],
)
def test_a_mode_sends_events_one_way(a, b, serve, dialler, listener, gets):
    for node, mode in ((a, listener), (b, dialler)):
        node.add(f"From {node.name}")
        run(node, "federation", "set-mode", mode)
    link(b, "a", serve(a))
    run(b, "federation", "sync")
    assert {node.name: len(files(node)) for node in (a, b)} == {"a": 1, "b": 1} | {gets: 2}


def test_a_peer_that_is_down_is_reported_and_tried_again(a, b, serve):
    first = serve(a)
    link(b, "a", first)
    port = first.port
    first.stop()
    assert "nothing answers" in run(b, "federation", "sync", code=1).stderr
    configure(b, "federation", interval="1s")
    serve(b)
    assert data(b, "federation", "status")[0]["state"] == "failing"
    trace = a.add("Late")
    serve(a, port=port)
    until(lambda: place(b, trace.path).exists())
    until(lambda: data(b, "federation", "status")[0]["last_error"] is None)


def test_a_changed_key_is_refused_until_the_peer_is_reset(a, b, serve):
    first = serve(a)
    link(b, "a", first)
    run(b, "federation", "sync")
    port = first.port
    first.stop()
    (a.path / "noema-signing.key").unlink()
    assert "new id and key" in run(a, "add", "--title", "New").stderr
    assert serve(a, port=port).url
    assert "reset-peer a" in run(b, "federation", "sync", code=1).stderr
    assert files(b) == {}
    run(b, "federation", "reset-peer", "a")
    run(b, "federation", "sync")
    assert files(b) == files(a) != {}


def test_a_pubkey_in_the_manifest_overrides_first_use(a, b, c, serve):
    key = data(c, "keygen")["public_key"]
    run(b, "federation", "add-peer", "a", serve(a).url, "--pubkey", key)
    assert "`pubkey`" in run(b, "federation", "sync", code=1).stderr


def test_the_routes_page_and_wait(a, serve):
    for number in range(3):
        a.add(f"Note {number}")
    node = serve(a)
    identity = ask(node, "cortex_identity")[1]
    assert (identity["id"], identity["protocol"]) == (a.id, 1)
    page = ask(node, "sync_events", {"have": {}, "limit": 2})[1]
    assert (len(page["events"]), page["more"]) == (2, True)
    assert page["events"][0].keys() == {"header", "signature", "payload"}
    page = ask(node, "sync_events", {"have": {}, "after": page["next"]})[1]
    assert (len(page["events"]), page["more"]) == (1, False)

    poll = http.client.HTTPConnection("127.0.0.1", node.port, timeout=30)
    request = {"have": identity["vclock"], "wait": 60}
    poll.request("POST", "/federation/v1/sync_events", json.dumps(request), JSON)
    a.add("News")
    (event,) = json.load(poll.getresponse())["events"]
    assert "News" in event["payload"]


def test_web_pages_and_bad_requests_are_turned_away(a, serve):
    node = serve(a)
    for status, body, headers in [
        (403, "{}", JSON | {"Host": "notes.example"}),
        (403, "{}", JSON | {"Origin": "https://notes.example"}),
        (415, "{}", {"Content-Type": "text/plain"}),
        (413, "{}", JSON | {"Content-Length": str(33 << 20)}),
        (400, "{", JSON),
        (400, "[]", JSON),
        (400, '{"have": {"x": -1}}', JSON),
        (400, '{"wait": NaN}', JSON),
    ]:
        got, answer = ask(node, "sync_events", body, headers)
        assert (got, bool(answer["error"])) == (status, True)
    assert ask(node, "sync_events", {"have": {}})[0] == 200


def test_without_a_federation_block_nothing_is_served(tmp_path, serve, stack):
    from noema_node import Cortex

    private = stack.enter_context(Cortex.init(tmp_path / "private", "private"))
    node = serve(private)
    assert ask(node, "cortex_identity")[0] == ask(node, "sync_events", {})[0] == 403


def test_serve_says_why_it_cannot_listen(a):
    http = ("serve", "--transport", "http")
    assert "--host" in run(a, *http, code=2).stderr
    assert "TLS" in run(a, *http, "--host", "192.0.2.1", code=1).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port" in run(a, *http, "--host", "127.0.0.1", "--port", port, code=1).stderr
