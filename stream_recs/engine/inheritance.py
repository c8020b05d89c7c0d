"""Keeps the users whom one namespace has forgotten out of another that is built from the same events."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from stream_recs.engine.engine import Engine
from stream_recs.store import dead_letters, tombstones
from stream_recs.store.connection import Store
from stream_recs.store.users import earliest_events
from stream_recs.store.writer import Writer


def inherit_tombstones(engine: Engine, source: str) -> int:
    """Copy the tombstones of namespace `source`, erase what they cover, and return their number."""
    store, copied = engine.store, 0
    with store.explained(), closing(Writer(store)) as writer:
        namespaces = [source, *tombstones.ancestors(store, source)]
        for page in tombstones.pages(store, source):
            writer.commit(partial(tombstones.inherit, page=page, namespaces=namespaces))
            copied += len(page)
        if copied:
            engine.learn_events(_overdue_forgets(store, namespaces))
            writer.commit(partial(dead_letters.remove, ids=_letters_of_the_forgotten(store, namespaces)))
    return copied


def _overdue_forgets(store: Store, namespaces: list[str]) -> Iterator[dict[str, object]]:
    """A `forget` for each user of whom something older than their tombstone is stored."""
    for earliest in earliest_events(store):
        for user, forgotten_at in tombstones.read(store, list(earliest), namespaces).items():
            if earliest[user] < forgotten_at:
                yield {"kind": "forget", "user": user, "ts": forgotten_at}


def _letters_of_the_forgotten(store: Store, namespaces: list[str]) -> list[str]:
    named = {letter.id: dead_letters.users_in(letter.payload) or () for letter in dead_letters.latest_first(store)}
    forgotten = tombstones.read(store, list({user for users in named.values() for user in users}), namespaces)
    return [letter for letter, users in named.items() if not forgotten.keys().isdisjoint(users)]
