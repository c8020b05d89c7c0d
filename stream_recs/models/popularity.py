"""Each item's number of users, and its interactions counted under exponential decay at several half-lives.

Decay runs forward, so that time can pass without updating every item: an interaction at time t adds
`weight * unit`, where `unit = 2 ** (t / half-life)`, and an item's decayed count is its sum divided by today's `unit`.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.kernel import F32, part, uniform

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0


class HalfLife(NamedTuple):
    name: str
    seconds: float
    first_of_visit: bool = False  # count only what opens a visit: people arrive at other items than they go on to


HALF_LIVES = (
    HalfLife("5 min", 5 * MINUTE),
    HalfLife("30 min", 30 * MINUTE),
    HalfLife("4 h", 4 * HOUR),
    HalfLife("1 d", DAY),
    HalfLife("5 d", 5 * DAY),
    HalfLife("30 d", 30 * DAY),
    HalfLife("1 y", 365 * DAY),
    HalfLife("first of a visit, 10 min", 10 * MINUTE, first_of_visit=True),
    HalfLife("first of a visit, 2 h", 2 * HOUR, first_of_visit=True),
    HalfLife("first of a visit, 10 d", 10 * DAY, first_of_visit=True),
)
NAMES, SECONDS, FIRST_OF_VISIT = zip(*HALF_LIVES, strict=True)

FLOOR = 2.0  # decay stops when all items' counts add up to this many interactions, so their order outlasts any gap
FEW = 100.0  # with fewer interactions than this, smoothing is reduced so that it does not drown them
RECENT = 1 << 15  # how many of the latest interactions popular negatives are drawn from

TOTALS = np.dtype([("clock", "<f8"), ("interactions", "<i8"), ("mean_weight", "<f8")])


class Popularity(NamedTuple):
    users: Annotated[Array, "row"]  # distinct users
    counts: Annotated[Array, "row", "half-life"]
    unit: Annotated[Array, "half-life"]  # what a weight of 1 adds to a count now
    total: Annotated[Array, "half-life"]  # the sum of the counts
    recent: Annotated[Array, "interaction"]  # a ring buffer of the latest interactions' rows
    recent_counts: Annotated[Array, "row"]  # how often each row is in `recent`
    totals: Annotated[Array, "one"]  # TOTALS


def untrained() -> Popularity:
    return Popularity(
        users=np.zeros(0, np.int32),
        counts=np.zeros((0, len(HALF_LIVES)), F32),
        unit=np.ones(len(HALF_LIVES)),
        total=np.zeros(len(HALF_LIVES)),
        recent=np.zeros(RECENT, np.int32),
        recent_counts=np.zeros(0, np.int32),
        totals=np.array([(0, 0, 1)], TOTALS),
    )


def purge(popularity: Popularity, is_released: Array, replacement: int) -> None:
    """Take the released rows out of the recent interactions."""
    stale = is_released[popularity.recent]
    popularity.recent[stale] = replacement
    popularity.recent_counts[replacement] += stale.sum()


@part
def advance(popularity: Popularity, ts: float) -> None:
    """Let the counts decay up to time `ts`."""
    totals = popularity.totals[0]
    if ts <= totals["clock"]:
        return
    for h in range(len(SECONDS)):
        decayed = popularity.unit[h] * 2.0 ** min((ts - totals["clock"]) / SECONDS[h], 60.0)
        at_floor = popularity.total[h] / (FLOOR * totals["mean_weight"])
        popularity.unit[h] = max(popularity.unit[h], min(decayed, at_floor))
        if popularity.unit[h] > 2.0**60:
            _rescale(popularity, h)
    totals["clock"] = ts


@part
def _rescale(popularity: Popularity, h: int) -> None:
    """Bring the unit back to 1, before the counts overflow."""
    for row in range(len(popularity.counts)):
        count = popularity.counts[row, h] / popularity.unit[h]
        popularity.counts[row, h] = count if count > 1e-20 else 0.0
    popularity.total[h] /= popularity.unit[h]
    popularity.unit[h] = 1.0


@part
def count(popularity: Popularity, row: int, weight: float, ts: float, opens_visit: bool) -> None:
    totals = popularity.totals[0]
    late_by = totals["clock"] - ts
    for h in range(len(SECONDS)):
        if opens_visit or not FIRST_OF_VISIT[h]:
            amount = weight * popularity.unit[h] * (2.0 ** -min(late_by / SECONDS[h], 60.0) if late_by > 0 else 1.0)
            popularity.counts[row, h] += amount
            popularity.total[h] += amount
    place = totals["interactions"] % RECENT
    if totals["interactions"] >= RECENT:
        popularity.recent_counts[popularity.recent[place]] -= 1
    popularity.recent[place] = row
    popularity.recent_counts[row] += 1
    totals["interactions"] += 1
    totals["mean_weight"] += (weight - totals["mean_weight"]) / min(totals["interactions"], RECENT)


@part
def draw_popular(popularity: Popularity, random_state: Array) -> Any:
    """A row drawn in proportion to its recent interactions. There must have been one."""
    return popularity.recent[int(uniform(random_state) * min(popularity.totals[0]["interactions"], RECENT))]


@part
def smoothing_unit(popularity: Popularity, h: int) -> Any:
    """What a usual interaction adds to a count now, or less while there are few."""
    usual = popularity.unit[h] * popularity.totals[0]["mean_weight"]
    return max(min(usual, popularity.total[h] / FEW), usual / FEW)
