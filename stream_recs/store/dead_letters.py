"""The latest rejected events, each with its reason and origin."""

import json
from base64 import urlsafe_b64decode
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import msgspec
from ahocorasick_rs import BytesAhoCorasick

from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction

KEPT = 10_000
MAX_PAYLOAD = 4096
MAX_PER_COMMIT = 2000
NEVER_USERS = {"item", "item_id", "kind", "rating", "ts", "timestamp", "id", "value", "quantity", "title", "tags"}

_read_object = msgspec.json.Decoder(dict).decode


class Reject(NamedTuple):
    """A bad event. `place` counts from 0 over every event given to its batch, good or bad."""

    place: int
    reason: str
    origin: str
    payload: bytes


@dataclass(frozen=True)
class DeadLetter:
    id: str
    at: float
    reason: str
    origin: str
    payload: bytes
    truncated: bool


def add(transaction: Transaction, rejects: Sequence[Reject]) -> None:
    transaction.head.rejected += len(rejects)
    for _, reason, origin, payload in rejects[-MAX_PER_COMMIT:]:
        fields = (
            "reason",
            reason,
            "origin",
            ascii(origin)[1:-1],
            "payload",
            payload[:MAX_PAYLOAD],
            "size",
            len(payload),
        )
        transaction.write("XADD", transaction.keys.dead_letters, "MAXLEN", KEPT, "*", *fields)


def add_and_erase(transaction: Transaction, rejects: Sequence[Reject], forgotten: Collection[str]) -> None:
    """Store the rejects, and erase every letter that names a forgotten user. Those among the rejects still count."""
    kept = rejects
    if forgotten:
        names_one = naming(forgotten)
        remove(transaction, [letter.id for letter in latest_first(transaction.store) if names_one(letter.payload)])
        kept = [reject for reject in rejects if not names_one(reject.payload)]
        transaction.head.rejected += len(rejects) - len(kept)
    add(transaction, kept)


def remove(transaction: Transaction, ids: Collection[str]) -> None:
    transaction.write_all("XDEL", transaction.keys.dead_letters, ids)


def latest(store: Store, n: int, offset: int = 0) -> list[DeadLetter]:
    with store.explained():
        return list(islice(latest_first(store), offset, offset + n))


def count(store: Store) -> int:
    with store.explained():
        return int(store.redis.xlen(store.keys.dead_letters))


def users_in(payload: bytes) -> list[str] | None:
    """All that may be a user's id in a payload of any shape, or None if it is not a JSON object."""
    try:
        event = _read_object(payload)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return None
    found, values = [], [value for name, value in event.items() if name not in NEVER_USERS]
    while values:
        value = values.pop()
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        elif type(value) in (str, int):
            found.append(str(value))
            values += _embedded_json(found[-1])
    return found


def _embedded_json(text: str) -> list[object]:
    """Trackers and connectors put JSON into a string, as it is or in base64."""
    with suppress(ValueError, RecursionError):
        if text.startswith(("{", "[", "ey")):
            return [msgspec.json.decode(urlsafe_b64decode(f"{text}==") if text.startswith("ey") else text)]
    return []


def naming(users: Collection[str]) -> Callable[[bytes], bool]:
    """A test of whether a payload names one of these users. If it is not a JSON object, any mention counts."""
    mentions = BytesAhoCorasick({text.encode() for user in users for text in (user, json.dumps(user)[1:-1])})

    def names_one(payload: bytes) -> bool:
        named = users_in(payload)
        return bool(mentions.find_matches_as_indexes(payload)) if named is None else any(u in users for u in named)

    return names_one


def latest_first(store: Store) -> Iterator[DeadLetter]:
    before = "+"
    while page := store.redis.xrevrange(store.keys.dead_letters, before, "-", 200):
        for raw_id, fields in page:
            name, payload = raw_id.decode(), fields[b"payload"]
            reason, origin, at = fields[b"reason"].decode(), fields[b"origin"].decode(), int(name.split("-")[0]) / 1000
            yield DeadLetter(name, at, reason, origin, payload, int(fields[b"size"]) > len(payload))
            before = f"({name}"
