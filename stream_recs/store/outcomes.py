"""What each placement has shown and earned: a hash for each day and one for all time, with a field for each placement.

A value is JSON: the placement's name and its counts. Python adds them up, so no sum can overflow in mid-transaction.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from functools import reduce
from operator import add

import msgspec

from stream_recs.models.activity import DAY, VALUE_UNIT
from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction

MAX_PLACEMENTS = 1000  # on one day


class Outcomes(msgspec.Struct):
    """What was shown at a placement, and what is credited to those showings."""

    impressions: int = 0  # items shown
    clicks: int = 0
    purchases: int = 0
    refunds: int = 0  # of those purchases
    revenue: float = 0.0  # net of refunds


COUNTS = Outcomes.__struct_fields__
Counts = list[int]  # in the order of COUNTS, with the revenue in VALUE_UNITs
Changes = Mapping[tuple[int, int], Counts]  # by the number of the day and the checksum of the placement

_decode = msgspec.json.Decoder(tuple[str, Counts]).decode


def no_counts() -> Counts:
    return [0] * len(COUNTS)


def placements(store: Store, days: Collection[int]) -> dict[int, set[int]]:
    """The checksums of those that have been shown on each of these days."""
    pipeline = store.redis.pipeline(transaction=False)
    for day in days:
        pipeline.hkeys(_key(store, day))
    return {day: set(map(int, fields)) for day, fields in zip(days, pipeline.execute(), strict=True)}


def write(transaction: Transaction, changes: Changes, names: Mapping[int, str]) -> None:
    """`names` has the placements that the commit's impressions were shown at."""
    store, by_key = transaction.store, defaultdict[str, dict[int, Counts]](lambda: defaultdict(no_counts))
    for (day, placement), counts in changes.items():
        for key in (_key(store, day), store.keys.outcomes) if any(counts) else ():
            by_key[key][placement] = _sum(by_key[key][placement], counts)
    pipeline = store.redis.pipeline(transaction=False)
    for key, own in by_key.items():
        pipeline.hmget(key, list(own))
    for (key, own), found in zip(by_key.items(), pipeline.execute(), strict=True):
        values = {}
        for (placement, counts), stored in zip(own.items(), found, strict=True):
            name, before = _decode(stored) if stored else (names.get(placement) or _name(store, placement), no_counts())
            values[placement] = msgspec.json.encode((name, _sum(before, counts)))
        transaction.write_pairs("HSET", key, values.items())
    transaction.write_pairs("ZADD", store.keys.outcome_days, ((day, day) for day in {day for day, _ in changes}))


def _name(store: Store, placement: int) -> str:
    """A showing that a merge has brought from another shard has only its placement's checksum."""
    stored = next(filter(None, (shard.redis.hget(shard.keys.outcomes, placement) for shard in store.shards)), None)
    return _decode(stored)[0] if stored else str(placement)


def totals(store: Store, days: int | None = None) -> dict[str, Outcomes]:
    """By placement, over all shards: of all time, or of the latest `days` up to the last that has any."""
    with store.explained():
        if days is None:
            return _by_placement(value for shard in store.shards for value in shard.redis.hvals(shard.keys.outcomes))
        return _by_placement(value for values in _latest(store, days).values() for value in values)


def by_day(store: Store, days: int | None = None) -> dict[str, dict[str, Outcomes]]:
    """The same for each date in UTC that has any, oldest first."""
    with store.explained():
        latest = _latest(store, days)
    return {f"{datetime.fromtimestamp(day * DAY, UTC):%F}": _by_placement(values) for day, values in latest.items()}


def _latest(store: Store, count: int | None) -> dict[int, list[bytes]]:
    """Every shard's values for each of the latest days."""
    first = -count if count else 0
    stored = {int(day) for shard in store.shards for day in shard.redis.zrange(shard.keys.outcome_days, first, -1)}
    last = max(stored, default=0)
    values: dict[int, list[bytes]] = {day: [] for day in sorted(stored) if count is None or day > last - count}
    for shard in store.shards:
        pipeline = shard.redis.pipeline(transaction=False)
        for day in values:
            pipeline.hvals(_key(shard, day))
        for day, found in zip(values, pipeline.execute(), strict=True):
            values[day] += found
    return values


def added_up(stored: Iterable[bytes]) -> bytes:
    """One stored value for those that several shards have of a placement."""
    names, counts = zip(*map(_decode, stored), strict=True)
    return msgspec.json.encode((names[0], reduce(_sum, counts)))


def _by_placement(values: Iterable[bytes]) -> dict[str, Outcomes]:
    sums = defaultdict[str, Counts](no_counts)
    for name, counts in map(_decode, values):
        sums[name] = _sum(sums[name], counts)
    return {
        name: Outcomes(impressions, clicks, purchases, refunds, revenue / VALUE_UNIT)
        for name, (impressions, clicks, purchases, refunds, revenue) in sorted(sums.items())
    }


def _sum(counts: Counts, more: Counts) -> Counts:
    return list(map(add, counts, more, strict=True))


def _key(store: Store, day: int) -> str:
    return f"{store.keys.daily_outcomes}{day}"
