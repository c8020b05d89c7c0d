"""What has been learned about fatigue. It is among the values that all lookups share."""

import msgspec

from stream_recs.store import lists
from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction

FIELD, BRIEF_FIELD = "fatigue", "fatigue in brief"


class Fatigue(msgspec.Struct):
    strength: float  # each unanswered showing after the free ones multiplies an item's rank by exp(strength)
    shown_at: float  # the time of the latest impression
    showings: list[float]  # that it is learned from, by how many unanswered ones came before,
    answers: list[float]  # and how many of those were answered
    periods: list[int]  # of tallies, in which lookups look for a user's: the latest, and the one before it


def learned(store: Store) -> Fatigue | None:
    """None if the namespace has had no impression."""
    with store.explained():
        stored = store.redis.hget(store.keys.now, FIELD)
    return msgspec.json.decode(stored, type=Fatigue) if stored else None


def write(transaction: Transaction, fatigue: Fatigue) -> None:
    for_lookups = " ".join(map(str, [fatigue.strength, *fatigue.periods])).encode()  # quicker to read than the JSON
    lists.write_shared(transaction, {FIELD: msgspec.json.encode(fatigue), BRIEF_FIELD: for_lookups})
