"""The latest rejected events, each with its reason and origin."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from stream_recs.batch import Reject
from stream_recs.store.connection import Store
from stream_recs.store.turn import Turn

KEPT = 10_000
MAX_PAYLOAD = 4096
MAX_PER_COMMIT = 2000


@dataclass(frozen=True)
class DeadLetter:
    id: str
    at: float
    reason: str
    origin: str
    payload: bytes
    truncated: bool


def add(turn: Turn, rejects: Sequence[Reject]) -> None:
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
        turn.write("XADD", turn.keys.dead_letters, "MAXLEN", KEPT, "*", *fields)


def remove(turn: Turn, ids: Collection[str]) -> None:
    turn.write_all("XDEL", turn.keys.dead_letters, ids)


def latest(store: Store, n: int) -> list[DeadLetter]:
    with store.explained():
        return list(islice(_latest_first(store), n))


def naming(store: Store, users: Collection[str]) -> list[str]:
    """The ids of the letters that name one of these users."""
    return [letter.id for letter in _latest_first(store) if names_any(letter.payload, users)]


def names_any(payload: bytes, users: Collection[str]) -> bool:
    """Whether a payload names one of these users. If it is not a JSON object, any mention counts."""
    try:
        event = json.loads(payload)
        return any(str(event[field]) in users for field in ("user", "user_id", "into") if field in event.keys())  # noqa: SIM118
    except (ValueError, AttributeError, RecursionError):
        return any(user.encode() in payload or json.dumps(user)[1:-1].encode() in payload for user in users)


def _latest_first(store: Store) -> Iterator[DeadLetter]:
    before = "+"
    while page := store.redis.xrevrange(store.keys.dead_letters, before, "-", 200):
        for raw_id, fields in page:
            name, payload = raw_id.decode(), fields[b"payload"]
            reason, origin, at = fields[b"reason"].decode(), fields[b"origin"].decode(), int(name.split("-")[0]) / 1000
            yield DeadLetter(name, at, reason, origin, payload, int(fields[b"size"]) > len(payload))
            before = f"({name}"
