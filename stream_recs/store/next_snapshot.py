"""With several shards, a new snapshot waits before it takes the place of the old one.

A shard may yet lose commits that the snapshot has learned, and they would then be counted again. So the old snapshot
and the journals are kept until no failover can take those commits back.
"""

import time

import msgspec

from stream_recs.store import copies, journal, snapshots
from stream_recs.store.head import Head
from stream_recs.store.journal import Position
from stream_recs.store.transaction import Transaction

WAIT = 30.0  # seconds; twice the time for which, by default, a primary that is cut off from its cluster takes writes


class NextSnapshot(msgspec.Struct):
    positions: list[Position]  # of each part's journal
    copies: int  # a record that every shard had
    size: int
    journal_bytes: int
    taken_at: float


def propose(transaction: Transaction, upload: snapshots.Upload, proposed: NextSnapshot) -> None:
    upload.set_aside(transaction)
    transaction.head.next_snapshot = msgspec.json.encode(proposed).decode()


def is_due(head: Head) -> bool:
    return bool(head.next_snapshot) and abs(time.time() - _read(head).taken_at) >= WAIT


def install_or_drop(transaction: Transaction) -> None:
    """Install it, unless a part has lost some of it or of what it has learned."""
    hub, head, key = transaction.store, transaction.head, transaction.keys.next_snapshot
    waiting, head.next_snapshot = _read(head), ""
    of_hub, *of_shards = waiting.positions
    is_in_history = all(map(journal.has, hub.parts, waiting.positions, strict=True))
    if is_in_history and hub.redis.exists(key) and of_hub.commit > head.snapshot:
        snapshots.replace(transaction, key, of_hub.commit, waiting.size, waiting.journal_bytes)
        head.snapshot_shards = msgspec.json.encode(of_shards).decode()
        copies.trim(transaction, waiting.copies + 1)
    else:
        transaction.write("UNLINK", key)


def _read(head: Head) -> NextSnapshot:
    return msgspec.json.decode(head.next_snapshot, type=NextSnapshot)
