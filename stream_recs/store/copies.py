"""Copies what a hub writes to each of its shards, so that a lookup finds all that it needs in its user's shard.

A hub's transaction leaves a record of its commands in a stream. Each shard applies the records in order, and keeps
them. A shard uses an item's number only once it has the record that gave it out. So a hub that has lost its last second
gets back from the shards all that matters, and never gives a number to a second item.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from stream_recs.errors import Incompatible
from stream_recs.store import journal, rating_totals
from stream_recs.store.connection import Shard, Store
from stream_recs.store.head import Head
from stream_recs.store.layout import Keys
from stream_recs.store.refusals import Disconnected
from stream_recs.store.transaction import Command, Transaction

RECORDS_PER_READ, BYTES_PER_TRANSACTION = 16, 1 << 20

# The fields of a hub's head that each shard's head also has,
SHARED_FIELDS = (
    *("format", "experiments", "gathered", "training_share", "catalogued_at", "snapshot_shards"),
    *("copies", "copies_token"),
)
# and those that describe what no record holds.
UNRECORDED_FIELDS = ("receipt", "rejected", "fingerprint", "trending", "similar", "similar_begun")


class Record(msgspec.Struct, gc=False):
    parent: str  # the token of the record before
    head: Head  # the hub's, after the transaction
    commands: list[Command]
    deleted_items: list[int]


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Record).decode


def record(transaction: Transaction) -> None:
    """Call it when all else is queued. It does nothing unless this is a hub that has several shards.

    A hub's offsets and dead letters are left out: if it loses them, their events are read again.
    """
    if transaction.store.keeps_users:
        return
    keys, head = transaction.keys, transaction.head
    unrecorded = keys.offsets, keys.dead_letters, keys.parcels, keys.receipts
    if commands := [command for command in transaction.writes if command[1] not in unrecorded]:
        parent, head.copies, head.copies_token = head.copies_token, head.copies + 1, transaction.token
        packed = _encode(Record(parent, head, commands, transaction.deleted_items))
        head.journal_bytes += len(packed)
        _append(transaction, head.copies, packed)


def latest(part: Store) -> int:
    """The number of the last record that it has."""
    return int(part.redis.hget(part.keys.head, "copies") or 0)


def latest_for(transaction: Transaction) -> int:
    """That of a shard's hub. If the shard is ahead of it, it raises so that a new session restores the hub."""
    if (number := latest(transaction.store.hub)) < transaction.head.copies:
        raise Disconnected(f"Redis at {transaction.store.address} has lost the last writes to the namespace's hub")
    return number


def apply(transaction: Transaction, until: int) -> bool:
    """Queue on a shard's transaction some of the hub's records up to this one.

    It returns True if the transaction must be finished before any other work, which could not read what is queued.
    """
    shard, head, trimmed_for = transaction.store, transaction.head, transaction.head.snapshot_shards
    deleted, has_written = list[int](), False
    for each in _take(transaction, shard.hub, until):
        for command, key, *arguments in each.commands:
            if own_key := _key_in_shard(key, shard.hub.keys, shard.keys):
                transaction.write(command, own_key, *arguments)
                has_written = True
        set_fields(head, each.head, SHARED_FIELDS)
        head.hub_commit, head.hub_token = each.head.commit, each.head.token
        deleted += each.deleted_items
    if deleted:
        rating_totals.add(transaction, np.zeros((0, 3), np.int64), deleted, item_count=0)
    if head.snapshot_shards != trimmed_for:
        journal.trim(transaction, journal.positions(head.snapshot_shards)[shard.index - 1].commit)
    return has_written or head.copies < until


def refuse_lost_hub(hub: Store) -> None:
    """Before a namespace is begun with one shard, make sure that it is no emptied hub whose shards are still there."""
    if latest(Shard(hub, 0)):
        raise _diverged(hub)


def restore(transaction: Transaction, shard: Store, until: int) -> None:
    """Queue on a hub's transaction some of the records that it has lost, from a shard that has them up to `until`."""
    restored = [name for name in Head.__struct_fields__ if name not in UNRECORDED_FIELDS]
    for each in _take(transaction, shard, until):
        for command in each.commands:
            transaction.write(*command)
        set_fields(transaction.head, each.head, restored)


def trim(transaction: Transaction, before: int) -> None:
    transaction.write("XTRIM", transaction.keys.copies, "MINID", f"{before}-0")


def _take(transaction: Transaction, source: Store, until: int) -> Iterator[Record]:
    """The next few records that the transaction's part lacks, which are added to its own stream."""
    head, size = transaction.head, 0
    page = source.redis.xrange(source.keys.copies, f"{head.copies + 1}-0", f"{until}-0", RECORDS_PER_READ)
    if not page:
        raise _diverged(source)
    for _, fields in page:
        each = _decode(packed := fields[b"record"])
        if each.parent != head.copies_token:
            raise _diverged(source)
        _append(transaction, each.head.copies, packed)
        yield each
        if (size := size + len(packed)) > BYTES_PER_TRANSACTION:
            return


def _append(transaction: Transaction, number: int, packed: bytes) -> None:
    key = transaction.keys.copies
    transaction.require(("XRANGE", key, f"{number}-0", "+", "COUNT", 1), [], otherwise=_diverged(transaction.store))
    transaction.write("XADD", key, f"{number}-0", "record", packed)


def _key_in_shard(key: str, hub: Keys, shard: Keys) -> str | None:
    """None for what only the hub keeps."""
    if key in (hub.journal, hub.snapshot, hub.next_snapshot, hub.attribute_times):
        return None
    if key.startswith(hub.read):
        return shard.read + key.removeprefix(hub.read)
    return shard.own + key.removeprefix(hub.own)


def set_fields(head: Head, source: Head, names: list[str] | tuple[str, ...]) -> None:
    for name in names:
        setattr(head, name, getattr(source, name))


def _diverged(store: Store) -> Incompatible:
    return Incompatible(
        f"the shards of namespace {store.settings.namespace!r} no longer have one history, since a node has lost more "
        "than its last seconds: restore a backup"
    )
