import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings
from support import Served

from noema_node import Cortex
from noema_node.cortex import peers
from noema_node.cortex.core import Core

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
        if name.startswith(("XDG_", "NOEMA_", "CLAUDE_", "CODEX_")) or name in ("EDITOR", "VISUAL"):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.chdir(folder)
    monkeypatch.setattr(Core, "grace", 0.001)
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
        peers.set_mode(cortex._core, "sync")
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
