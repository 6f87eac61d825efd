"""Teams over real TLS on loopback."""

import asyncio
import errno
import http.client
import json
import re
import shlex
import shutil
import socket
import ssl
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support import (
    HOMES,
    Forger,
    Served,
    certificate,
    clock_off,
    configure,
    data,
    eventually,
    files,
    free_port,
    read,
    reasons,
    run,
    save,
    swap,
    traces_of,
    until,
)

from noema_node import Cortex
from noema_node.node import authentication, connection_limits
from noema_node.node.http_server import serving
from noema_node.sync.http import certificates
from noema_node.sync.local_node import LocalNode
from noema_node.sync.team.invitations import Token

FEED = "/federation/v1/"


def invite(cortex, *options):
    place = (
        () if cortex._engine.settings.address else ("--host", "127.0.0.1", "--port", free_port())
    )
    token = data(cortex, "invite", *place, *options)["token"]
    cortex.sync()
    return token


@pytest.fixture
def up(stack):
    def start(cortex, **more):
        command = ["up"] if cortex._engine.settings.address else ["up", "--port", "0"]
        node = stack.enter_context(Served(cortex, command=command, **more))
        assert node.url
        return node

    return start


@pytest.fixture
def join(tmp_path, stack):
    def join(token, name):
        run(None, "join", token, "--name", name, "--path", tmp_path / name)
        return stack.enter_context(Cortex(tmp_path / name))

    return join


def connect(port, member=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if member:
        certificates.load(context, member.path)
    return http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=30)


def ask(port, path, body=None, member=None, **headers):
    with closing(connect(port, member)) as connection:
        headers["Content-Type"] = "application/json"
        connection.request(
            "GET" if body is None else "POST", path, body and json.dumps(body), headers
        )
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_a_team_of_four(a, up, join, tmp_path):
    rules, secret = a.add("Rules", "Two approvals.\n"), a.add("Slip", "xylophone " * 400)
    token = invite(a)
    hub = up(a)
    (tmp_path / "desk/traces").mkdir(parents=True)
    (tmp_path / "desk/traces/mine.md").write_text("brought along")
    desk = join(token, "desk")
    assert files(desk) == files(a) and len(files(a)) == 3

    # The laptop never listens, and is admitted by a member that is not the founder.
    token = invite(desk)
    up(desk)
    laptop = join(token, "laptop")
    laptop.append(secret.id, "more xylophone")
    run(laptop, "keygen", "--rotate")
    laptop.add("After the rotation")
    run(laptop, "federation", "sync")
    until(lambda: len(files(a)) == 4)

    reader = join(invite(a, "--role", "reader"), "reader")
    assert files(reader) == files(a) and reader.verify()["ok"]
    assert "reader" in run(reader, "add", "--title", "No", code=1).stderr
    assert ask(hub.port, FEED + "offer_events", {"events": []}, reader)[0] == 403
    up(reader)
    team = {m["name"]: (m["role"], m["admitted_by"]) for m in data(reader, "members")}
    assert team == {
        "a": ("writer", None),
        "desk": ("writer", "a"),
        "laptop": ("writer", "desk"),
        "reader": ("reader", "a"),
    }

    # The laptop goes straight to the hub, with no new invitation, and misbehaves.
    run(a, "lock", rules.id)
    run(laptop, "federation", "add-peer", "hub", hub.url)
    run(laptop, "federation", "sync", "hub")
    assert "locked by a" in run(laptop, "append", rules.id, "--content", "x", code=1).stderr
    (head,) = a._engine.db.execute(
        "SELECT hash FROM events WHERE head AND trace_id = ?", [rules.id]
    ).fetchone()
    breaker, impostor = Forger.as_member(laptop), Forger(desk.id, laptop._engine.signer)
    events = [breaker.event(rules.id, text="No rules.", parents=[head]), impostor.event("fake")]
    receipt = json.loads(ask(hub.port, FEED + "offer_events", {"events": events}, laptop)[1])
    assert receipt["stored"] == 1 and "another key" in str(receipt["refused"])
    until(lambda: "another cortex has locked" in reasons(reader))

    # Its last write reaches the desk while the revocation is on its way there.
    desk.pause_peer("a")
    raced = laptop.add("Raced")
    run(laptop, "federation", "sync", "desk")
    poll = connect(hub.port, laptop)
    have = json.loads(ask(hub.port, FEED + "cortex_identity", member=laptop)[1])["vclock"]
    poll.request(
        "POST",
        FEED + "sync_events",
        json.dumps({"have": have, "wait": 60}),
        {"Content-Type": "application/json"},
    )
    assert "founder" in run(desk, "revoke", "a", code=1).stderr
    assert "Only a" in run(desk, "revoke", "reader", code=1).stderr
    run(a, "revoke", "laptop")
    assert poll.getresponse().status == 403 and read(desk, raced.path)
    desk.resume_peer("a")
    until(lambda: not read(desk, raced.path))
    assert run(laptop, "federation", "sync", code=1).stderr.count("revoked") == 2

    run(desk, "backup", tmp_path / "backup")
    assert traces_of(reader, "xylophon")
    run(desk, "forget", secret.id, code=1)
    run(desk, "forget", secret.id, "--yes")
    late = until(lambda: not read(a, secret.path)) and join(invite(a), "late")
    for member in (a, desk, reader, late):
        until(lambda m=member: files(m) == files(a) and not traces_of(m, "xylophon"))
        assert member.verify()["ok"]
    assert {t.title for t in late.list()} == {"Rules", "mine", "After the rotation"}
    assert "Two approvals" in read(late, rules.path)

    with Cortex.restore_backup(tmp_path / "backup", tmp_path / "restored") as restored:
        assert traces_of(restored, "xylophon")
        run(restored, "federation", "sync")
        assert traces_of(restored, "xylophon") == []
    secrets = [Token.read(token).secret, (a.path / "noema-signing.key").read_text().strip()]
    said = hub.log + run(a, "status").output + (a.path / "cortex.md").read_text()
    assert not [word for word in secrets if word in said]
    assert {file.stat().st_mode & 0o777 for file in laptop.path.glob("*.key")} == {0o600}


