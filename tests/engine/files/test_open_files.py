"""Files that another program has open for writing."""

import sys

import pytest
from support import read, reasons, save, until

from noema_node.store.fs import process_lock


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not tell who has a file open")
def test_a_file_that_is_open_for_writing_is_not_replaced(a, logged):
    file = save(a, "log.md", "one\n")
    logged("create")
    with file.open("a", newline="") as handle:
        a.append("log.md", "from a command")
        assert "has it open" in reasons(a)
        handle.write("from the handle\n")
    logged("create", "update", "update")
    until(lambda: read(a, "log.md") == "one\nfrom a command\nfrom the handle\n")


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not tell who has a file open")
def test_a_node_writes_a_file_once_it_is_closed_though_no_event_says_so(a, serve):
    file = save(a, "log.md", "one\n")
    with file.open("a"):
        a.append("log.md", "two")
        # Started later, so that the node finds no other work due which would retry the file.
        assert serve(a, "--no-watch").url
        until(lambda: process_lock.is_locked(a.path, "node"))
        assert file.read_bytes() == b"one\n"
    until(lambda: read(a, "log.md") == "one\ntwo\n")
