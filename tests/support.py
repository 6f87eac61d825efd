"""What many tests do: save a file, sync two cortexes, run the CLI, wait for a node."""

import asyncio
import json
import os
import random
import re
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from itertools import pairwise
from unittest import mock

from click.testing import CliRunner

from noema_node.cli import noema as cli
from noema_node.engine import receive_events
from noema_node.engine.files import node_probe
from noema_node.model import clock, names
from noema_node.model.log.event import Signer
from noema_node.store.config import cortex_md
from noema_node.store.config.cortex_md import Peer
from noema_node.sync.block_session import BlockSession
from noema_node.sync.local_node import LocalNode
from noema_node.sync.session import SyncSession
from noema_node.sync.team import invitations, joining

NOEMA = [sys.executable, "-m", "noema_node"]
# On Windows, platformdirs asks the system for its folders unless they are overridden.
HOMES = (
    "HOME",
    "USERPROFILE",
    "APPDATA",
    "WIN_PD_OVERRIDE_APPDATA",
    "WIN_PD_OVERRIDE_LOCAL_APPDATA",
)
YEAR_MS = 365 * clock.DAY_MS
NO_BYTES = {"received_bytes": 0, "sent_bytes": 0}


def save(cortex, path, text):
    """Write a file as an editor would. A path without an area is under `traces/`."""
    file = place(cortex, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return file


def place(cortex, path):
    whole = path.startswith(("traces/", "archive/", "trash/"))
    return cortex.path / (path if whole else f"traces/{path}")


def read(cortex, path):
    try:
        return place(cortex, path).read_bytes().decode()
    except (FileNotFoundError, PermissionError):
        return ""


def swap(cortex, path, old, new):
    text = read(cortex, path)
    assert old in text
    save(cortex, path, text.replace(old, new))


def files(cortex):
    """The text of every note."""
    found = {}
    for area in names.AREAS.values():
        for path in (cortex.path / area).rglob("*.md"):
            if path.is_file():
                name = path.relative_to(cortex.path).as_posix()
                found[name] = read(cortex, name)
    return found


def tree(folder):
    """The bytes of every file under a folder, but for Noema's marker and downloads."""
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name: path.read_bytes()
        for name, path in found.items()
        if path.is_file() and name.partition("/")[0] not in (".noema", ".noema-partial")
    }


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def same_tree(*cortexes):
    """Like `agree`, but it returns every file among the notes, attachments too."""
    agree(*cortexes)
    first, *others = (
        {name: data for name, data in tree(cortex.folder).items() if not name.endswith(".held")}
        for cortex in cortexes
    )
    for other in others:
        assert other == first, {name for name, _ in other.items() ^ first.items()}
    return first


def actions(cortex, ref=None):
    return [event["action"] for event in reversed(cortex.events(ref))]


def indexed(cortex):
    """The number of active traces. It does not scan, so it shows only what a node has done."""
    return cortex.status(scan=False)["traces"]


def reasons(cortex, kind="warnings"):
    return " | ".join(f"{found['path']}: {found['reason']}" for found in cortex.status()[kind])


def configure(cortex, block, **values):
    with cortex_md.editing(cortex.path) as settings:
        cortex_md.child(settings, block, {}).update(values)


@contextmanager
def clock_off(ms):
    real = clock.now_ms
    with mock.patch.object(clock, "now_ms", lambda: real() + ms):
        yield


def sync(ours, theirs, *, pull_only=False, blocks=True, through=lambda peer: peer):
    """One exchange in this process. `through` may stand between the two."""

    async def run():
        with closing(LocalNode(ours.path)) as local, closing(LocalNode(theirs.path)) as remote:
            session = SyncSession(local, through(remote), Peer(theirs.name, "http://" + theirs.id))
            if pull_only:
                await session.greet()
                await session.exchange(offer=False)
                session.offers = False
            else:
                await session.once()
            session.blocks = BlockSession(session)
            if blocks:
                await session.blocks.once()
            await local.flush()
            return session

    ours.sync()
    theirs.sync()
    return asyncio.run(run())


def relay(source, target):
    """Bring all of one cortex's events to another, as a bucket or a careless peer would."""
    source.sync()
    events = source.sync_events(limit=1000)["events"]
    return Forger().send(target, *events)


def roles(cortex):
    return {member["name"]: member["role"] for member in cortex.members()}


def agree(*cortexes):
    """Sync along a chain and back. Returns the files, which must be the same everywhere."""
    pairs = list(pairwise(cortexes))
    for pair in pairs + pairs[-2::-1]:
        sync(*pair)
    first = files(cortexes[0])
    for other in cortexes[1:]:
        assert files(other) == first, files(other).items() ^ first.items()
    return first


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true"
        time.sleep(0.01)
    return result


def is_caught_up(cortex):
    """Whether a node watches the cortex, and has logged every change that it has heard of."""
    return node_probe.ask(cortex.path) is node_probe.NodeState.CAUGHT_UP


