"""The shared key and TLS."""

import http.client
import ssl

import pytest
from support import certificate, configure, files, run

KEY = "correct-horse-battery"
HTTP = ("serve", "--transport", "http", "--host")


@pytest.fixture
def tls(tmp_path):
    cert, key = certificate(tmp_path)
    return "--tls-cert", cert, "--tls-key", key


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


def test_unsafe_ways_to_listen_are_refused(a, tls, monkeypatch):
    assert "authentication" in run(a, *HTTP, "192.0.2.1", *tls, code=1).stderr
    assert "both" in run(a, *HTTP, "127.0.0.1", *tls[:2], code=1).stderr
    assert "PEM" in run(a, *HTTP, "127.0.0.1", *tls[:3], tls[1], code=1).stderr
    monkeypatch.setenv("NOEMA_MCP_KEY", KEY)
    assert "TLS" in run(a, *HTTP, "127.0.0.1", code=1).stderr
