"""A team of the first release upgrades one node at a time, while its members go on writing."""

from contextlib import ExitStack, suppress

import pytest
from release import Node
from support import configure, read, save, until

from noema_node import NoemaError

ROLES = {"ann": "admin", "bob": "writer", "cat": "writer", "rita": "reader", "rex": "revoked"}
FOUND = """
import sys
from noema_node import Cortex
with Cortex.init(sys.argv[1], "ann") as ann:
    ann.lock(ann.add("Policy", "Only Ann changes this.").id)
    print(ann.add("Oops", "zebrasecret").id)
"""


@pytest.fixture
def team(tmp_path):
    """Bob connects to Ann, Cat has only the bucket, Rita reads, and Rex is revoked."""
    with ExitStack() as stack:
        nodes = [stack.enter_context(Node.released(tmp_path / name)) for name in ROLES]
        ann, bob, cat, rita, rex = nodes
        oops = ann.python(FOUND, ann.path).strip()
        ann.run("federation", "add-bucket", "shared", (tmp_path / "bucket").as_uri())
        configure(ann, "federation", interval="1s")
        ann.admit(bob)
        cat.join(ann.json("invite", "--bucket", "shared")["token"])
        rita.join(ann.json("invite", "--role", "reader")["token"])
        rex.join(ann.json("invite")["token"])
        for node in (bob, cat):
            configure(node, "federation", interval="1s")
        # Logged before Bob's node runs, so that the two versions are concurrent.
        save(bob, "glaze.md", "The glaze is white.\n")
        bob.run("sync")
        save(ann, "glaze.md", "The glaze is blue.\n")
        save(bob, "scan.png", b"private pixels")
        ann.run("forget", oops, "--yes")
        ann.run("revoke", "rex")
        bob.start()
        cat.start()
        yield nodes


def holders(folder, secret):
    return {f for f in folder.rglob("*") if f.is_file() and secret in f.read_bytes()}


def test_a_team_upgrades_node_by_node_and_loses_nothing_and_shares_no_more(team):
    ann, bob, cat, rita, rex = team
    writers, diaries, upgraded = (ann, bob, cat), {}, {}

    def write(words):
        for node in writers:
            diaries[node.name] = diaries.get(node.name, "") + f"{words}\n"
            save(node, f"{node.name}.md", diaries[node.name])

    def all_have_everything():
        found = (read(n, f"{name}.md") == text for n in writers for name, text in diaries.items())
        # The forgotten note may go while the files are being listed.
        with suppress(FileNotFoundError):
            return all(found) and ann.files() == bob.files() == cat.files()

    write("Before.")
    until(all_have_everything, 60)
    for node in writers:
        settings = (node.path / "cortex.md").read_bytes()
        node.stop()
        write(f"While {node.name} is off.")
        upgraded[node] = node.upgrade()
        node.start()
        write(f"After {node.name} is back.")
        until(all_have_everything, 60)
        assert (node.path / "cortex.md").read_bytes() == settings

    upgraded[rita] = rita.upgrade()
    upgraded[rita].sync_peers()
    assert rita.files() == ann.files()
    with pytest.raises(NoemaError, match="reader"):
        upgraded[rita].add("Mine")

    save(rex, "late.md", "Written after the revocation.\n")
    assert "revoked" in rex.upgrade().sync_peers()[0]["error"]
    assert (read(rex, "ann.md"), read(ann, "late.md")) == ("", "")

    (policy,) = upgraded[bob].search("policy")
    with pytest.raises(NoemaError, match="locked by ann"):
        upgraded[bob].append(policy.id, "And Bob.")
    for node, cortex in upgraded.items():
        node.stop()
        report = cortex.verify()
        assert (report["ok"], report["findings"]) == (True, [])
        assert cortex.status()["divergences"] == 1
        roles = {m["name"]: "admin" if m["admin"] else m["role"] for m in cortex.members()}
        assert roles == ROLES
        cortex.close()
        assert holders(node.path, b"zebrasecret") == set()
        assert holders(node.path, b"private pixels") <= {bob.path / "traces/scan.png"}
        assert node is bob or not holders(node.path, b"scan.png")
