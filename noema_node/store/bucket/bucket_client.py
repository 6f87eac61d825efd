"""A bucket's objects, through obstore: S3 and its likes, or a folder."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, Self

from noema_node.model import limits
from noema_node.model.errors import NoemaError, missing_extra
from noema_node.store.bucket import aws_settings
from noema_node.store.config.cortex_md import Peer

SEGMENT = re.compile(r"[0-9a-f]{12}-[0-9a-f]{24}\.events")
BLOCKS = "blocks/"
_MOST_BYTES = 40 * limits.MIB


class BucketClient:
    """`profile` and `kms_key` are for S3. A folder has no use for them."""

    def __init__(self, url: str, profile: str = "", kms_key: str = "") -> None:
        self.url, self._profile, self._kms_key = url, profile, kms_key
        self.requests = 0
        self._opened: Any = None
        self._open()

    @classmethod
    def of(cls, peer: Peer) -> Self:
        return cls(peer.endpoint, peer.profile, peer.kms_key)

    def _open(self) -> Any:
        try:
            from obstore.store import from_url
        except ImportError as error:
            raise missing_extra("bucket") from error
        options: Any = {}
        if self.url.startswith("s3:"):
            options = aws_settings.store_options(self.url, self._profile, self._kms_key)
            options["client_options"] = {
                "allow_http": True,
                "timeout": "120s",
                "connect_timeout": "5s",
            }
            options["retry_config"] = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
        with self._translating_errors():
            self._opened = store = from_url(self.url, **options)
        return store

    @property
    def _store(self) -> Any:
        return self._opened or self._open()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        self.requests += 1
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            # The next request reads the profile again, in case its keys have been replaced.
            self._opened = None
            # A store's answer can quote the request, signature and all, so only its code is shown.
            code = re.search(r"<Code>(\w+)</Code>|\b([45]\d\d [A-Z][\w ]+)", str(error))
            why = f"answers {code[1] or code[2]}" if code else "cannot be reached"
            check = (
                "the AWS variables or profile, and the network"
                if self.url.startswith("s3:")
                else "that it is mounted"
            )
            raise NoemaError(f"the bucket {self.url} {why}. Check {check}") from error

    def listing(self, folder: str | None = None) -> dict[str, str]:
        """Each object at the top or in a folder, with a mark that changes when the object does."""
        with self._translating_errors():
            found = self._store.list_with_delimiter(folder)["objects"]
        self.requests += len(found) // 1000
        return {i["path"]: _mark(i["e_tag"]) for i in found if i["size"] <= _MOST_BYTES}

    def get(self, name: str) -> bytes | None:
        with self._translating_errors(), suppress(FileNotFoundError):
            return bytes(self._store.get(name).bytes())
        return None

    def exists(self, name: str) -> bool:
        with self._translating_errors(), suppress(FileNotFoundError):
            return bool(self._store.head(name))
        return False

    def put(self, name: str, data: bytes) -> str:
        with self._translating_errors():
            return _mark(self._store.put(name, data, use_multipart=False)["e_tag"])

    def delete(self, name: str) -> None:
        with self._translating_errors(), suppress(FileNotFoundError):
            self._store.delete(name)


def _mark(tag: str | None) -> str:
    return (tag or "").strip('"')
