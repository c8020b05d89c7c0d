"""Which items the same users interact with, and how close together.

Each item has a hash table of its neighbours, and all the tables lie in one pool of slots. A table is made of buckets,
and doubles up to `MAX_SLOTS`. From then on a new neighbour replaces the weakest in its bucket, and the others in that
bucket decay a little, so that none stays for ever.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array, ranges, starts_of
from stream_recs.models.kernel import F32, kernel, part, view

WINDOW = 30  # an interaction is counted with this many of its user's previous items,
NEAR = 10  # and with this many of them also by distance
BUCKET, MAX_SLOTS = 16, 256
DECAY = 0.995
HEADROOM = 4 * (WINDOW + 1) * MAX_SLOTS  # more than one interaction can take from the pool

# `after` and `before` sum 1/√distance over the users who had the neighbour after, or before, the table's own item.
# `users` counts those who had both. It is 0 in a free slot, and free slots come last in their bucket.
SLOT = np.dtype([("item", "<i4"), ("after", "<f4"), ("before", "<f4"), ("users", "<f4")])


class CoOccurrence(NamedTuple):
    start: Annotated[Array, "row"]  # where the item's table begins in the pool
    slots: Annotated[Array, "row"]  # its length
    pool: Annotated[Array, "slot"]
    used: Annotated[Array, "one"]  # where the next table goes


def untrained() -> CoOccurrence:
    return CoOccurrence(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, SLOT), np.zeros(1, np.int64))


def repacked(pairs: CoOccurrence, spare: int) -> CoOccurrence:
    """The same tables without the space that they have outgrown, and with `spare` free slots."""
    starts = starts_of(pairs.slots)
    pool = np.zeros(starts[-1] + spare, SLOT)
    buckets = ranges(pairs.start // BUCKET, pairs.slots // BUCKET)
    old, new = (
        slots[: len(slots) // BUCKET * BUCKET].view(f"V{BUCKET * SLOT.itemsize}") for slots in (pairs.pool, pool)
    )
    old.take(buckets, out=new[: len(buckets)], mode="clip")
    return CoOccurrence(starts[:-1].copy(), pairs.slots, pool, starts[-1:].copy())


@kernel
def purge(pairs: CoOccurrence, is_released: Array) -> None:
    """Take the released rows out of every table."""
    for first in range(0, pairs.used[0], BUCKET):
        bucket, kept = pairs.pool[first : first + BUCKET], 0
        for k in range(BUCKET):
            if bucket[k]["users"] > 0 and not is_released[bucket[k]["item"]]:
                bucket[kept] = bucket[k]
                kept += 1
        for k in range(kept, BUCKET):
            _clear(bucket[k])


@view
def table_of(pairs: CoOccurrence, row: int) -> Array:
    return pairs.pool[pairs.start[row] : pairs.start[row] + pairs.slots[row]]


@part
def has_headroom(pairs: CoOccurrence) -> bool:
    return bool(len(pairs.pool) - pairs.used[0] >= HEADROOM)


@part
def count(pairs: CoOccurrence, row: int, previous: Array) -> None:
    """Count one user who had `row` after the `previous` rows, which are latest first."""
    for k in range(len(previous)):
        closeness = 1 / np.sqrt(k + 1.0) if k < NEAR else 0.0
        _add(pairs, previous[k], row, closeness, 0.0)
        _add(pairs, row, previous[k], 0.0, closeness)


@view
def _bucket(pairs: CoOccurrence, row: int, neighbour: int) -> Array:
    first = pairs.start[row] + ((neighbour * 0x9E3779B1 >> 16) * BUCKET & pairs.slots[row] - 1)
    return pairs.pool[first : first + BUCKET]


@part
def _find(bucket: Array, neighbour: int) -> int:
    """The neighbour's slot, else the first free one, else BUCKET."""
    for k in range(BUCKET):
        if bucket[k]["item"] == neighbour or bucket[k]["users"] == 0:
            return k
    return BUCKET


@part
def _add(pairs: CoOccurrence, row: int, neighbour: int, after: float, before: float) -> None:
    if pairs.slots[row] == 0:
        _double(pairs, row)
    bucket = _bucket(pairs, row, neighbour)
    place = _find(bucket, neighbour)
    while place == BUCKET and pairs.slots[row] < MAX_SLOTS:
        _double(pairs, row)
        bucket = _bucket(pairs, row, neighbour)
        place = _find(bucket, neighbour)
    slot = bucket[place if place < BUCKET else _evict(bucket)]
    slot["item"] = neighbour
    slot["after"] += after
    slot["before"] += before
    slot["users"] += 1


@part
def _double(pairs: CoOccurrence, row: int) -> None:
    old = table_of(pairs, row)
    pairs.start[row], pairs.slots[row] = pairs.used[0], max(BUCKET, 2 * len(old))
    pairs.used[0] += pairs.slots[row]
    for k in range(len(old)):
        if old[k]["users"] > 0:
            bucket = _bucket(pairs, row, old[k]["item"])
            bucket[_find(bucket, old[k]["item"])] = old[k]


@part
def _evict(bucket: Array) -> int:
    weakest, least = 0, F32(np.inf)
    for k in range(BUCKET):
        slot = bucket[k]
        slot["after"] *= F32(DECAY)
        slot["before"] *= F32(DECAY)
        slot["users"] *= F32(DECAY)
        strength = affinity(slot)
        if strength < least:
            weakest, least = k, strength
    _clear(bucket[weakest])
    return weakest


@part
def _clear(slot: Any) -> None:
    slot["item"], slot["after"], slot["before"], slot["users"] = 0, 0.0, 0.0, 0.0


@part
def discount(users: Any) -> Any:
    """1/√(users + 3). Without it for both items of a count, best-sellers would be everyone's neighbours."""
    return F32(1) / np.sqrt(F32(users) + F32(3))


@part
def affinity(slot: Any) -> Any:
    """The users that two items share, each counted as 1 if they had them in a row, down to 1/3 if far apart."""
    return (slot["users"] + F32(2) * (slot["after"] + slot["before"])) / F32(3)
