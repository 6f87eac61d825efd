import json
import os
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import HealthCheck, settings
from support import HOMES, Served, run

from noema_node import Cortex
from noema_node.engine.engine import Engine

# NOEMA_FUZZ=20 runs each property twenty times as long, from a random seed.
FUZZ = int(os.environ.get("NOEMA_FUZZ", "0"))
settings.register_profile(
    "suite",
    max_examples=200 * max(1, FUZZ),
    derandomize=not FUZZ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("suite")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the real user's settings, and none waits long for a save to finish."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in [*os.environ]:
        if name.startswith(("XDG_", "NOEMA_", "CLAUDE_", "CODEX_", "AWS_")) or name in (
            "EDITOR",
            "VISUAL",
        ):
            monkeypatch.delenv(name)
    for name in HOMES:
        monkeypatch.setenv(name, str(folder))
    monkeypatch.chdir(folder)
    monkeypatch.setattr(Engine, "grace", 0.001)
    return folder


@pytest.fixture
def stack():
    with ExitStack() as made:
        yield made


@pytest.fixture
def make(tmp_path, stack):
    """Make a cortex with federation on."""

    def make(name):
        cortex = stack.enter_context(Cortex.init(tmp_path / name, name))
        cortex.set_mode("sync")
        return cortex

    return make


@pytest.fixture
def a(make):
    return make("a")


@pytest.fixture
def b(make):
    return make("b")


@pytest.fixture
def c(make):
    return make("c")


@pytest.fixture
def serve(stack):
    """Run `noema serve` on a cortex, as a process of its own."""
    return lambda cortex, *options, **more: stack.enter_context(Served(cortex, *options, **more))


@pytest.fixture
def model_server(stack):
    """Start a scripted OpenAI-compatible server. `answer` takes a request's JSON."""

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                server.requests.append(request)
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(answer(request)).encode())

            def log_message(self, *_):
                pass

        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    return start


@pytest.fixture
def up(stack):
    """Run `noema up`: where an invitation has set the cortex to listen, or on a free port."""

    def start(cortex, **more):
        command = ["up"] if cortex._engine.settings.address else ["up", "--port", "0"]
        node = stack.enter_context(Served(cortex, command=command, **more))
        assert node.url
        return node

    return start


@pytest.fixture
def join(tmp_path, stack):
    """Run `noema join` with a token, and open the new member."""

    def join(token, name):
        run(None, "join", token, "--name", name, "--path", tmp_path / name)
        return stack.enter_context(Cortex(tmp_path / name))

    return join


@pytest.fixture
def time_zone():
    """Set the local time zone, in POSIX form."""
    with pytest.MonkeyPatch.context() as patch:
        yield lambda zone: (patch.setenv("TZ", zone), time.tzset())
    time.tzset()
