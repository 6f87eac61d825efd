"""Today's code works with nodes that still run the first release, and with what they wrote."""

import json
from dataclasses import asdict
from pathlib import Path

import pytest
import release
from release import Node
from support import Forger, until

from noema_node import Cortex

SCHEDULE = "Load on Monday.\n\nStack the shelves.\n\nCool overnight.\n"


@pytest.fixture
def old(tmp_path):
    with Node.released(tmp_path / "old") as node:
        yield node


@pytest.fixture
def new(tmp_path):
    with Node.current(tmp_path / "new") as node:
        yield node


@pytest.fixture(params=["the release invites", "today's code invites"])
def pair(request, old, new):
    return (old, new) if request.param == "the release invites" else (new, old)


def save(node, name, text):
    (node.path / "traces" / name).write_bytes(text.encode())


def read(node, name):
    try:
        return (node.path / "traces" / name).read_bytes().decode()
    except (FileNotFoundError, PermissionError):
        return ""


def edit_apart(one, other):
    save(one, "kiln.md", SCHEDULE.replace("Monday", "Friday"))
    save(other, "kiln.md", SCHEDULE.replace("overnight", "for two days"))
    save(one, "glaze.md", "The glaze is green.\n")
    save(other, "glaze.md", "The glaze is white.\n")


def assert_merged_and_diverged_alike(one, other):
    """Returns the id of the trace that diverged."""
    assert one.files() == other.files()
    merged = SCHEDULE.replace("Monday", "Friday").replace("overnight", "for two days")
    assert read(one, "kiln.md") == merged
    (divergence,) = (text for path, text in one.files().items() if "divergence--" in path)
    assert b"green" in divergence and b"white" in divergence
    (diverged,) = one.json("status")["diverged"]
    return diverged


def test_the_release_runs_its_own_code_whatever_is_on_the_path(old, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(release.ROOT))
    monkeypatch.chdir(release.ROOT)
    (tmp_path / "old-home" / "noema_node.py").write_text("raise SystemExit('the wrong code')")
    where = "import noema_node; print(noema_node.__file__)"
    assert Path(old.python(where).strip()).resolve().is_relative_to(release.VENV.resolve())
    assert old.run("--version").stdout == "noema, version 0.1.0\n"
    old.init().upgrade()
    assert Path(old.python(where).strip()).resolve().is_relative_to(release.ROOT / "noema_node")


@pytest.mark.parametrize(
    ("in_history", "ci", "outcome", "advice"),
    [
        (False, "", pytest.skip.Exception, "unshallow"),
        (False, "true", pytest.fail.Exception, "unshallow"),
        (True, "", pytest.fail.Exception, "install_release.sh"),
    ],
)
def test_a_missing_release_skips_only_in_a_shallow_clone_outside_ci(
    tmp_path, monkeypatch, in_history, ci, outcome, advice
):
    monkeypatch.setattr(release, "VENV", tmp_path / "nothing")
    monkeypatch.setenv("CI", ci)
    if in_history:
        monkeypatch.setattr(release, "_in_history", lambda: True)
    else:
        monkeypatch.setattr(release, "COMMIT", "0" * 40)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match=advice) as raised:
        Node.released(tmp_path / "old")
    assert raised.type is outcome


def test_old_and_new_nodes_sync_merge_and_diverge_alike_over_sockets(pair):
    inviter, newcomer = pair
    save(inviter.init(), "kiln.md", SCHEDULE)
    inviter.admit(newcomer)
    assert read(newcomer, "kiln.md") == SCHEDULE

    newcomer.start()
    save(newcomer, "glaze.md", "The glaze is blue.\n")
    until(lambda: read(inviter, "glaze.md") == "The glaze is blue.\n")
    save(inviter, "печь.md", "Обжиг на рассвете.\r\n")
    until(lambda: read(newcomer, "печь.md") == "Обжиг на рассвете.\r\n")
    newcomer.stop()

    edit_apart(inviter, newcomer)
    inviter.run("sync")
    newcomer.run("federation", "sync")
    diverged = assert_merged_and_diverged_alike(inviter, newcomer)

    newcomer.run("resolve", diverged, "--accept", inviter.name)
    newcomer.run("federation", "sync")
    assert inviter.files() == newcomer.files()
    assert sorted(inviter.files()) == ["traces/glaze.md", "traces/kiln.md", "traces/печь.md"]
    assert read(newcomer, "glaze.md") == "The glaze is green.\n"
    assert inviter.json("verify")["ok"] and newcomer.json("verify")["ok"]


