"""Keeps the users whom one namespace has forgotten out of another that is built from the same events."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from stream_recs.batch import Batch
from stream_recs.engine.engine import Engine
from stream_recs.models.arrays import TOUCH
from stream_recs.store import dead_letters, tombstones
from stream_recs.store.connection import Store
from stream_recs.store.layout import Keys
from stream_recs.store.writer import Writer


def inherit_tombstones(engine: Engine, source: str) -> int:
    """Copy the tombstones of namespace `source`, erase what they cover, and return their number."""
    store, writer, copied = engine.store, Writer(engine.store), 0
    with store.explained():
        namespaces = [source, *tombstones.ancestors(store, Keys(source))]
        for page in tombstones.pages(store, source):
            writer.commit(partial(tombstones.inherit, page=page, namespaces=namespaces))
            copied += len(page)
        if copied:
            for find in (_learned_though_forgotten, _linked_though_forgotten):
                list(engine.learn(_as_forgets(engine, find(store, namespaces))))
            letters = _letters_of_the_forgotten(store, namespaces)
            writer.commit(partial(dead_letters.remove, ids=letters))
    return copied


def _learned_though_forgotten(store: Store, namespaces: list[str]) -> Iterator[tuple[str, float]]:
    """Each user of whom something older than their tombstone is stored, and the tombstone's time."""
    profiles = store.redis.hscan_iter(store.keys.profiles, count=tombstones.PAGE)
    while page := {user.decode(): profile for user, profile in islice(profiles, tombstones.PAGE)}:
        for user, ts in tombstones.read(store, list(page), namespaces).items():
            if np.frombuffer(page[user], TOUCH)["ts"].min() < ts:
                yield user, ts


def _linked_though_forgotten(store: Store, namespaces: list[str]) -> Iterator[tuple[str, float]]:
    """The same for the accounts of which nothing is stored but the links from their guests."""
    links = store.redis.hscan_iter(store.keys.accounts, count=tombstones.PAGE)
    while page := [account.decode() for _, account in islice(links, tombstones.PAGE)]:
        forgotten = tombstones.read(store, page, namespaces)
        profiles = store.fields(store.keys.profiles, list(forgotten))
        yield from (pair for pair, profile in zip(forgotten.items(), profiles, strict=True) if not profile)


def _as_forgets(engine: Engine, users: Iterable[tuple[str, float]]) -> Iterator[Batch]:
    batch = engine.batch()
    for user, ts in users:
        batch.add({"kind": "forget", "user": user, "ts": ts}, "tombstone")
        if batch.is_full:
            yield batch
            batch = engine.batch()
    if len(batch):
        yield batch


def _letters_of_the_forgotten(store: Store, namespaces: list[str]) -> list[str]:
    named = {letter.id: dead_letters.users_in(letter.payload) or () for letter in dead_letters.latest_first(store)}
    forgotten = tombstones.read(store, list({user for users in named.values() for user in users}), namespaces)
    return [letter for letter, users in named.items() if not forgotten.keys().isdisjoint(users)]
