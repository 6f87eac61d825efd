"""A payload as a zstd frame whose dictionary is an earlier payload."""

from noema_node.lazy import zstandard
from noema_node.model import limits


def _dictionary(base: bytes) -> "zstandard.ZstdCompressionDict":
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def make(base: bytes, payload: bytes) -> bytes:
    """The default window and tables lose sight of a base of more than about a megabyte."""
    bits = max(10, (len(base) + len(payload)).bit_length())
    wide = zstandard.ZstdCompressionParameters(
        strategy=zstandard.STRATEGY_DFAST, window_log=bits, hash_log=bits - 3, chain_log=bits - 4
    )
    return zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=wide).compress(
        payload
    )


def apply(base: bytes, delta: bytes) -> bytes:
    """Raises `ZstdError`. A frame gives no more than the size that it states."""
    if not 0 <= zstandard.frame_content_size(delta) <= limits.PAYLOAD_BYTES:
        raise zstandard.ZstdError("the frame states no size that a payload can have")
    return zstandard.ZstdDecompressor(dict_data=_dictionary(base)).decompress(delta)