def test_old_and_new_nodes_sync_through_a_folder_bucket(pair, tmp_path):
    inviter, newcomer = pair
    save(inviter.init(), "kiln.md", SCHEDULE)
    save(inviter, "glaze.md", "The glaze is blue.\n")
    inviter.run("federation", "add-bucket", "shared", (tmp_path / "bucket").as_uri())
    newcomer.join(inviter.json("invite", "--bucket", "shared")["token"])
    assert read(newcomer, "kiln.md") == SCHEDULE

    edit_apart(inviter, newcomer)
    for node in (newcomer, inviter, newcomer):
        node.run("federation", "sync")
    assert_merged_and_diverged_alike(inviter, newcomer)


def test_an_event_that_names_only_some_streams_diverges_alike_on_the_release(old, new):
    save(old.init(), "kiln.md", SCHEDULE)
    save(old, "glaze.md", "The glaze is blue.\n")
    old.run("federation", "set-mode", "sync")
    with Cortex.init(new.path, "new") as cortex:
        cortex.add_peer("old", old.start().url)
        Forger().send(cortex, *(Forger(f"F{n}").event(f"note-{n}") for n in range(40)))
        cortex.sync_peers()
        edit_apart(old, new)
        old.run("sync"), cortex.sync(), cortex.sync_peers()
        clocks = {event["origin"]: len(event["vclock"]) for event in cortex.events("glaze.md")[:2]}
    assert clocks == {"new": 17, "old": 41}
    assert_merged_and_diverged_alike(old, new)


def test_what_only_the_release_shows_as_diverged_merges_with_its_upgrade(old, new, tmp_path):
    save(new.init(), "kiln.md", "Load it on Monday. Then let it cool overnight.\n")
    with Node.current(tmp_path / "third") as third:
        new.admit(old), new.admit(third)
        save(third, "kiln.md", read(third, "kiln.md").replace("Monday", "Friday"))
        save(new, "kiln.md", read(new, "kiln.md").replace("overnight", "slowly"))
        new.run("sync"), third.run("federation", "sync"), old.run("federation", "sync")
    assert len(old.files()) == 2
    old.upgrade().sync()
    assert old.files() == {"traces/kiln.md": b"Load it on Friday. Then let it cool slowly.\n"}


WRITE = """
import dataclasses, json, sys
from noema_node import Cortex

with Cortex(sys.argv[1]) as cortex:
    first = cortex.add("Clay", "Use stoneware.", type="decision", tags=["pottery"])
    cortex.update(first.id, body="Use porcelain.")
    cortex.lock(cortex.add("Rules", "Two approvals.", derived_from=[first.id]).id)
    cortex.promote(cortex.add("Wheel", "It turns left.").id)
    cortex.archive(cortex.add("Old shelf").id)
    cortex.remove(cortex.add("Broken pot").id)
    cortex.forget(cortex.add("Mistake").id)
    cortex.add("Idea", "Try salt.", pending=True)
    traces = [dataclasses.asdict(cortex.get(trace.id)) for trace in cortex.list(area="all")]
    said = {"id": cortex.id, "traces": traces, "events": cortex.events()}
    print(json.dumps(said | {"first": [first.id, first.version, first.text]}))
"""


def everything_but_the_database(node):
    """The database may be migrated. Nothing else may be written, even with the same bytes."""
    return {
        file: (file.read_bytes(), file.stat().st_mtime_ns)
        for file in node.path.rglob("*")
        if file.is_file() and file.relative_to(node.path).parts[0] != "db"
    }


def assert_same_in_the_old_keys(now, before):
    assert len(now) == len(before)
    assert [{key: a[key] for key in b} for a, b in zip(now, before, strict=True)] == before


def test_a_cortex_of_the_release_opens_whole_with_no_file_changed(old, tmp_path):
    save(old.init(), "kiln.md", SCHEDULE)
    save(old, "glaze.md", "The glaze is blue.\n")
    with Node.released(tmp_path / "peer") as peer:
        old.admit(peer)
        edit_apart(old, peer)
        old.run("keygen", "--rotate")
        old.run("sync")
        peer.run("federation", "sync")
        old.stop()
        said = json.loads(old.python(WRITE, old.path))
        before = everything_but_the_database(old)

        cortex = old.upgrade()
        report = cortex.verify()
        assert (report["ok"], report["findings"], cortex.id) == (True, [], said["id"])
        traces = [asdict(cortex.get(trace.id)) for trace in cortex.list(area="all")]
        assert_same_in_the_old_keys(traces, said["traces"])
        assert_same_in_the_old_keys(cortex.events(), said["events"])
        first, version, text = said["first"]
        assert cortex.get(first, version).text == text
        assert [hit.id for hit in cortex.search("porcelain")] == [first]
        assert cortex.status()["divergences"] == 1
        assert everything_but_the_database(old) == before

        # The peer has not upgraded, and still trusts this node's key and certificate.
        cortex.append(first, "Fire it twice.")
        old.start()
        peer.run("federation", "sync")
        assert peer.files() == old.files()
