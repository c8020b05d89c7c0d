"""The journal: for each commit since the snapshot, all that the item models need to know of it, and no user's id."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from stream_recs.errors import Incompatible
from stream_recs.models.records import SEQUENCE
from stream_recs.store.catalogue import Metadata
from stream_recs.store.compression import compressed, expanded
from stream_recs.store.connection import Store
from stream_recs.store.head import Head
from stream_recs.store.transaction import Transaction

READ_BYTES = 1 << 20  # about this much is asked for at once
COMPRESS_FROM = 2048  # bytes of sequences
OVERLAP = 32  # entries kept from before a snapshot, so that a writer a little behind need not load it

# An item that the commit concerns, with its new number of users.
# It `is_active` if it had an interaction, and `is_lasting` if that was a rating, purchase or dislike.
ITEM_CHANGE = np.dtype([("item", "<i4"), ("users", "<i4"), ("is_active", "?"), ("is_lasting", "?")])

# The fields whose names in Redis differ from those here.
_STORED_NAMES = {"training": "runs", "metadata": "listings", "removed": "gone"}


class JournalEntry(msgspec.Struct, omit_defaults=True, gc=False, rename=_STORED_NAMES):
    parent: str  # the token of the commit before
    token: str
    clock: float  # this and the next five are the fields of a `Clock`
    age: float
    settled: float = 0.0
    ahead: tuple[float, ...] = ()
    support: int | None = None
    borrowed: float = 0.0
    names: list[str] = []  # of new items, which take the next numbers
    items: bytes = b""  # ITEM_CHANGE
    training: list[tuple[bytes, bytes]] = []  # arrays of SEQUENCE, each with its array of EXAMPLE
    withdrawals: bytes = b""  # WITHDRAWAL
    repeat_samples: list[tuple[bytes, bytes]] = []  # arrays of REPEAT_SAMPLE, each with its array of HABIT
    returns: bytes = b""  # RETURN
    order_lines: bytes = b""  # ORDER_LINE
    buyers: bytes = b""  # BUYERS
    metadata: dict[int, Metadata] = {}
    arrivals: dict[int, float] = {}  # the items that are to have a trial, each with the time it was catalogued
    shown: bytes | None = None  # ITEM_SHOWINGS; None unless the site is sending impressions
    event_ids: bytes = b""  # 64-bit hashes
    impression_ids: bytes = b""
    idle: list[int] = []  # items that lose their rows in the models
    removed: list[int] = []  # those of them that lose everything: deleted, or idle and not in the catalogue
    deleted_at: dict[str, float] = {}
    pearson: tuple[bytes, bytes] | None = None  # items, and their rows of PEARSON_NEIGHBOUR
    # With several shards, `items` holds the changes in the numbers of users, and these are used too.
    gathers: list[int] = []  # in a hub's entry, the commit up to which each shard's journal is now to be played
    hub_commit: int = 0  # in a shard's entry, the hub's last commit that the shard had copied
    times: bytes = b""  # in a shard's entry, those of its interactions, by which the hub moves the clock
    is_compressed: bool = False  # its sequences, and only while it is in Redis


class Position(NamedTuple):
    """How far a journal has been read."""

    commit: int = 0
    token: str = ""


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(JournalEntry).decode


def damaged(store: Store) -> Incompatible:
    return Incompatible(
        f"the journal or the snapshot of namespace {store.settings.namespace!r} is damaged: restore a backup"
    )


def append(transaction: Transaction, entry: JournalEntry) -> None:
    entry.hub_commit = transaction.head.hub_commit
    head, key, packed = transaction.head, transaction.keys.journal, _encode(_compressed(entry))
    head.commit, head.token, head.journal_bytes = head.commit + 1, entry.token, head.journal_bytes + len(packed)
    transaction.require(("XRANGE", key, f"{head.commit}-0", "+", "COUNT", 1), [], otherwise=damaged(transaction.store))
    transaction.write("XADD", key, f"{head.commit}-0", "entry", packed)


def entries(store: Store, after: int, head: Head) -> Iterator[JournalEntry]:
    """Those after commit `after`, up to the head's."""
    count = min(max(READ_BYTES * (head.commit - head.snapshot) // (head.journal_bytes + 1), 4), 256)
    while after < head.commit and (
        page := store.redis.xrange(store.keys.journal, f"{after + 1}-0", f"{head.commit}-0", count)
    ):
        yield from (_expanded(_decode(fields[b"entry"])) for _, fields in page)
        after = int(page[-1][0].partition(b"-")[0])


def rough_size(entry: JournalEntry) -> int:
    """In bytes."""
    arrays = [
        entry.items,
        entry.times,
        entry.event_ids,
        entry.impression_ids,
        entry.shown or b"",
        *(entry.pearson or ()),
    ]
    return 200 + sum(map(len, chain(arrays, *entry.training, *entry.repeat_samples)))


def has(store: Store, position: Position) -> bool:
    """Whether this position is in the journal's history."""
    found = store.redis.xrange(store.keys.journal, f"{position.commit}-0", f"{position.commit}-0")
    return position.token == (_decode(found[0][1][b"entry"]).token if found else "")


def trim(transaction: Transaction, snapshot: int) -> None:
    """Drop the entries that the snapshot taken at this commit makes needless."""
    transaction.write("XTRIM", transaction.keys.journal, "MINID", f"{max(snapshot - OVERLAP, 0)}-0")


def positions(stored: str) -> list[Position]:
    """From the `snapshot_shards` of a head."""
    return msgspec.json.decode(stored or "[]", type=list[Position])


def _compressed(entry: JournalEntry) -> JournalEntry:
    if sum(len(sequences) for sequences, _ in entry.training) < COMPRESS_FROM:
        return entry
    sequences, examples = zip(*entry.training, strict=True)
    training = list(zip(compressed(sequences, SEQUENCE.itemsize), examples, strict=True))
    return msgspec.structs.replace(entry, training=training, is_compressed=True)


def _expanded(entry: JournalEntry) -> JournalEntry:
    if not entry.is_compressed:
        return entry
    training = [(expanded(sequences, SEQUENCE.itemsize), examples) for sequences, examples in entry.training]
    return msgspec.structs.replace(entry, training=training, is_compressed=False)
