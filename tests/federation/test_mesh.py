"""Members sync with whoever is reachable."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from release import Node
from support import agree, enrol, read, save, until
from teams import invite

from noema_node import NoemaError
from noema_node.model.log.event import Signer
from noema_node.model.team import links, statements
from noema_node.node import discovery
from noema_node.sync.protocol import BadMessageError
from noema_node.sync.team import addresses, published_addresses


def urls(cortex):
    return {c["member"]: c["urls"] for c in published_addresses.known(cortex._engine)["cards"]}


def test_a_team_on_loopback_goes_on_without_its_founder_and_stays_on_loopback(a, up, join):
    tokens = invite(a), invite(a), invite(a, "--role", "reader")
    hub = up(a)
    b, c, reader = (
        join(token, name) for token, name in zip(tokens, ("b", "c", "reader"), strict=True)
    )
    nodes = [up(b), up(c)]
    until(lambda: len(urls(a)) == 3)
    reader.sync_peers()
    until(lambda: len(urls(b)) == 3 or len(urls(c)) == 3)
    hub.stop()
    save(b, "one.md", "one")
    until(lambda: read(c, "one.md"))
    assert [bool(result["error"]) for result in reader.sync_peers()] == [True, False, False]
    assert read(reader, "one.md")

    nodes[0].stop()
    moved = up(b)
    save(c, "two.md", "two")
    until(lambda: read(b, "two.md") and urls(c)[b.id] == [moved.url])
    assert all(url.startswith("https://127.0.0.1:") for found in urls(c).values() for url in found)


def test_an_upgraded_member_listens_only_when_asked(a, tmp_path):
    with Node.released(tmp_path / "old") as old, Node.current(a.path) as founder:
        founder.admit(old)
        member = old.upgrade()
    member.close()
    text = (old.path / "cortex.md").read_text().replace("127.0.0.1", "192.0.2.1")
    (old.path / "cortex.md").write_text(text)
    member.status()
    assert addresses.host_to_listen_on(member._engine.settings) == "127.0.0.1"
    assert addresses.to_publish(member._engine.settings, "127.0.0.1", 7340) == []
    member.set_mesh(True)
    assert addresses.host_to_listen_on(member._engine.settings) == "0.0.0.0"


def test_only_a_writers_own_newer_card_counts(a, b, c):
    enrol(a, b), enrol(a, c, "reader")
    agree(a, b, c)

    def card(member, signer, time, found):
        signature = signer.sign(statements.addresses(member.id, time, found))
        return {
            "member": member.id,
            "time": time,
            "urls": found,
            "key": signer.key,
            "signature": signature,
        }

    real, there = b._engine.signer, ["https://127.0.0.1:9"]
    published_addresses.learn(a._engine, {"cards": [card(b, real, 5, ["https://127.0.0.1:1"])]})
    for wrong in (
        card(b, real, 4, there),
        card(b, real, 2**52, there),
        card(b, real, 6, there * 9),
        card(b, real, 6, ["http://127.0.0.1:9"]),
        card(b, real, 6, there) | {"urls": ["https://127.0.0.1:8"]},
        card(b, Signer(bytes(32)), 6, there),
        card(b, c._engine.signer, 6, there),
        card(c, c._engine.signer, 6, there),
        7,
    ):
        published_addresses.learn(a._engine, {"cards": [wrong]})
        assert urls(a) == {b.id: ["https://127.0.0.1:1"]}
    with pytest.raises(BadMessageError):
        published_addresses.learn(a._engine, {"cards": [{}] * 5000})


def test_an_announcement_means_something_only_to_the_team():
    name = discovery.name_for("founder", "print", "0" * 12)
    assert discovery.member_named(f"{name}.{discovery.SERVICE}", "founder", {"b": "print"}) == "b"
    assert discovery.member_named(name, "another founder", {"b": "print"}) is None
    for forged in (name[:-1] + "x", "1" + name[1:], name * 1000, ""):
        assert discovery.member_named(forged, "founder", {"b": "print"}) is None


@pytest.mark.parametrize("size", [1, 2, 5, 6, 17, 50, 200])
@pytest.mark.parametrize("turn", [0, 7, 10**6])
def test_the_links_connect_any_team_in_few_hops(size, turn):
    ids = [f"member {n}" for n in range(size)]
    pairs = {frozenset((one, other)) for one in ids for other in links.choose(one, ids, turn)}
    assert max(Counter(one for pair in pairs for one in pair).values(), default=0) <= 6
    reached = {ids[0]}
    for _ in range(round(size**0.5)):
        reached = reached.union(*(pair for pair in pairs if pair & reached))
    assert reached == {*ids}


def can_make_namespaces():
    command = ["unshare", "-rn", "ip", "link", "add", "lan", "type", "bridge"]
    has_tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    return has_tools and subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.skipif(not can_make_namespaces(), reason="network namespaces cannot be made here")
def test_five_nodes_on_a_lan_outlive_their_founder_and_their_addresses(tmp_path):
    script = Path(__file__).parents[2] / "scripts/measure/lan.py"
    done = subprocess.run(
        [sys.executable, script, tmp_path], capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(json.loads(done.stdout)) == 4


def test_an_invitation_on_a_network_with_no_router_names_the_address_there(a, monkeypatch):
    def unreachable(*_):
        raise OSError("Network is unreachable")

    monkeypatch.setattr(addresses.socket.socket, "connect", unreachable)
    monkeypatch.setattr(addresses, "interfaces", dict)
    with pytest.raises(NoemaError, match="on no network"):
        a.invite()
    monkeypatch.setattr(addresses, "interfaces", lambda: {"10.77.0.1": None})
    assert a.invite()["address"] == "https://10.77.0.1:7340"
