"""One machine of the chaos run: a node, a writer process, and a backup to go back to.

Run as a script, this is the writer process.
"""

import json
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

from rig import HOST, NOEMA, Node, Proxy, wait

from noema_node import Cortex, NoemaError
from noema_node.store.config import cortex_md


def obey(path):
    """One call of the API for each line on stdin. The answer is null if it was refused."""
    with Cortex(path) as cortex:
        for line in sys.stdin:
            method, arguments, options = json.loads(line)
            try:
                result = getattr(cortex, method)(*arguments, **options)
            except NoemaError:
                answer = None
            else:
                fields = result if isinstance(result, dict) else {}
                answer = {
                    key: fields.get(key) or str(getattr(result, key, ""))
                    for key in ("id", "text", "version", "token")
                }
            print(json.dumps(answer), flush=True)


class Machine:
    def __init__(self, path):
        self.path, self.name = path, path.name
        self._in_use, self._next = threading.Lock(), threading.Lock()
        self.writer_log, self._backup = path.with_suffix(".writer.log"), None
        with self._settings("federation") as federation:
            # With a mesh, the nodes would find ways around the proxies.
            federation.update(mesh=False, interval="5s", peers=[])
        self.node = Node(path)
        self.proxy = Proxy(self.node)
        self._start_writer()

    @contextmanager
    def turn(self):
        """For whoever uses the files or the writer. A kill does not wait for it.

        With one lock, a busy user would take it again before anyone who waits could.
        """
        with self._next:
            self._in_use.acquire()
        try:
            yield
        finally:
            self._in_use.release()

    @contextmanager
    def _settings(self, section):
        with cortex_md.editing(self.path) as settings:
            yield cortex_md.child(settings, section, {})

    def _start_writer(self):
        with self.writer_log.open("ab") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.writer = subprocess.Popen([sys.executable, __file__, self.path], **pipes)

    def call(self, method, *arguments, **options):
        """The answer, or None if the call was refused or the writer died before it answered."""
        with suppress(BrokenPipeError):
            self.writer.stdin.write(json.dumps([method, arguments, options]).encode() + b"\n")
            self.writer.stdin.flush()
            if (answer := self.writer.stdout.readline()).endswith(b"\n"):
                return json.loads(answer)
        self.writer.communicate()
        self._start_writer()
        return None

    def dial(self, name, port):
        with Cortex(self.path) as cortex:
            cortex.add_peer(name, f"https://{HOST}:{port}")

    def exclude(self, *patterns):
        with self._settings("files") as files:
            files["exclude"] = [*patterns]

    def back_up(self, *, as_copy):
        """A plain copy forks the node's stream when it comes back, and the command does not."""
        with self.turn():
            self._backup = self.path.with_suffix(".backup")
            if as_copy:
                self.stop()
                shutil.copytree(self.path, self._backup)
                self.start()
            else:
                self._backup = self._backup.with_suffix(".tar.gz")
                _noema("--cortex", self.path, "backup", self._backup)

    def restore(self, neighbour):
        """Sync first, or the restore itself would discard the writes that no peer has."""
        with self.turn():
            for machine in (self, neighbour):
                machine.exclude()
                _noema("--cortex", machine.path, "sync")
            self.stop()
            self.dial("direct", neighbour.node.port)
            with Cortex(self.path) as cortex:
                # The neighbour may itself have just come back, and be busy.
                wait(lambda: not cortex.sync_peers("direct")[0]["error"], 120, 1)
            shutil.rmtree(self.path)
            if self._backup.is_dir():
                self._backup.rename(self.path)
            else:
                _noema("restore-backup", self._backup, "--path", self.path)
                self._backup.unlink()
            self.start()

    def start(self):
        self.node.start()
        self._start_writer()

    def stop(self):
        self.node.kill()
        self.writer.kill()
        self.writer.communicate()


def _noema(*arguments):
    done = subprocess.run([*NOEMA, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed: {done.stderr}")


if __name__ == "__main__":
    obey(sys.argv[1])
