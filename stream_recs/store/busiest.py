"""Counts a sample of the latest interactions by user and by item, so that `status` can name an outsized id.

There are two hashes for each. They take turns to count a stretch of interactions, so that one always holds the last.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from stream_recs.models.arrays import GOLDEN_RATIO, Array
from stream_recs.store import catalogue
from stream_recs.store.connection import Store
from stream_recs.store.head import current_head
from stream_recs.store.transaction import Transaction

STRETCH = 64_000  # interactions
SAMPLE = 500  # of a stretch, or of all interactions while they are fewer


def count(transaction: Transaction, users: Sequence[str], items: Array) -> None:
    """Call it before the head's number of interactions takes these in."""
    first = transaction.head.events
    turn, one_in = (first + len(users)) // STRETCH, max(min(first + len(users), STRETCH) // SAMPLE, 1)
    sampled = np.flatnonzero(np.arange(first, first + len(users)) * GOLDEN_RATIO % 1 * one_in < 1)
    for field, names in (("user", [users[k] for k in sampled.tolist()]), ("item", items[sampled].tolist())):
        key = f"{transaction.keys.busiest}{field}:{turn % 2}"
        if turn != first // STRETCH:
            transaction.write("UNLINK", key)
        for name, times in Counter(names).items():
            transaction.write("HINCRBY", key, name, times * one_in)


def remove(transaction: Transaction, field: str, names: Collection[str | int]) -> None:
    """Users are given by id, and items by number."""
    for turn in (0, 1):
        transaction.write_all("HDEL", f"{transaction.keys.busiest}{field}:{turn}", names)


def read(store: Store) -> dict[str, Counter[str]]:
    """Estimates of how many of the latest interactions each `user` and each `item` has."""
    with store.explained():
        weights = _weights(store)
        users, numbers = _counts(weights, "user"), _counts(weights, "item")
        named = zip(catalogue.ids_and_titles(store, list(map(int, numbers))), numbers.values(), strict=True)
    return {"user": users, "item": Counter({item[0]: count for item, count in named if item})}


def _weights(store: Store) -> dict[Store, float]:
    """A busy shard counts as many interactions as a quiet one, so each of its counts stands for more."""
    weights = {}
    for shard in store.shards:
        if events := current_head(shard).events:
            weights[shard] = events / min(events, STRETCH + events % STRETCH)
    return {shard: weight / min(weights.values()) for shard, weight in weights.items()}


def _counts(weights: Mapping[Store, float], field: str) -> Counter[str]:
    counts = Counter[str]()
    for shard, weight in weights.items():
        for turn in (0, 1):
            stored = shard.redis.hgetall(f"{shard.keys.busiest}{field}:{turn}")
            counts.update({name.decode(): round(int(count) * weight) for name, count in stored.items()})
    return counts
