"""How far each source has been learned, and which users are still owed a list."""

import time
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec

from stream_recs.errors import OffsetsMoved
from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction


class Span(NamedTuple):
    """The stretch of a source that a batch covers. `start` is None if the source has no stored offset."""

    start: int | None
    stop: int


def stored_offsets(store: Store, sources: Iterable[str] | None = None) -> dict[str, int]:
    """The next offset of each source that has one."""
    with store.explained():
        if sources is None:
            return {source.decode(): int(at) for source, at in store.redis.hgetall(store.keys.offsets).items()}
        names = list(sources)
        return {
            source: int(at) for source, at in zip(names, store.fields(store.keys.offsets, names), strict=True) if at
        }


def advance(turn: Transaction, spans: Mapping[str, Span]) -> None:
    """Move the sources past these spans, provided that each stands at its span's start."""
    stored = stored_offsets(turn.store, spans)
    if any(stored.get(source) != span.start for source, span in spans.items()):
        raise OffsetsMoved(stored)
    turn.write_pairs("HSET", turn.keys.offsets, ((source, span.stop) for source, span in spans.items()))


def owe(turn: Transaction, users: list[str]) -> str:
    """Note that these users need new lists, so that another writer makes them if this one dies."""
    note = f"{time.time():.3f} {turn.token}"
    turn.write("HSET", turn.keys.owed, note, msgspec.msgpack.encode(users))
    return note


def settle(turn: Transaction, notes: Collection[str]) -> None:
    turn.write_all("HDEL", turn.keys.owed, notes)


def abandoned(store: Store, own: Collection[str], older_than: float) -> dict[str, list[str]]:
    """The users on other writers' old notes."""
    notes = [note for note in map(bytes.decode, store.redis.hkeys(store.keys.owed)) if note not in own]
    old = [note for note in notes if abs(time.time() - float(note.split()[0])) >= older_than][:50]
    return {note: msgspec.msgpack.decode(users) for note in old if (users := store.redis.hget(store.keys.owed, note))}