def test_each_way_that_a_join_fails_has_its_own_message(a, up, join, tmp_path):
    used, fresh = invite(a), invite(a)
    with clock_off(-2 * 86_400_000):
        expired = invite(a)
    up(a)
    join(used, "first")

    def changed(**fields):
        return Token.read(fresh)._replace(**fields).encode()

    for token, name, words in [
        (fresh[:-9], "new", "not a whole token"),
        (changed(secret="guess"), "new", "does not know this token"),
        (used, "new", "has been used"),
        (expired, "new", "has expired"),
        (changed(fingerprint="0" * 64), "new", "secret was not sent"),
        (changed(address=f"https://127.0.0.1:{free_port()}"), "new", "nothing answers"),
        (changed(role="reader"), "new", "consent is wrong"),
        (fresh, "first", "another --name"),
    ]:
        assert (
            words
            in run(None, "join", token, "--name", name, "--path", tmp_path / "new", code=1).stderr
        )
        assert not (tmp_path / "new").exists()
    assert join(f" {fresh[:70]}\r\n{fresh[70:]}\n", "new")


def test_a_running_node_starts_to_listen_when_it_invites(a, b, up, join):
    node = up(a)
    token = invite(a)
    until(lambda: f"now listening at {Token.read(token).address}" in node.log)
    b.add("From a cortex that was there before")
    assert files(join(token, "b")) == files(a) != {}
    b.close()
    shutil.rmtree(b.path / "db")
    run(b, "federation", "sync")
    assert len(data(b, "members")) == 2


def test_a_readers_notes_are_held_until_it_becomes_a_writer(a, b, c, up, join):
    trace, token = a.add("Kiln", "old"), invite(a, "--role", "reader")
    up(a)
    c.add("History")
    assert "new folder" in run(None, "join", token, "--path", c.path, code=1).stderr
    save(b, "mine.md", "mine")
    join(token, "b")
    swap(b, trace.path, "old", "new")
    run(b, "federation", "sync")
    assert len(b.status()["held"]) == 2 and files(a) == {trace.path: trace.text}
    assert "reader" in run(b, "invite", "--host", "127.0.0.1", code=1).stderr
    join(invite(a), "b")
    run(b, "federation", "sync")
    assert files(a) == files(b) and read(a, "mine.md") == "mine"


