"""A bucket in a folder, which tests can look into and tamper with."""

import secrets
from pathlib import Path

from noema_node.model.team import bucket_encryption
from noema_node.store.bucket import keyring
from noema_node.store.config.cortex_md import Peer


class Bucket:
    """A folder bucket, seen with its founder's keys."""

    def __init__(self, folder: Path, founder, name="store"):
        self.folder, self.founder, self.peer = folder, founder, Peer(name, folder.as_uri())
        founder.add_bucket(name, self.peer.endpoint)

    def segments(self):
        """Every object is opened, so one that is damaged or of an unknown kind fails the test."""
        keys = keyring.load(self.founder.path)
        return {
            file: bucket_encryption.unseal(keys, file.read_bytes())
            for file in self.folder.iterdir()
            if file.suffix not in (".grant", ".invitation")
        }

    def has(self, word):
        return word in str([*self.segments().values()])

    def headers(self):
        return {event["header"] for events in self.segments().values() for event in events}

    def upload(self, cortex):
        """Sync, and return the one segment that this adds."""
        before = {*self.folder.glob("*.events")}
        exchange(cortex)
        (file,) = {*self.folder.glob("*.events")} - before
        return file

    def put(self, events):
        file = self.folder / f"{0:012x}-{secrets.token_hex(12)}.events"
        file.write_bytes(bucket_encryption.seal(keyring.load(self.founder.path)[-1], events))
        return file


def exchange(*cortexes):
    return [cortex.sync_peers("store")[0]["error"] for cortex in cortexes]


def erase(cortex, trace, how):
    cortex.forget(trace.id) if how == "forget" else (cortex.remove(trace.id), cortex.purge())


def withhold(file):
    """Take a segment out of the bucket. Returns a function that puts it back."""
    content = file.read_bytes()
    file.unlink()
    return lambda: file.write_bytes(content)
