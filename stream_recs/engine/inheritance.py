"""Keeps the users whom one namespace has forgotten out of another that is built from the same events."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import batched

from stream_recs.engine.engine import Engine
from stream_recs.settings import Settings
from stream_recs.store import dead_letters, tombstones
from stream_recs.store.connection import Store
from stream_recs.store.users import earliest_events
from stream_recs.store.writer import Writer


def inherit_tombstones(engine: Engine, source: str) -> int:
    """Copy the tombstones of namespace `source`, erase what they cover, and return their number."""
    store = engine.store
    times, namespaces = _tombstones_of(source, store.settings.redis_url)
    if not times:
        return 0
    if len(store.shards) > 1:
        engine.commit(engine.batch())  # saves the number of shards, so that no writer looks for them elsewhere
    with store.explained(), closing(Writer(store)) as writer:
        for page in batched(times.items(), tombstones.PAGE, strict=False):
            for shard in store.shards:
                writer.commit(partial(tombstones.inherit, page=dict(page), namespaces=namespaces), index=shard.index)
        engine.learn_events(forget for shard in store.shards for forget in _overdue_forgets(shard, namespaces))
        writer.commit(partial(dead_letters.remove, ids=_letters_of_the_forgotten(store, namespaces)))
    return len(times)


def _tombstones_of(namespace: str, redis_url: str | None) -> tuple[dict[bytes, float], list[str]]:
    """Its tombstones, and the namespaces under whose names they were made."""
    # It has settings of its own, such as its number of shards, so the environment's are left out.
    settings = Settings.model_construct(namespace=namespace, redis_url=redis_url)
    with closing(Store(settings)) as source, source.explained():
        times = tombstones.read_all_shards(source)
        return times, list({namespace, *(name for shard in source.shards for name in tombstones.ancestors(shard))})


def _overdue_forgets(shard: Store, namespaces: list[str]) -> Iterator[dict[str, object]]:
    """A `forget` for each of the shard's users of whom something older than their tombstone is stored."""
    for earliest in earliest_events(shard):
        own = shard.by_shard(earliest).get(shard, [])  # a guest's link may name an account of another shard
        for user, forgotten_at in tombstones.read(shard, own, namespaces).items():
            if earliest[user] < forgotten_at:
                yield {"kind": "forget", "user": user, "ts": forgotten_at}


def _letters_of_the_forgotten(store: Store, namespaces: list[str]) -> list[str]:
    named = {letter.id: dead_letters.users_in(letter.payload) or () for letter in dead_letters.latest_first(store)}
    users = list({user for users in named.values() for user in users})
    forgotten = tombstones.read(store.shards[0], users, namespaces)  # each shard has all that were inherited
    return [letter for letter, users in named.items() if not forgotten.keys().isdisjoint(users)]
