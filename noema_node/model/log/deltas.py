"""A payload as its difference from an earlier one.

A delta lists the long runs that both share. The rest is a zstd frame, whose dictionary is the rest
of the earlier payload. zstd alone would index all of that, and loses its place in text like a log.
"""

import struct
from collections.abc import Iterable, Iterator

from noema_node.lazy import zstandard
from noema_node.model import limits
from noema_node.model.text import shared_runs
from noema_node.model.text.shared_runs import Run

# No zstd frame begins with this, so a delta without runs can be a bare frame, as in format 1.
_WITH_RUNS = b"R"
_RUN = struct.Struct("!III")


def _dictionary(base: bytes) -> "zstandard.ZstdCompressionDict":
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def _without(data: bytes, stretches: Iterable[tuple[int, int]]) -> bytes:
    rest, done = [], 0
    for start, length in stretches:
        if not done <= start <= len(data) - length:
            raise zstandard.ZstdError("a run is out of order, or is not in the base")
        rest.append(data[done:start])
        done = start + length
    return b"".join([*rest, data[done:]])


def make(base: bytes, payload: bytes) -> bytes:
    runs = shared_runs.find(base, payload)
    base = _without(base, ((run.old, run.length) for run in runs))
    payload = _without(payload, ((run.new, run.length) for run in runs))
    # The default window and tables lose sight of a base of more than about a megabyte.
    bits = max(10, (len(base) + len(payload)).bit_length())
    wide = zstandard.ZstdCompressionParameters(
        strategy=zstandard.STRATEGY_DFAST, window_log=bits, hash_log=bits - 3, chain_log=bits - 4
    )
    compressor = zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=wide)
    listed = [_WITH_RUNS, bytes([len(runs)]), *(_RUN.pack(*run) for run in runs)] if runs else []
    return b"".join([*listed, compressor.compress(payload)])


def apply(base: bytes, delta: bytes) -> bytes:
    """Raises `ZstdError`, also before it would give more than a payload can have."""
    runs: list[Run] = []
    if delta.startswith(_WITH_RUNS):
        if len(delta) < (end := 2 + int.from_bytes(delta[1:2]) * _RUN.size):
            raise zstandard.ZstdError("the delta is cut short")
        runs, delta = [*map(Run._make, _RUN.iter_unpack(delta[2:end]))], delta[end:]
    room = limits.PAYLOAD_BYTES - sum(run.length for run in runs)
    if not 0 <= zstandard.frame_content_size(delta) <= room:
        raise zstandard.ZstdError("the frame states no size that a payload can have")
    dictionary = _dictionary(_without(base, ((run.old, run.length) for run in runs)))
    rest = zstandard.ZstdDecompressor(dict_data=dictionary).decompress(delta)
    return b"".join(_pieces(memoryview(base), runs, rest))


def _pieces(base: memoryview, runs: list[Run], rest: bytes) -> Iterator[bytes | memoryview]:
    used = shared = 0
    for old, new, length in runs:
        if not used <= new - shared <= len(rest):
            raise zstandard.ZstdError("a run is out of order, or is not in the payload")
        yield rest[used : new - shared]
        yield base[old : old + length]
        used, shared = new - shared, shared + length
    yield rest[used:]
