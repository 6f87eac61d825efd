"""The federation routes of a real `noema serve` process, asked directly."""

import http.client
import json

JSON = {"Content-Type": "application/json"}


def ask(node, route, body=None, headers=JSON):
    connection = http.client.HTTPConnection("127.0.0.1", node.port, timeout=30)
    body = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", f"/federation/v1/{route}", body, headers)
    with connection.getresponse() as response:
        return response.status, json.load(response)


def test_sync_events_comes_in_pages_and_waits_for_a_new_event(a, serve):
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
