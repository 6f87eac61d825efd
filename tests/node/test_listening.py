"""Addresses that a node refuses, cannot have, or has to wait for."""

import errno
import socket
from contextlib import closing, suppress

from support import eventually, run
from teams import ask, invite

from noema_node.node.http_server import serving
from noema_node.sync.local_node import LocalNode

HTTP = ("serve", "--transport", "http", "--host")


def test_unsafe_ways_to_listen_are_refused(a, tls, monkeypatch):
    assert "authentication" in run(a, *HTTP, "192.0.2.1", *tls, code=1).stderr
    assert "both" in run(a, *HTTP, "127.0.0.1", *tls[:2], code=1).stderr
    assert "PEM" in run(a, *HTTP, "127.0.0.1", *tls[:3], tls[1], code=1).stderr
    monkeypatch.setenv("NOEMA_MCP_KEY", "correct-horse-battery")
    assert "TLS" in run(a, *HTTP, "127.0.0.1", code=1).stderr


def test_serve_says_why_it_cannot_listen(a):
    http = ("serve", "--transport", "http")
    assert "--host" in run(a, *http, code=2).stderr
    assert "TLS" in run(a, *http, "--host", "192.0.2.1", code=1).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port" in run(a, *http, "--host", "127.0.0.1", "--port", port, code=1).stderr


async def test_an_address_that_appears_late_is_waited_for(a, monkeypatch, caplog):
    def absent(*_, **__):
        raise OSError(errno.EADDRNOTAVAIL, "Cannot assign requested address")

    def answers():
        with suppress(ConnectionError):
            return ask(port, "/healthz", member=a)[0] == 200

    invite(a)
    port = a._engine.settings.listen[1]
    with closing(LocalNode(a.path)) as local, monkeypatch.context() as patch:
        patch.setattr(socket, "create_server", absent)
        async with serving(local, "127.0.0.1", 0, follow=True):
            assert "waiting for it" in caplog.text and not answers()
            patch.undo()
            await eventually(answers)
