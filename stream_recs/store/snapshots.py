"""A snapshot of the item models: named arrays, in a Redis list of chunks that are each compressed with LZ4.

Put together, the chunks hold an 8-byte length, a JSON header of that length, and the arrays' bytes in the header's
order. The header gives each array's name, type and shape, and the labels of the positions along named axes.
"""

import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import cramjam
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from stream_recs.models.arrays import Array, grown
from stream_recs.store import journal
from stream_recs.store.connection import Store
from stream_recs.store.head import Head
from stream_recs.store.layout import FORMAT
from stream_recs.store.migrations import format_1
from stream_recs.store.transaction import Transaction

CHUNK = 1 << 20
LEASE = 60  # seconds for which one writer has the sole right to upload


class Snapshot(NamedTuple):
    arrays: Mapping[str, Array]
    labels: Mapping[str, Sequence[str]]


class UploadLost(Exception):
    """Part of a snapshot was evicted, or expired, before it could be installed."""


def read(store: Store, head: Head) -> Snapshot | None:
    """The snapshot that `head` speaks of, or None if another has taken its place or part of it is missing."""
    whole = bytearray()
    for k in range(store.redis.llen(store.keys.snapshot)):
        pipeline = store.redis.pipeline().lindex(store.keys.snapshot, k)
        chunk, (commit, size) = pipeline.hmget(store.keys.head, "snapshot", "snapshot_bytes").execute()
        if (int(commit or 0), int(size or 0)) != (head.snapshot, head.snapshot_bytes):
            return None
        whole += cramjam.lz4.decompress_block(chunk)
    if len(whole) != head.snapshot_bytes:
        return None
    return Snapshot(format_1.snapshot_arrays(whole), format_1.LABELS) if head.snapshot_format == 1 else _decoded(whole)


def _decoded(whole: bytearray) -> Snapshot:
    position = 8 + int.from_bytes(whole[:8])
    header, arrays = json.loads(whole[8:position]), {}
    for name, (description, shape) in header["arrays"].items():
        arrays[name] = grown(np.ndarray(shape, descr_to_dtype(description), whole, position), shape[0])  # a copy
        position += arrays[name].nbytes
    return Snapshot(arrays, header["labels"])


def chunks(snapshot: Snapshot) -> list[memoryview]:
    """They share the arrays' memory, so the models must not learn until they are compressed."""
    described = {name: (dtype_to_descr(array.dtype), array.shape) for name, array in snapshot.arrays.items()}
    header = json.dumps({"arrays": described, "labels": snapshot.labels}).encode()
    pieces = [memoryview(len(header).to_bytes(8) + header)]
    pieces += [array.reshape(-1).view(np.uint8).data for array in snapshot.arrays.values()]
    return [piece[start : start + CHUNK] for piece in pieces for start in range(0, len(piece), CHUNK)]


def compressed(chunk: memoryview) -> tuple[bytes, int]:
    return bytes(cramjam.lz4.compress_block(chunk)), len(chunk)


class Upload:
    """A snapshot on its way to Redis, in pieces that do not hold up lookups. If its writer dies, it expires."""

    def __init__(self, store: Store) -> None:
        self.store, self.key, self.chunks, self.size = store, f"{store.keys.snapshot}:{secrets.token_hex(8)}", 0, 0
        self.has_lease = bool(store.redis.set(store.keys.snapshot_lease, self.key, nx=True, ex=LEASE))

    def send(self, chunks: Iterable[tuple[bytes, int]]) -> None:
        for chunk, size in chunks:
            self.store.redis.pipeline().rpush(self.key, chunk).expire(self.key, LEASE).execute()
            self.chunks, self.size = self.chunks + 1, self.size + size

    def install(self, transaction: Transaction, commit: int, journal_bytes: int) -> None:
        """Make it the namespace's snapshot. It was taken at `commit`, when the journal had `journal_bytes`."""
        if (commit, FORMAT) > (transaction.head.snapshot, transaction.head.snapshot_format):
            self._require_whole(transaction)
            replace(transaction, self.key, commit, self.size, journal_bytes)
        else:
            transaction.write("UNLINK", self.key)
        transaction.write("UNLINK", transaction.keys.snapshot_lease)

    def set_aside(self, transaction: Transaction) -> None:
        """Keep it as the next snapshot."""
        keys = transaction.keys
        self._require_whole(transaction)
        _move(transaction, self.key, keys.next_snapshot)
        transaction.write("UNLINK", keys.snapshot_lease)

    def _require_whole(self, transaction: Transaction) -> None:
        """The upload has a time to live, so a Redis that is short of memory may evict it at any moment."""
        transaction.require(("LLEN", self.key), self.chunks, otherwise=UploadLost())


def replace(transaction: Transaction, key: str, commit: int, size: int, journal_bytes: int) -> None:
    """Put the snapshot under this key in the place of the namespace's."""
    head = transaction.head
    head.snapshot, head.snapshot_format, head.snapshot_bytes = commit, FORMAT, size
    head.journal_bytes = max(head.journal_bytes - journal_bytes, 0)
    _move(transaction, key, transaction.keys.snapshot)
    journal.trim(transaction, commit)


def _move(transaction: Transaction, key: str, to: str) -> None:
    transaction.write("UNLINK", to)
    transaction.write("RENAME", key, to)
    transaction.write("PERSIST", to)