def run(cortex, *arguments, code=0, input=None):
    """Run a command in this process."""
    chosen = ["--cortex", str(cortex.path)] if cortex else []
    result = CliRunner().invoke(
        cli, [*chosen, *map(str, arguments)], input=input, catch_exceptions=False
    )
    assert code in (None, result.exit_code), result.output
    return result


def data(cortex, *arguments, **options):
    return json.loads(run(cortex, *arguments, "--json", **options).stdout)


class Served:
    """A `noema serve` process on a free loopback port."""

    def __init__(self, cortex, *options, port=0, env=None, command=None):
        http = ["serve", "--transport", "http", "--host", "127.0.0.1", "--port", str(port)]
        self._log = cortex.path.parent / f"{cortex.path.name}-{time.monotonic_ns()}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*NOEMA, "--cortex", str(cortex.path), *(command or http), *map(str, options)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
            )

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8")

    @property
    def url(self):
        def said():
            assert self.process.poll() is None, self.log
            return re.search(r"is up at (https?://[^\s,]+)", self.log)

        return until(said)[1]

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    def stop(self):
        """The exit code. On Windows `terminate` kills, and sets a code of 1."""
        self.process.terminate()
        return self.process.wait(30) - (sys.platform == "win32")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        assert "Traceback" not in self.log, self.log


def certificate(folder):
    """A self-signed certificate for loopback, and its key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    made = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    )
    made = made.add_extension(loopback, False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "cert.pem").write_bytes(made.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    return folder / "cert.pem", folder / "key.pem"


def repository(folder, remote="git@github.com:Acme/Kiln.git"):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q", "--initial-branch", "main")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def git(folder, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@t"]
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, check=True)


class Forger:
    """A cortex that signs whatever it likes."""

    def __init__(self, cortex_id="FORGER", signer=None):
        self.signer, self.stream = signer or Signer(bytes(range(32))), f"{cortex_id}.forged"
        self.prev, self.seq = None, 0

    @classmethod
    def as_member(cls, cortex):
        return cls(cortex.id, cortex._engine.signer)

    def event(self, name, path=None, text="text", **fields):
        payload = json.dumps({"path": path or f"{name}.md", "text": text, "salt": ""})
        self.seq += 1
        event = self.signer.event(
            {
                "v": 1,
                "timestamp": clock.to_iso(clock.now_ms(), "milliseconds"),
                "action": "create",
                "trace_id": name,
                "cortex_id": self.stream.partition(".")[0],
                "origin": "forger",
                "stream": self.stream,
                "seq": self.seq,
                **({"prev": self.prev} if self.prev else {"key": self.signer.key}),
                "area": "active",
                "payload": names.sha256(payload.encode()),
                **fields,
            }
        )
        self.prev = event.hash
        return {
            "header": event.header,
            "signature": event.signature,
            "payload": payload if name else None,
        }

    def send(self, cortex, *events):
        return receive_events.receive(
            cortex._engine, receive_events.unpack(events, {}, True)[0], "forger"
        )


async def eventually(condition):
    """`until`, for a test whose event loop has to keep running."""
    return await asyncio.to_thread(until, condition)


def traces_of(cortex, word):
    """The files under a cortex that hold a word in any case, and the payloads that do."""
    found = [
        path.name
        for path in cortex.path.rglob("*")
        if path.is_file()
        and not path.name.endswith((".lock", "-shm"))
        and word.encode() in peek(path).lower()
    ]
    count = len(cortex.events())
    with cortex._engine.reading():
        stored = (cortex._engine.payloads.get(n + 1) or b"" for n in range(count))
        return found + [payload for payload in stored if word.encode() in payload.lower()]


def peek(path):
    """Read in another process, because closing a database's file here would drop its locks."""
    script = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"
    if path.suffix != ".db":
        return path.read_bytes()
    return subprocess.check_output([sys.executable, "-S", "-c", script, path])


def enrol(inviter, newcomer, role="writer"):
    """Invite and join in this process, and let the newcomer hear of it.

    `Cortex.invite` and `Cortex.join` would need a listening node, so this goes below them.
    """

    async def ask(token, request):
        return invitations.admit(inviter._engine, request)

    token, _ = invitations.invite(inviter._engine, {"address": "https://127.0.0.1:1"}, role, 60)
    with mock.patch.object(joining, "_ask", ask):
        asyncio.run(joining.join(token, newcomer.path, newcomer.name))
    sync(newcomer, inviter)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def chat_reply(content):
    text = content if isinstance(content, str) else json.dumps(content)
    return {"choices": [{"message": {"content": text}}]}


def use(cortex, ref, times=3):
    """Read a trace, by default as often as its promotion to the mid tier needs."""
    for _ in range(times):
        cortex.get(ref)


def ids(pack):
    return [item["id"] for item in pack.items]
