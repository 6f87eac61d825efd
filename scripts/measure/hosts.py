"""Run the real Claude Code, Codex and Gemini CLI with Noema, against a scripted model. Linux only.

Each runs a session on one node and then a session on its peer, with a dummy key and a temporary
HOME. All of it is inside a network namespace that has only loopback.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import hosts_model
import rig

from noema_node.frontends.hosts.catalog import HOSTS

PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini": "gemini"}
KEY = "dummy-key"
ASKED = "The export job times out on large orders. Should we switch to postgres to fix that?"
CONCLUDED = (
    "The timeout came from an unindexed join on order_lines, so the database is not at fault. "
    "I added the index, and the export now takes 2 s. The nightly job still needs the same fix."
)
DECIDED = "We keep one file and run no database server."
FOUND = "Celadon needs cone ten."
# Python runs this as it starts, so each of Noema's hooks is recorded with its command unchanged.
RECORDER = """
import os, sys
if "hook" in sys.orig_argv:
    event = sys.orig_argv[sys.orig_argv.index("hook") + 1]
    os.dup2(os.open(os.path.expanduser("~/hooks.log"), os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    leave = os._exit
    os._exit = lambda status: (os.write(2, f"{event} {status}\\n".encode()), leave(status))
"""


class Machine:
    """A home with its own cortex, its own host settings, and a clone of one repository."""

    def __init__(self, folder, name, host, model, path):
        self.home, self.host, self.model = folder / name, host, model
        # The space makes each hook's command depend on its quotes.
        self.cortex, self.repository = self.home / "my notes", self.home / f"shop-on-{name}"
        self.repository.mkdir(parents=True)
        (self.home / "recorder").mkdir()
        (self.home / "recorder/sitecustomize.py").write_text(RECORDER)
        self.env = {
            "HOME": str(self.home),
            "TMPDIR": str(folder),
            "PATH": path,
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(self.home / "recorder"),
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": KEY,
            "GOOGLE_GEMINI_BASE_URL": model.url,
            "GEMINI_API_KEY": KEY,
            "SCRIPTED_KEY": KEY,
        }
        self.run("git", "init", "-q", "-b", "main")
        self.run("git", "remote", "add", "origin", "git@example.com:acme/shop.git")

    def run(self, *command):
        ran = subprocess.run(
            [*map(str, command)],
            cwd=self.repository,
            env=self.env,
            input="",
            capture_output=True,
            text=True,
            timeout=180,
        )
        with (self.home / "commands.log").open("a") as log:
            log.write(f"$ {command}\n{ran.stdout}{ran.stderr}\n")
        if ran.returncode:
            raise RuntimeError(f"{command} ended with {ran.returncode}:\n{ran.stdout}{ran.stderr}")
        return ran.stdout

    def start(self, stack, *command, **options):
        process = subprocess.Popen(command, cwd=self.repository, env=self.env, **options)
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    def noema(self, *words):
        return json.loads(self.run(*rig.NOEMA, *words, "--json"))

    def up(self, stack, port):
        log = self.home / "node.log"
        with log.open("w") as out:
            self.start(stack, *rig.NOEMA, "up", "--port", port, stdout=out, stderr=out)
        rig.wait(lambda: "is up at" in log.read_text(), 60)

    def write(self, name, text):
        (self.home / name).parent.mkdir(exist_ok=True)
        with (self.home / name).open("a") as file:
            file.write(text)

    def connect(self):
        """The host has settings of its own first, as a user's would."""
        if self.host == "codex":
            self.write(
                ".codex/config.toml",
                'model = "scripted"\nmodel_provider = "scripted"\n\n[model_providers.scripted]\n'
                f'name = "scripted"\nbase_url = "{self.model.url}/v1"\nenv_key = "SCRIPTED_KEY"\n',
            )
        if self.host == "gemini":
            login = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
            self.write(".gemini/settings.json", json.dumps(login))
        self.noema("connect", self.host, "--share-capture")

    def approve(self):
        """Record the answers that `connect` tells the user to give."""
        if self.host == "gemini":
            trusted = {str(self.repository): "TRUST_FOLDER"}
            self.write(".gemini/trustedFolders.json", json.dumps(trusted))
        if self.host == "codex":
            for hook in self._hooks_that_codex_lists():
                table = f"hooks.state.{json.dumps(hook['key'])}"
                self.write(
                    ".codex/config.toml", f'\n[{table}]\ntrusted_hash = "{hook["currentHash"]}"\n'
                )

    def _hooks_that_codex_lists(self):
        calls = {
            "initialize": {"clientInfo": {"name": "noema-hosts", "version": "1"}},
            "hooks/list": {"cwds": [str(self.repository)]},
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with ExitStack() as stack:
            codex = self.start(stack, "codex", "app-server", text=True, **pipes)
            for method, params in calls.items():
                call = {"id": method, "method": method, "params": params}
                print(json.dumps(call), file=codex.stdin, flush=True)
                reply = next(r for r in map(json.loads, codex.stdout) if r.get("id") == method)
        return reply["result"]["data"][0]["hooks"]

    def session(self, prompt, answer, *options, calls_tool=False):
        """One turn, with Noema's tools allowed. Returns the requests that reached the model."""
        self.model.script(answer, calls_tool=calls_tool)
        command = {
            "claude-code": "claude --allowedTools mcp__noema -p",
            "codex": "codex exec",
            "gemini": "gemini --allowed-mcp-server-names noema -m gemini-2.5-flash -p",
        }
        try:
            self.run(*command[self.host].split(), *options, prompt)
        finally:
            self.write("requests.jsonl", "".join(f"{json.dumps(r)}\n" for r in self.model.requests))
        return self.model.requests

    def compact(self):
        """Gemini CLI needs no help: it fires its hook before each turn's check of the size."""
        if self.host == "claude-code":
            self.session("/compact", CONCLUDED, "--continue")
        if self.host == "codex":
            limit = "model_auto_compact_token_limit=1000"
            self.session("Go on.", CONCLUDED, "-c", limit, "resume", "--last")

    def hook_log(self):
        log = self.home / "hooks.log"
        return log.read_text().splitlines() if log.exists() else []

    def handoffs(self):
        return self.noema("list", "--tag", "handoff")


def try_host(stack, folder, host, path):
    model = stack.enter_context(hosts_model.Model())
    first, peer = (Machine(folder, name, host, model, path) for name in ("first", "peer"))
    yield "version", first.run(PROGRAMS[host], "--version").strip()
    first.noema("init", "--name", "first", "--path", first.cortex)
    token = first.noema("invite", "--host", "127.0.0.1", "--port", "7340")["token"]
    first.up(stack, "7340")
    peer.noema("join", token, "--name", "peer", "--path", peer.cortex)
    peer.up(stack, "7341")
    first.noema("add", "--title", "Glaze", "--body", FOUND)
    decision = "--title", "SQLite over Postgres", "--type", "decision", "--body", DECIDED
    first.noema("add", *decision, "--project", "example.com/acme/shop")
    for machine in (first, peer):
        machine.connect()
        machine.approve()

    requests = first.session(ASKED, CONCLUDED, calls_tool=True)
    tools = max(len(hosts_model.offered(request)) for request in requests)
    yield "tools listed", tools
    yield "a tool's result reached the model", FOUND in json.dumps(requests)
    yield "the prompt hook's decision reached the model", DECIDED in json.dumps(requests)
    first.compact()
    yield "one handoff was saved", len(first.handoffs()) == 1
    rig.wait(lambda: len(peer.handoffs()) == len(first.handoffs()), 60)
    requests = peer.session("Hello.", "Hello.")
    opening = json.dumps([request for request in requests if request.get("tools")][:1])
    yield "the peer's session began with what was asked", "export job times out" in opening
    yield "the peer's session began with what was concluded", "unindexed join" in opening
    log = first.hook_log() + peer.hook_log()
    ended_well = {f"{event} 0": event for event in HOSTS[host].hooks.names}
    for line, event in ended_well.items():
        yield f"hook {event} ran", line in log
    yield "no hook reported a fault", set(log) <= ended_well.keys()
    yield "connect --check passes", first.noema("connect", host, "--check")["ok"]


def isolate():
    """Start again in new namespaces. When this process ends, so does every one that it began."""
    if os.getpid() != 1:
        flags = ["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        os.execvp("unshare", ["unshare", *flags, sys.executable, *sys.argv])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This namespace has more than loopback, so no host was started.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", nargs="*", metavar="HOST", help=f"any of {', '.join(PROGRAMS)}")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the homes and logs here")
    options = parser.parse_args()
    hosts = options.hosts or [*PROGRAMS]
    if missing := [host for host in hosts if not shutil.which(PROGRAMS.get(host, ""))]:
        parser.error(f"not a host whose program is on the PATH: {', '.join(missing)}")
    isolate()
    failed = False
    for host in hosts:
        print(host, flush=True)
        with ExitStack() as stack:
            made = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(made))
            if options.keep:
                folder = options.keep.resolve() / host
            try:
                for what, result in try_host(stack, folder, host, os.environ["PATH"]):
                    failed |= not result
                    shown = "FAILED" if not result else "yes" if result is True else result
                    print(f"  {what}: {shown}", flush=True)
            except (RuntimeError, TimeoutError, subprocess.TimeoutExpired) as error:
                failed = True
                print(f"  FAILED: {error}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
