"""A worker gets each event when it takes effect, and after its parents."""

import json
import sys

import pytest
from support import Forger

from noema_node.curation import workers
from noema_node.model import names
from noema_node.store.config import cortex_md


@pytest.fixture
def bodies(a, tmp_path):
    """Run a worker, and return the bodies that it got."""
    file = tmp_path / "got"
    with cortex_md.editing(a.path) as settings:
        script = "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())"
        settings["workers"] = [
            {"name": "copy", "command": [sys.executable, "-c", script, str(file)]}
        ]

    def bodies():
        file.write_text("")
        with a.worker("copy") as run:
            run()
        return [json.loads(line)["body"] for line in file.read_text().splitlines()]

    return bodies


def edit_of(forger, parent, text):
    return forger.event(
        "kiln", text=text, action="update", parents=[names.sha256(parent["header"].encode())]
    )


@pytest.mark.parametrize("batch", [1, 200])
@pytest.mark.parametrize("runs_between", [True, False])
def test_an_event_that_came_before_its_parent(a, bodies, monkeypatch, batch, runs_between):
    monkeypatch.setattr(workers, "_BATCH", batch)
    one, other = Forger("ONE"), Forger("OTHER")
    first = one.event("kiln", text="first")
    second = edit_of(other, first, "second")
    other.send(a, second)
    if runs_between:
        assert bodies() == []
    one.send(a, first, edit_of(one, second, "third"))
    assert bodies() == ["first", "second", "third"]
    assert bodies() == []


def test_an_event_that_came_before_its_text(a, bodies):
    event = (forger := Forger()).event("kiln", text="late")
    forger.send(a, event | {"payload": None})
    assert bodies() == []
    forger.send(a, event)
    assert bodies() == ["late"]


def test_events_that_do_not_fit_one_batch_come_in_the_next(a, bodies, monkeypatch):
    for word in ("one", "two", "three"):
        a.add(word, word)
    monkeypatch.setattr(workers.limits, "MESSAGE_BYTES", 1)
    assert bodies() == ["one", "two", "three"]
