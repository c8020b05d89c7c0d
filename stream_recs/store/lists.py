"""The cached lists that lookups read, and the notes of which users' lists are stale."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec

from stream_recs.store import encoding
from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction

NOTES_AT_ONCE = 50


def write_user_lists(transaction: Transaction, lists: Iterable[tuple[str, bytes]]) -> None:
    transaction.write_pairs("HSET", transaction.keys.lists, lists)


def write_neighbours(transaction: Transaction, lists: Mapping[bytes, bytes]) -> None:
    """The lists are given by their items' codes."""
    transaction.write_pairs("HSET", transaction.keys.similar, (pair for pair in lists.items() if pair[1]))
    transaction.write_all("HDEL", transaction.keys.similar, (code for code, packed in lists.items() if not packed))


def remove_neighbours(transaction: Transaction, items: Sequence[int]) -> None:
    transaction.write_all("HDEL", transaction.keys.similar, encoding.codes(items))


def read_shared(store: Store, names: Sequence[str]) -> dict[str, bytes]:
    """Some of the values that all users' lookups share, such as the hot lists. A missing one is empty."""
    return {name: value or b"" for name, value in zip(names, store.fields(store.keys.now, names), strict=True)}


def write_shared(transaction: Transaction, values: Mapping[str, bytes]) -> None:
    transaction.write_pairs("HSET", transaction.keys.now, values.items())


def note_stale(transaction: Transaction, users: list[str]) -> str:
    """Note that these users need new lists, so that another writer makes them if this one dies. Returns its name."""
    note = f"{time.time():.3f} {transaction.token} {transaction.store.name}"
    transaction.write("HSET", transaction.keys.stale_lists, note, msgspec.msgpack.encode(users))
    return note


def remove_notes(transaction: Transaction, notes: Collection[str]) -> None:
    transaction.write_all("HDEL", transaction.keys.stale_lists, notes)


def count_notes(store: Store) -> int:
    return int(store.redis.hlen(store.keys.stale_lists))


def abandoned_notes(store: Store, own: Collection[str], silent_for: float, before: float) -> dict[str, list[str]]:
    """Some of other writers' notes, each with its users.

    They are those from `before` a time, and those of writers that have left none for `silent_for` seconds.
    """
    key, now = store.keys.stale_lists, time.time()
    notes = [(note, *_time_and_writer(note)) for note in map(bytes.decode, store.redis.hkeys(key)) if note not in own]
    active = {writer for _, at, writer in notes if abs(now - at) < silent_for}
    old = [note for note, at, writer in notes if at < before or writer not in active][:NOTES_AT_ONCE]
    return {note: msgspec.msgpack.decode(users) for note in old if (users := store.redis.hget(key, note))}


def _time_and_writer(note: str) -> tuple[float, str]:
    words = note.split()
    return float(words[0]), words[-1]
