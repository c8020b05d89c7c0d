"""The number and the sum of each item's ratings, and of all of them together.

A namespace of format 1 has none. There an item's totals are counted from its raters, until a commit changes its ratings
and stores them. The overall totals are always the sum of the stored ones.
"""

from collections.abc import Sequence

import numpy as np

from stream_recs.models.arrays import Array, runs_of, starts_of
from stream_recs.store import encoding, raters, reports
from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction

OVERALL = "all"  # the other fields are items' numbers
TOTALS = np.dtype(("<i8", 2))  # a count, and a sum in hundredths
NONE = bytes(TOTALS.itemsize)
SAMPLE_ITEMS = 32  # the most popular items stand for all, until overall totals are stored
SAMPLE_RATERS = 100  # a reader counts no more of an item's raters


def read(store: Store, items: Array) -> tuple[Array, Array]:
    """Over all shards: the overall totals, and a row of totals for each item. A deleted item has zeros."""
    shards = store.shards
    overall, totals = (np.sum(each, axis=0) for each in zip(*(_stored(shard, items) for shard in shards), strict=True))
    if not overall[0]:
        sample = _sample(store)
        overall = np.sum([_counted(shard, sample, SAMPLE_RATERS) for shard in shards], axis=(0, 1))
    lacking = totals[:, 0] == 0
    totals[lacking] = np.sum([_counted(shard, items[lacking], SAMPLE_RATERS) for shard in shards], axis=0)
    return overall, totals


def add(transaction: Transaction, changes: Array, deleted: Sequence[int], item_count: int) -> None:
    """Add rows of (item, count, sum), and drop the `deleted` items. `item_count` is that before this commit."""
    store = transaction.store
    items = np.union1d(changes[:, 0], np.array(deleted, np.int64))
    overall, before = _stored(store, items)
    if not overall[0]:
        items = np.union1d(items, _sample(store))
        before = np.zeros(len(items), TOTALS)

    after, lacking = before.copy(), (before[:, 0] == 0) & (items < item_count)
    after[lacking] = _counted(store, items[lacking], raters.MAX_RATERS)
    np.add.at(after, np.searchsorted(items, changes[:, 0]), changes[:, 1:])
    after[np.searchsorted(items, deleted)] = after[after[:, 0] <= 0] = 0
    overall += (after - before).sum(axis=0)
    write(transaction, overall, items, after)


def write(transaction: Transaction, overall: Array, items: Array, of_items: Array) -> None:
    key = transaction.keys.rating_totals
    fields, totals = np.array(_fields(items), object), np.vstack([overall, of_items])
    is_kept, packed = totals.any(axis=1), totals.view(f"V{TOTALS.itemsize}").ravel()
    transaction.write_pairs("HSET", key, zip(fields[is_kept].tolist(), packed[is_kept].tolist(), strict=True))
    transaction.write_all("HDEL", key, fields[~is_kept].tolist())


def _fields(items: Array) -> list[str]:
    return [OVERALL, *map(str, items.tolist())]


def _stored(store: Store, items: Array) -> tuple[Array, Array]:
    found = store.fields(store.keys.rating_totals, _fields(items))
    totals = np.frombuffer(bytearray().join([each or NONE for each in found]), TOTALS)
    return totals[0], totals[1:]


def _sample(store: Store) -> Array:
    return np.array([encoding.item_of(code) for code, _ in reports.most_popular(store, 0, SAMPLE_ITEMS)], np.int64)


def _counted(store: Store, items: Array, latest: int) -> Array:
    totals = np.zeros(len(items), TOTALS)
    for first in range(0, len(items), raters.ITEMS_PER_READ):  # so that few raters are in memory at once
        some = slice(first, first + raters.ITEMS_PER_READ)
        _, ratings, counts = raters.read(store, items[some], latest)
        totals[some, 0], totals[some, 1] = counts, np.bincount(runs_of(starts_of(counts)), ratings, len(counts))
    return totals