def test_strangers_get_nothing_and_members_not_the_tools(a, up, join, tmp_path):
    cert, key = certificate(tmp_path)
    configure(a, "access", tls_cert_path=str(cert), tls_key_path=str(key))
    token = invite(a)
    node = up(a, env={"NOEMA_MCP_KEY": "shared"})
    b = join(token, "b")
    routes = [FEED + name for name in ("cortex_identity", "sync_events", "offer_events")]
    for path in (*routes, "/mcp", "/healthz", "/metrics", "/other"):
        with closing(connect(node.port)) as stranger:
            stranger.request("POST", path, headers={"Content-Length": "1000000"})
            assert stranger.getresponse().status == 401
    assert ask(node.port, "/mcp", {"id": 1}, b)[0] == 401
    assert ask(node.port, "/healthz", member=b)[0] == 200
    a.add("Unsent")
    measures = ask(node.port, "/metrics", Authorization="Bearer shared")[1]
    assert "\nnoema_traces 1\n" in measures and '\nnoema_peer_lag_events{peer="b"} 1\n' in measures

    def guess():
        return ask(node.port, authentication.JOIN, {"secret": "guess"})[0]

    assert guess() == 403
    assert 429 in [guess() for _ in range(2 * authentication.FAILURES_A_MINUTE + 1)]
    run(b, "federation", "sync")


async def test_idle_strangers_cannot_shut_a_member_out(a, monkeypatch, stack):
    monkeypatch.setattr(connection_limits, "MOST_UNAUTHENTICATED", 4)
    invite(a)
    with closing(LocalNode(a.path)) as local:
        async with serving(local, "127.0.0.1", 0, watch=False) as url:
            port = int(url.rpartition(":")[2])
            idle = [
                stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
                for _ in range(12)
            ]
            assert (await asyncio.to_thread(ask, port, "/healthz", member=a))[0] == 200
            assert await asyncio.to_thread(idle[0].recv, 1) == b""
            monkeypatch.setattr(connection_limits, "AUTHENTICATION_SECONDS", 0.1)
            last = stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
            assert await asyncio.to_thread(last.recv, 1) == b""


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


@pytest.mark.parametrize("guide", ["two-machines.md", "team.md"])
def test_the_guides_work_as_written(guide, tmp_path, stack, monkeypatch):
    """Each machine has a home of its own, and a host's name stands for loopback."""
    text = (Path(__file__).parents[2] / "docs" / guide).read_text(encoding="utf-8")
    known = {"NAME": "workshop"}
    for number, block in enumerate(re.findall(r"```sh\n(.*?)```", text, re.S)):
        (home := tmp_path / f"machine{int(number == 1)}").mkdir(exist_ok=True)
        for name in HOMES:
            monkeypatch.setenv(name, str(home))
        monkeypatch.chdir(home / "team" if (home / "team").exists() else home)
        if number < 2:
            run(None, "init", "--name", f"own{number}")
            run(None, "add", "--title", f"Private {number}")
        for line in block.replace("service install", "service print").splitlines():
            line = re.sub(r"\w+\.local", f"127.0.0.1 --port {free_port()}", line)
            words = [known.get(word, word) for word in shlex.split(line, comments=True)[1:]]
            if line.startswith("cd "):
                monkeypatch.chdir(Path(words[0]).expanduser())
            elif words[0] == "up":
                words += ["--port", "0"] * (number == 1)
                assert stack.enter_context(Served(stack.enter_context(Cortex()), command=words)).url
            else:
                result = data(None, *words)
                known |= {key.upper(): result[key] for key in ("token", "id") if key in result}
        if number == 1:
            titles = [trace["title"] for trace in data(None, "list")]
            assert titles == ([] if guide == "team.md" else ["Private 0"])
    assert len(data(None, "members")) == 2


def test_a_member_brings_back_the_history_of_a_hub_that_lost_its_database(a, up, join):
    trace = a.append(a.add("Kiln").id, "more")
    token = invite(a)
    hub = up(a)
    b = join(token, "b")
    hub.stop()
    a.close()
    shutil.rmtree(a.path / "db")
    up(a)
    run(b, "federation", "sync")
    assert len(data(a, "members")) == 2 and len(a.events(trace.id)) >= 2 and files(a) == files(b)
