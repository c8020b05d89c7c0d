"""Decompresses a record batch a chunk at a time, since it may expand ten thousand times.

aiokafka's codecs return a whole batch at once, which would leave a worker's memory with no bound.
"""

import gzip
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import Any

import cramjam
import lz4.frame  # type: ignore[import-untyped]
import zstandard

CHUNK_BYTES = 1 << 17
XERIAL_MAGIC, XERIAL_HEADER_BYTES = b"\x82SNAPPY\x00", 16

# What the codecs raise for corrupt data
ERRORS = (OSError, EOFError, RuntimeError, zlib.error, zstandard.ZstdError, cramjam.DecompressionError)


def _chunks(stream: Any) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK_BYTES), b"")


def _snappy(data: memoryview) -> Iterator[bytes]:
    """Java's clients write small blocks. librdkafka writes one, which the format lets expand 22 times at most."""
    if data[: len(XERIAL_MAGIC)] != XERIAL_MAGIC:
        yield from _chunks(BytesIO(cramjam.snappy.decompress_raw(data)))
        return
    data = data[XERIAL_HEADER_BYTES:]
    while data:
        end = 4 + int.from_bytes(data[:4])
        yield bytes(cramjam.snappy.decompress_raw(data[4:end]))
        data = data[end:]


# By the codec's number in a batch's attributes
DECOMPRESS: dict[int, Callable[[memoryview], Iterator[bytes | memoryview]]] = {
    0: lambda data: iter((data,)),
    1: lambda data: _chunks(gzip.GzipFile(fileobj=BytesIO(data))),
    2: _snappy,
    3: lambda data: _chunks(lz4.frame.LZ4FrameFile(BytesIO(data))),
    4: lambda data: _chunks(zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)),
}
