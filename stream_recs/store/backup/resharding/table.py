"""What becomes of each key of store/layout.py when the number of shards changes. Every key must have an entry."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import msgspec

from stream_recs.store import outcomes
from stream_recs.store.backup.values import name_of
from stream_recs.store.layout import Keys, shard_number


class Move(Enum):
    HUB_ONLY = auto()  # the hub's goes to the new hub
    TO_EVERY_PART = auto()  # the hub's goes to the new hub, and to every shard
    BY_USER = auto()  # each field or member goes to its user's shard
    REWRITTEN = auto()  # it is put aside, and written again once all shards' are there: filling.py says by what
    READ_FIRST = auto()  # source.py reads it before anything is written
    RECOMPUTED = auto()  # from other keys
    DROPPED = auto()


class Combined(NamedTuple):
    """Several shards may have the same field. `shares` takes it, their values and the new number of shards."""

    shares: Callable[[bytes, Sequence[bytes], int], dict[int, bytes]]  # it gives the new values by shard


def _largest_for_all(_field: bytes, stored: Sequence[bytes], shards: int) -> dict[int, bytes]:
    return dict.fromkeys(range(shards), max(stored, key=lambda value: float(value or 0)))


def _sum_for_one(field: bytes, stored: Sequence[bytes], shards: int) -> dict[int, bytes]:
    """For a user's own shard, where a `forget` looks. For an item any shard will do."""
    return {shard_number(field.decode(), shards): b"%d" % sum(map(int, stored))}


def _outcomes(_field: bytes, stored: Sequence[bytes], _shards: int) -> dict[int, bytes]:
    """Only their sum over all shards is ever shown, so the first shard gets them."""
    return {0: outcomes.added_up(stored)}


def _users_of_a_note(_field: bytes, stored: Sequence[bytes], shards: int) -> dict[int, bytes]:
    own: dict[int, list[str]] = {}
    for user in (user for users in stored for user in msgspec.msgpack.decode(users)):
        own.setdefault(shard_number(user, shards), []).append(user)
    return {shard: msgspec.msgpack.encode(users) for shard, users in own.items()}


RULES: dict[str, Move | Combined] = {
    # The namespace as a whole.
    **dict.fromkeys(("now", "head", "journal", "snapshot"), Move.READ_FIRST),
    "offsets": Move.TO_EVERY_PART,
    "dead_letters": Move.HUB_ONLY,
    **dict.fromkeys(("turn", "turn_holder", "receipts", "heartbeats", "never_set", "snapshot_lease"), Move.DROPPED),
    "neighbour_lease": Move.DROPPED,
    **dict.fromkeys(("copies", "outbox", "parcels", "next_snapshot"), Move.DROPPED),  # all have been applied
    # Users. A tombstone is hashed, so nothing tells whose shard it belongs in.
    **dict.fromkeys(("profiles", "older_profiles", "evicted", "blank_profiles", "lists", "older_seen"), Move.BY_USER),
    "visitors": Move.BY_USER,
    "stale_lists": Combined(_users_of_a_note),
    "busiest": Combined(_sum_for_one),
    **dict.fromkeys(("accounts", "links"), Move.REWRITTEN),
    "guests": Move.RECOMPUTED,
    **dict.fromkeys(("forgotten", "erased_until", "ancestors"), Combined(_largest_for_all)),
    # Experiments and impressions.
    **dict.fromkeys(("running", "experiments"), Move.TO_EVERY_PART),
    "experiment_visitors": Move.REWRITTEN,
    "experiment_sums": Move.RECOMPUTED,
    **dict.fromkeys(("showings", "clicks", "order_lines", "tallies"), Move.BY_USER),
    **dict.fromkeys(("periods", "outcome_days"), Combined(_largest_for_all)),
    **dict.fromkeys(("outcomes", "daily_outcomes"), Combined(_outcomes)),
    # Items.
    **dict.fromkeys(("codes", "metadata", "boosts", "index", "tag_index", "bitmaps"), Move.TO_EVERY_PART),
    **dict.fromkeys(("attributes", "numbers", "groups", "arrivals", "arrival_times"), Move.TO_EVERY_PART),
    **dict.fromkeys(("similar", "anchors", "standings", "companions"), Move.TO_EVERY_PART),
    **dict.fromkeys(("buyers", "sellers", "sellers_due"), Move.TO_EVERY_PART),
    "attribute_times": Move.HUB_ONLY,
    "popular": Move.RECOMPUTED,  # several shards write it with the lists, but one shard only when it changes
    # Each shard has its own users' share of the ratings.
    "raters": Move.BY_USER,
    **dict.fromkeys(("co_ratings", "co_ratings_log", "rating_totals"), Move.RECOMPUTED),
}

_KEYS = Keys("any")
NAMES = {attribute: name_of(getattr(_KEYS, attribute).encode(), _KEYS) for attribute in RULES}  # as pages have them
_ATTRIBUTES = {name: attribute for attribute, name in NAMES.items()}


@lru_cache(1024)
def attribute_of(name: bytes) -> str | None:
    """The entry for a page's key. An entry that ends in a colon stands for all the keys that begin with it."""
    prefixes = (prefix for prefix in _ATTRIBUTES if prefix.endswith(b":") and name.startswith(prefix))
    return _ATTRIBUTES.get(name) or _ATTRIBUTES.get(next(prefixes, b""))
