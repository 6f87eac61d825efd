"""A read has what is on the disk or says that it may not, and scans only when it has to."""

import shutil
import signal
import subprocess
import sys

import pytest
from support import NOEMA, is_caught_up, reasons, save, until

from noema_node import Cortex, NotFoundError
from noema_node.engine.files import rescan, scan
from noema_node.store.fs.write_lock import WriteLock

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals or resource limits")


@pytest.fixture
def node(a, serve):
    a.add("Kiln schedule")
    running = serve(a)
    until(lambda: is_caught_up(a))
    return running


@pytest.fixture
def looked_at(monkeypatch):
    found, real = [], scan.find_differences
    monkeypatch.setattr(
        scan, "find_differences", lambda e, paths: found.extend(paths) or real(e, paths)
    )
    return found


def test_the_status_of_a_large_cortex_has_the_last_save_without_a_scan(
    a, node, looked_at, monkeypatch
):
    monkeypatch.setattr(rescan, "_LARGE", 0)
    # So that the result does not depend on how busy the machine is.
    monkeypatch.setattr(rescan, "_EVENT_SECONDS", 0.5)
    monkeypatch.setattr(rescan, "_WATCHER_SECONDS", 60)
    assert a.status()["traces"] == 1 and looked_at == []
    for number in range(3):
        save(a, f"{number}.md", f"text {number}")
        assert a.status()["traces"] == number + 2
    assert looked_at == []
    node.kill()
    save(a, "glaze.md", "celadon")
    assert a.status()["traces"] == 5 and "traces" in looked_at


def test_the_status_of_a_large_cortex_follows_new_rules_at_once(a, serve, monkeypatch):
    monkeypatch.setattr(rescan, "_LARGE", 0)
    save(a, ".noemaignore", "drafts/\n")
    save(a, "drafts/glaze.md", "celadon")
    assert a.status()["traces"] == 0
    serve(a)
    until(lambda: is_caught_up(a))
    save(a, ".noemaignore", b"\xff")
    assert ".noemaignore" in reasons(a)
    save(a, ".noemaignore", "drafts/\n")
    assert reasons(a) == ""
    save(a, ".noemaignore", "# Nothing.\n")
    assert a.status()["traces"] == 1


def test_a_prefix_or_a_typo_causes_no_scan_while_a_node_runs(a, node, looked_at):
    assert a.get(a.list()[0].id[:12]).title == "Kiln schedule"
    for miss in (a.get, a.archive, lambda ref: a.add("New", supersedes=[ref])):
        for ref in ("kinl", "kinl.md", "../cortex.md"):
            with pytest.raises(NotFoundError):
                miss(ref)
    assert looked_at == []
    node.kill()
    with pytest.raises(NotFoundError):
        a.get("kinl")
    assert "traces" in looked_at


def test_a_file_is_found_by_its_path_the_instant_it_is_saved(a, node):
    for number in range(30):
        save(a, f"{number}.md", "text")
        assert a.get(f"{number}.md").body == "text"


def test_a_file_is_found_by_its_id_the_instant_it_is_saved(a, node, monkeypatch):
    # So that the result does not depend on how busy the machine is.
    monkeypatch.setattr(rescan, "_EVENT_SECONDS", 0.5)
    for number in range(8):
        save(a, f"{number}/note.md", f"---\nid: 20260101-n{number}\n---\n")
        assert (a.get if number % 2 else a.archive)(f"20260101-n{number}")


@posix
def test_a_suspended_node_is_not_trusted(a, node):
    node.process.send_signal(signal.SIGSTOP)
    until(lambda: not is_caught_up(a))
    save(a, "glaze.md", "celadon")
    assert a.search("celadon")
    assert "suspended" in reasons(a) and not a.status()["running"]
    node.process.send_signal(signal.SIGCONT)
    until(lambda: is_caught_up(a))
    assert reasons(a) == "" and len(a.events()) == 2


@posix
def test_a_read_does_not_wait_for_the_lock_while_the_node_is_suspended(a, node, monkeypatch):
    monkeypatch.setattr(rescan, "LOCK_SECONDS", 3600)
    with WriteLock(a.path).held():
        node.process.send_signal(signal.SIGSTOP)
        until(lambda: not is_caught_up(a))
        save(a, "glaze.md", "celadon")
        assert a.search("kiln") and "may be missing" in a.warnings()[0]


def test_a_copy_of_the_folder_does_not_ask_the_originals_node(a, node, tmp_path):
    shutil.copytree(a.path, tmp_path / "copy", ignore=shutil.ignore_patterns("noema.db*"))
    with Cortex(tmp_path / "copy") as copy:
        assert copy.search("kiln")


def test_a_read_does_not_wait_for_ever_for_a_stuck_writer(a, monkeypatch):
    a.add("Kiln")
    save(a, "new.md", "kiln")
    monkeypatch.setattr(rescan, "LOCK_SECONDS", 0.05)
    with WriteLock(a.path).held():
        assert len(a.search("kiln")) == 1 and "write lock" in a.warnings()[0]
    assert len(a.search("kiln")) == 2 and a.warnings() == []


@posix
@pytest.mark.parametrize("room", [0, 40_000], ids=["no side files", "no commit"])
def test_reads_answer_with_a_warning_when_nothing_can_be_written(a, room):
    import resource

    trace = a.add("Kiln", "one\n")
    a.close()
    save(a, trace.path, trace.text + "two\n")

    def command(*words):
        return subprocess.run(
            [*NOEMA, "--cortex", a.path, *words],
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        )

    for words in (["search", "kiln"], ["list"], ["get", trace.id], ["recall", "kiln"], ["status"]):
        result = command(*words)
        assert result.returncode == 0, result.stderr
        assert "Kiln" in result.stdout or "1 trace" in result.stdout
        assert "may be missing" in result.stderr and "Free some space" in result.stderr
        assert "not saved" not in result.stderr
    assert [command(*words).returncode for words in (["sync"], ["add", "--title", "T"])] == [1, 1]
    assert a.get(trace.id).body == "one\ntwo\n" and a.verify()["ok"]
