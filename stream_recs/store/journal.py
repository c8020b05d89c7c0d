"""The item models in Redis: a snapshot, and a journal of the commits since."""

import secrets
from collections.abc import Iterable, Iterator

import cramjam

from stream_recs.errors import Incompatible
from stream_recs.store.connection import Store
from stream_recs.store.head import Head
from stream_recs.store.transaction import Conflict, Transaction

CHUNK = 1 << 20
LEASE = 60
OVERLAP = 32  # entries kept from before a snapshot, so that a writer a little behind need not load it


class UploadLost(Exception):
    """Part of a snapshot was evicted, or expired, before it could be installed."""


def damaged(store: Store) -> Incompatible:
    return Incompatible(
        f"the journal or the snapshot of namespace {store.settings.namespace!r} is damaged: restore a backup"
    )


def append(turn: Transaction, entry: bytes) -> None:
    head, key = turn.head, turn.keys.journal
    head.commit, head.token, head.journal_bytes = head.commit + 1, turn.token, head.journal_bytes + len(entry)
    turn.require(("XRANGE", key, f"{head.commit}-0", "+", "COUNT", 1), [], otherwise=damaged(turn.store))
    turn.write("XADD", key, f"{head.commit}-0", "entry", entry)


def entries(store: Store, after: int, head: Head) -> Iterator[bytes]:
    """Those after commit `after`, up to the head's. A read asks for about a chunk's worth."""
    count = min(max(CHUNK * (head.commit - head.snapshot) // (head.journal_bytes + 1), 4), 256)
    while after < head.commit and (
        page := store.redis.xrange(store.keys.journal, f"{after + 1}-0", f"{head.commit}-0", count)
    ):
        yield from (fields[b"entry"] for _, fields in page)
        after = int(page[-1][0].partition(b"-")[0])


def read_snapshot(store: Store, head: Head) -> bytearray:
    snapshot = bytearray()
    for k in range(store.redis.llen(store.keys.snapshot)):
        chunk, taken_at = (
            store.redis.pipeline().lindex(store.keys.snapshot, k).hget(store.keys.head, "snapshot").execute()
        )
        if int(taken_at or 0) != head.snapshot:
            raise Conflict
        snapshot += cramjam.lz4.decompress_block(chunk)
    if len(snapshot) != head.snapshot_bytes:
        raise Conflict
    return snapshot


def chunks(snapshot: Iterable[memoryview]) -> list[memoryview]:
    return [piece[start : start + CHUNK] for piece in snapshot for start in range(0, len(piece), CHUNK)]


def compressed(chunk: memoryview) -> tuple[bytes, int]:
    return bytes(cramjam.lz4.compress_block(chunk)), len(chunk)


class Upload:
    """A snapshot on its way up, in pieces that do not hold up lookups. If its writer dies, it expires."""

    def __init__(self, store: Store) -> None:
        self.store, self.key, self.chunks, self.size = store, f"{store.keys.snapshot}:{secrets.token_hex(8)}", 0, 0
        self.leased = bool(store.redis.set(store.keys.snapshot_lease, self.key, nx=True, ex=LEASE))

    def send(self, chunks: Iterable[tuple[bytes, int]]) -> None:
        for chunk, size in chunks:
            self.store.redis.pipeline().rpush(self.key, chunk).expire(self.key, LEASE).execute()
            self.chunks, self.size = self.chunks + 1, self.size + size

    def install(self, turn: Transaction, commit: int, journal_bytes: int) -> None:
        """Make it the namespace's snapshot. It was taken at `commit`, when the journal had `journal_bytes`."""
        keys, head = turn.keys, turn.head
        if commit > head.snapshot:
            # The upload has a time to live, so a Redis that is short of memory may evict it at any moment.
            turn.require(("LLEN", self.key), self.chunks, otherwise=UploadLost())
            head.snapshot, head.snapshot_bytes = commit, self.size
            head.journal_bytes = max(head.journal_bytes - journal_bytes, 0)
            turn.write("UNLINK", keys.snapshot)
            turn.write("RENAME", self.key, keys.snapshot)
            turn.write("PERSIST", keys.snapshot)
            turn.write("XTRIM", keys.journal, "MINID", f"{max(commit - OVERLAP, 0)}-0")
        else:
            turn.write("UNLINK", self.key)
        turn.write("UNLINK", keys.snapshot_lease)
