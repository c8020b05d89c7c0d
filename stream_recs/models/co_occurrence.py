"""Which items the same users touch, and how close together.

Each item has a row of slots in one pool. A row is a hash table of buckets that doubles up to `MAX_SLOTS`.
From then on a newcomer replaces its bucket's weakest pair, and the others fade a little so that none stays for ever.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array, ranges, starts_of
from stream_recs.models.kernel import F32, kernel, part, view

NEAR, FAR = 10, 30  # how many of a user's previous items an event is paired with, by distance and flatly
BUCKET, MAX_SLOTS = 16, 256
FADE = 0.995
HEADROOM = 4 * (FAR + 1) * MAX_SLOTS  # more than one event can take from the pool

# `after` and `before` sum 1/√distance over the users who touched the slot's item after, or before, the row's.
# `users` counts those who touched both, and is 0 in the free slots, which come last in their bucket.
SLOT = np.dtype([("item", "<i4"), ("after", "<f4"), ("before", "<f4"), ("users", "<f4")])


class CoOccurrence(NamedTuple):
    start: Array  # [item] where its row begins in the pool
    slots: Array  # [item] the row's length
    pool: Array
    used: Array  # one number: where the next row goes


PER_ITEM = ("start", "slots")


def empty() -> CoOccurrence:
    return CoOccurrence(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, SLOT), np.zeros(1, np.int64))


def repacked(pairs: CoOccurrence, spare: int) -> CoOccurrence:
    """The same rows without the space that they have outgrown, and with `spare` free slots."""
    starts = starts_of(pairs.slots)
    pool = np.zeros(starts[-1] + spare, SLOT)
    buckets = ranges(pairs.start // BUCKET, pairs.slots // BUCKET)
    old, new = (
        slots[: len(slots) // BUCKET * BUCKET].view(f"V{BUCKET * SLOT.itemsize}") for slots in (pairs.pool, pool)
    )
    old.take(buckets, out=new[: len(buckets)], mode="clip")
    return CoOccurrence(starts[:-1].copy(), pairs.slots, pool, starts[-1:].copy())


@kernel
def purge(pairs: CoOccurrence, gone: Array) -> None:
    """Take the items that are true in `gone` out of every row."""
    for first in range(0, pairs.used[0], BUCKET):
        bucket, kept = pairs.pool[first : first + BUCKET], 0
        for k in range(BUCKET):
            if bucket[k]["users"] > 0 and not gone[bucket[k]["item"]]:
                bucket[kept] = bucket[k]
                kept += 1
        for k in range(kept, BUCKET):
            _clear(bucket[k])


@kernel
def has_headroom(pairs: CoOccurrence) -> bool:
    return bool(len(pairs.pool) - pairs.used[0] >= HEADROOM)


@view
def row_of(pairs: CoOccurrence, item: int) -> Array:
    return pairs.pool[pairs.start[item] : pairs.start[item] + pairs.slots[item]]


@part
def count(pairs: CoOccurrence, item: int, forerunners: Array) -> None:
    """Count one user who touched `item` after `forerunners`, which are latest first."""
    for k in range(len(forerunners)):
        closeness = 1 / np.sqrt(k + 1.0) if k < NEAR else 0.0
        _add(pairs, forerunners[k], item, closeness, 0.0)
        _add(pairs, item, forerunners[k], 0.0, closeness)


@view
def _bucket(pairs: CoOccurrence, item: int, other: int) -> Array:
    first = pairs.start[item] + ((other * 0x9E3779B1 >> 16) * BUCKET & pairs.slots[item] - 1)
    return pairs.pool[first : first + BUCKET]


@part
def _place(bucket: Array, other: int) -> int:
    """The slot of `other`, else the first free one, else BUCKET."""
    for k in range(BUCKET):
        if bucket[k]["item"] == other or bucket[k]["users"] == 0:
            return k
    return BUCKET


@part
def _add(pairs: CoOccurrence, item: int, other: int, after: float, before: float) -> None:
    if pairs.slots[item] == 0:
        _double(pairs, item)
    bucket = _bucket(pairs, item, other)
    place = _place(bucket, other)
    while place == BUCKET and pairs.slots[item] < MAX_SLOTS:
        _double(pairs, item)
        bucket = _bucket(pairs, item, other)
        place = _place(bucket, other)
    slot = bucket[place if place < BUCKET else _evict(bucket)]
    slot["item"] = other
    slot["after"] += after
    slot["before"] += before
    slot["users"] += 1


@part
def _double(pairs: CoOccurrence, item: int) -> None:
    old = row_of(pairs, item)
    pairs.start[item], pairs.slots[item] = pairs.used[0], max(BUCKET, 2 * len(old))
    pairs.used[0] += pairs.slots[item]
    for k in range(len(old)):
        if old[k]["users"] > 0:
            bucket = _bucket(pairs, item, old[k]["item"])
            bucket[_place(bucket, old[k]["item"])] = old[k]


@part
def _evict(bucket: Array) -> int:
    weakest, least = 0, F32(np.inf)
    for k in range(BUCKET):
        slot = bucket[k]
        slot["after"] *= F32(FADE)
        slot["before"] *= F32(FADE)
        slot["users"] *= F32(FADE)
        strength = affinity(slot)
        if strength < least:
            weakest, least = k, strength
    _clear(bucket[weakest])
    return weakest


@part
def _clear(slot: Any) -> None:
    slot["item"], slot["after"], slot["before"], slot["users"] = 0, 0.0, 0.0, 0.0


@part
def rarity(users: Any) -> Any:
    """What a count is multiplied by for each of its two items, so that famous ones are not everyone's neighbours."""
    return F32(1) / np.sqrt(F32(users) + F32(3))


@part
def affinity(slot: Any) -> Any:
    """The users that two items share, each counted as 1 if they touched them in a row, down to 1/3 if far apart."""
    return (slot["users"] + F32(2) * (slot["after"] + slot["before"])) / F32(3)
