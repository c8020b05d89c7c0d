"""What is kept of a forgotten user: a keyed hash of the id, and the time before which their events are ignored.

The key is the namespace's name. A hash cannot be turned into another namespace's, so a namespace that takes over
tombstones also records whose they were, and looks each user up under those ancestors' names too. Nor does
a hash tell its user's shard, so every shard takes over all of them.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from itertools import batched

from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction

PAGE = 1000


def hashed(user: str, namespace: str) -> bytes:
    return hashlib.blake2b(user.encode(), key=namespace.encode(), digest_size=16).digest()


def ancestors(store: Store) -> list[str]:
    return [name.decode() for name in store.redis.smembers(store.keys.ancestors)]


def read(store: Store, users: Sequence[str], namespaces: Collection[str]) -> dict[str, float]:
    """When each of these users who has a tombstone from one of these namespaces was forgotten."""
    times: dict[str, float] = {}
    for namespace in namespaces:
        found = store.fields(store.keys.forgotten, [hashed(user, namespace) for user in users])
        times |= {user: max(float(ts), times.get(user, 0)) for user, ts in zip(users, found, strict=True) if ts}
    return times


def of_users(store: Store, users: Collection[str]) -> dict[str, float]:
    """As `read`, from each user's own shard and under all the names that it has."""
    times: dict[str, float] = {}
    for shard, own in store.by_shard(users).items():
        times |= read(shard, own, {store.settings.namespace, *ancestors(shard)})
    return times


def write(transaction: Transaction, forgotten_at: Mapping[str, float], erased_until: Mapping[str, float]) -> None:
    """A `forget` also erases events that are dated after it. `erased_until` keeps those out of copies."""
    keys, namespace = transaction.keys, transaction.store.settings.namespace
    transaction.write_pairs(
        "HSET", keys.forgotten, ((hashed(user, namespace), ts) for user, ts in forgotten_at.items())
    )
    for user, ts in erased_until.items():
        transaction.write("ZADD", keys.erased_until, "GT", ts, hashed(user, namespace))


def read_all_shards(store: Store) -> dict[bytes, float]:
    """Every tombstone of a namespace, with the time before which a copy must ignore its user's events."""
    times: dict[bytes, float] = {}
    for shard in store.shards:
        for page in batched(shard.redis.hscan_iter(shard.keys.forgotten, count=PAGE), PAGE, strict=False):
            erased_until = shard.redis.zmscore(shard.keys.erased_until, [name for name, _ in page])
            for (name, ts), until in zip(page, erased_until, strict=True):
                times[name] = max(float(ts), until or 0, times.get(name, 0))
    return times


def inherit(transaction: Transaction, page: Mapping[bytes, float], namespaces: Collection[str]) -> None:
    """Take over a page of tombstones, which were made under the names of these namespaces."""
    stored = transaction.store.fields(transaction.keys.forgotten, list(page))
    later = ((name, max(ts, float(own or 0))) for (name, ts), own in zip(page.items(), stored, strict=True))
    transaction.write_pairs("HSET", transaction.keys.forgotten, later)
    transaction.write_all("SADD", transaction.keys.ancestors, namespaces)
