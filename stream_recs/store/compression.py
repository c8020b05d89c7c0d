"""Compresses arrays of numbers or records.

Their first bytes are put together, then their second bytes and so on. That is smaller and faster than compressing them
as they are, since most of the high bytes are alike.
"""

from collections.abc import Iterable

import numpy as np
import zstandard


def compressed(arrays: Iterable[bytes], width: int) -> list[bytes]:
    """`width` is the size in bytes of one element."""
    compress = zstandard.ZstdCompressor(level=1).compress
    return [compress(np.frombuffer(data, np.uint8).reshape(-1, width).T.tobytes()) for data in arrays]


def expanded(packed: bytes, width: int) -> bytes:
    planes = np.frombuffer(zstandard.decompress(packed), np.uint8).reshape(width, -1)
    return np.stack(list(planes), axis=1).tobytes()
