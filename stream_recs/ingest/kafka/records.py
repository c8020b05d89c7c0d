"""Decodes fetched record batches, a bounded piece at a time. The format is in kafka.apache.org/documentation.

aiokafka's decoder would break two guarantees. It decompresses a batch whole, so memory would have no bound. And it
raises at an empty control batch or a header that is not UTF-8, which would stop the partition for good.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from aiokafka.errors import KafkaError
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import calc_crc32c, decode_varint

from stream_recs.ingest.batch import MAX_MESSAGE_BYTES
from stream_recs.ingest.kafka import compression

RECORD_OVERHEAD = 200  # about the bytes that Python needs to hold a message, beside its value
MAX_VALUE_BYTES = MAX_MESSAGE_BYTES + 1  # a longer value is cut to this, which is still too long to be accepted
LOOK_AHEAD = 2 * MAX_VALUE_BYTES + 64  # enough of a record for its key and its value
PIECE_BYTES, PIECE_RECORDS = 1 << 20, 20_000
PADDING = bytes(64)  # `decode_varint` is compiled, and does not check for the end of its buffer

CODEC, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20  # a batch's attributes
LENGTH_ENDS, MAGIC_AT, CHECKSUM_ENDS = 12, 16, 21
HEADER = struct.Struct(">q9xIhiqqq6xi")

Record = tuple[int, int, bytes | None]  # offset, time in milliseconds, value


class Header(NamedTuple):
    first_offset: int
    checksum: int
    attributes: int
    last_offset_delta: int
    first_time: int
    max_time: int
    producer: int
    records: int


class Piece(NamedTuple):
    records: list[Record]
    size: int  # decompressed
    next_offset: int
    ends_batch: bool


class RecordBatches:
    """One partition's part of a fetch's reply. It yields the committed records from the offset `position` on."""

    def __init__(self, data: bytes, aborted: Iterable[tuple[int, int]], position: int) -> None:
        """`aborted` has the producer and the first offset of each aborted transaction."""
        self.size, self.position = len(data), position
        self.is_done = False
        self.corruption = ""  # why it ended early, if it did
        self._batches = _committed(memoryview(data), aborted)
        self._open: Iterator[Piece] | None = None  # it holds a decompressor and its output

    @property
    def is_mid_batch(self) -> bool:
        return self._open is not None

    def read(self, max_bytes: int) -> list[Record]:
        """The next records: about `max_bytes` of them, and at most one piece more."""
        found: list[Record] = []
        try:
            while max_bytes > 0 and (pieces := self._open or next(self._batches, None)):
                records, size, next_offset, ends_batch = next(pieces)
                max_bytes -= size + RECORD_OVERHEAD * len(records)
                if records and records[0][0] < self.position:  # a fetch starts at the start of a batch
                    records = [record for record in records if record[0] >= self.position]
                found += records
                self.position, self._open = max(next_offset, self.position), None if ends_batch else pieces
        except (ValueError, KeyError, struct.error, KafkaError, *compression.ERRORS) as error:
            self.corruption = f"the batch at offset {self.position} is corrupt ({error})"
        self.is_done = max_bytes > 0  # it stopped with room to spare, so there is no more
        return found


def has_whole_batch(data: bytes | memoryview) -> bool:
    """A broker cuts its reply at the size that was asked for, even in the middle of a batch."""
    return MAGIC_AT < _batch_size(data) <= len(data)


def _batch_size(data: bytes | memoryview) -> int:
    return LENGTH_ENDS + int.from_bytes(data[8:LENGTH_ENDS])


def _committed(data: memoryview, aborted: Iterable[tuple[int, int]]) -> Iterator[Iterator[Piece]]:
    """The pieces of each batch. One that is to be passed over has a single piece, with no records."""
    upcoming = sorted(((offset, producer) for producer, offset in aborted), reverse=True)
    aborting = set()
    while has_whole_batch(data):
        size = _batch_size(data)
        batch, data = data[:size], data[size:]
        if batch[MAGIC_AT] < 2:
            yield _legacy(batch)
            continue
        header = Header._make(HEADER.unpack_from(batch))
        next_offset = header.first_offset + header.last_offset_delta + 1
        if calc_crc32c(batch[CHECKSUM_ENDS:]) != header.checksum:
            raise ValueError(f"wrong checksum; it ends before offset {next_offset}")
        while upcoming and upcoming[-1][0] < next_offset:
            aborting.add(upcoming.pop()[1])
        if header.attributes & CONTROL:  # it ends its producer's transaction, even if compaction has emptied it
            aborting.discard(header.producer)
        is_aborted = header.attributes & TRANSACTIONAL and header.producer in aborting
        if header.attributes & CONTROL or is_aborted or header.records <= 0:
            yield iter([Piece([], 0, next_offset, True)])
        else:
            yield _pieces(header, batch[HEADER.size :], next_offset)


def _pieces(header: Header, body: memoryview, next_offset: int) -> Iterator[Piece]:
    chunks = compression.DECOMPRESS[header.attributes & CODEC](body)
    data, end, at, left = b"", 0, 0, header.records
    while left > 0:
        data, is_last = _refill(data[at:end], max(at - end, 0), chunks)
        end = len(data) - len(PADDING)
        records, at = _parse(header, data, end if is_last else end - LOOK_AHEAD, min(left, PIECE_RECORDS))
        left -= len(records)
        if is_last and (at >= end if left else at != end):
            raise ValueError("its records do not add up to its length")
        yield Piece(records, min(at, end), records[-1][0] + 1 if left else next_offset, not left)


def _refill(rest: bytes, skip: int, chunks: Iterator[bytes | memoryview]) -> tuple[bytes, bool]:
    """`rest` and the next chunks, less their first `skip` bytes; and whether the chunks have run out."""
    parts: list[bytes | memoryview] = [rest]
    size = len(rest)
    for chunk in chunks:
        if skip:
            chunk, skip = chunk[skip:], max(skip - len(chunk), 0)
        parts.append(chunk)
        if (size := size + len(chunk)) >= PIECE_BYTES + LOOK_AHEAD:
            return b"".join([*parts, PADDING]), False
    return b"".join([*parts, PADDING]), True


def _parse(header: Header, data: bytes, stop: int, limit: int) -> tuple[list[Record], int]:
    """Up to `limit` records that start before `stop`, and where the next one starts. Headers are not looked at."""
    first_offset, first_time = header.first_offset, header.first_time
    append_time = header.max_time if header.attributes & LOG_APPEND_TIME else None
    records: list[Record] = []
    at, end = 0, len(data) - len(PADDING)
    for _ in range(limit):
        if at >= stop:
            break
        length, start = decode_varint(data, at)
        time_delta, field = decode_varint(data, start + 1)
        offset_delta, field = decode_varint(data, field)
        key_size, field = decode_varint(data, field)
        if key_size > MAX_MESSAGE_BYTES:  # too long a message, whatever its value
            size = MAX_VALUE_BYTES
        else:
            field += key_size if key_size > 0 else 0
            if length <= 0 or field >= end:
                raise ValueError("a record has an impossible length")
            size, field = decode_varint(data, field)
        value = None if size < 0 else data[field : field + (size if size < MAX_VALUE_BYTES else MAX_VALUE_BYTES)]
        records.append((first_offset + offset_delta, append_time or first_time + time_delta, value))
        at = start + length
    return records, at


def _legacy(data: memoryview) -> Iterator[Piece]:
    """The formats from before Kafka 0.11, which aiokafka decodes whole."""
    batch = MemoryRecords(bytes(data)).next_batch()
    if not batch.validate_crc():
        raise ValueError("wrong checksum")
    records = [(record.offset, record.timestamp or -1, record.value) for record in batch]
    yield Piece(records, sum(len(value or b"") for _, _, value in records), int.from_bytes(data[:8]) + 1, True)
