"""Who a node answers: members, and callers with the shared key."""

import http.client
import ssl
from contextlib import closing

from support import certificate, configure, files, run
from teams import FEED, ask, connect, invite

from noema_node.node import authentication

KEY = "correct-horse-battery"


def test_every_route_needs_the_key(a, serve, tls):
    node = serve(a, *tls, env={"NOEMA_MCP_KEY": KEY})
    context = ssl.create_default_context(cafile=tls[1])
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def status(path, key):
        connection = http.client.HTTPSConnection("127.0.0.1", node.port, context=context)
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        body = '{"jsonrpc": "2.0", "id": 1, "method": "ping", "events": []}'
        connection.request(
            "POST", path, body, headers | ({"Authorization": f"Bearer {key}"} if key else {})
        )
        return connection.getresponse().status

    for path in ("/mcp", "/federation/v1/sync_events", "/federation/v1/offer_events"):
        assert [status(path, key) for key in (None, "wrong", KEY)] == [401, 401, 200]
    assert KEY not in node.log


def test_a_peer_sends_the_key_and_trusts_the_ca(a, b, serve, tls):
    a.add("Kiln")
    url = serve(a, *tls, env={"NOEMA_MCP_KEY": KEY}).url
    run(b, "federation", "add-peer", "untrusted", url)
    assert "`ca`" in run(b, "federation", "sync", "untrusted", code=1).stderr
    run(b, "federation", "add-peer", "a", url, "--ca", tls[1])
    assert "shared key" in run(b, "federation", "sync", "a", code=1).stderr
    (b.path / "shared.key").write_text(KEY + "\r\n")
    configure(b, "access", shared_key_file="shared.key")
    (b.path / "shared.key").chmod(0o644)
    assert "chmod 600" in run(b, "federation", "sync", "a", code=1).stderr
    (b.path / "shared.key").chmod(0o600)
    run(b, "federation", "sync", "a")
    assert files(a) == files(b)


def test_strangers_are_refused_and_members_cannot_use_mcp(a, up, join, tmp_path):
    cert, key = certificate(tmp_path)
    configure(a, "access", tls_cert_path=str(cert), tls_key_path=str(key))
    token = invite(a)
    node = up(a, env={"NOEMA_MCP_KEY": "shared"})
    b = join(token, "b")
    routes = [FEED + name for name in ("cortex_identity", "sync_events", "offer_events")]
    for path in (*routes, "/mcp", "/healthz", "/metrics", "/other"):
        with closing(connect(node.port)) as stranger:
            stranger.request("POST", path, headers={"Content-Length": "1000000"})
            assert stranger.getresponse().status == 401
    assert ask(node.port, "/mcp", {"id": 1}, b)[0] == 401
    assert ask(node.port, "/healthz", member=b)[0] == 200
    a.add("Unsent")
    measures = ask(node.port, "/metrics", Authorization="Bearer shared")[1]
    assert "\nnoema_traces 1\n" in measures and '\nnoema_peer_lag_events{peer="b"} 1\n' in measures

    def guess():
        return ask(node.port, authentication.JOIN, {"secret": "guess"})[0]

    assert guess() == 403
    assert 429 in [guess() for _ in range(2 * authentication.FAILURES_A_MINUTE + 1)]
    run(b, "federation", "sync")
