"""Each item's number of users, and its interactions counted under exponential decay at several half-lives.

Decay runs forward, so that time can pass without updating every item: an interaction at time t adds
`weight * unit`, where `unit = 2 ** (t / half-life)`, and an item's decayed count is its sum divided by today's `unit`.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.kernel import F32, kernel, part, uniform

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

# A silence is a gap of many mean gaps. So that a history outweighs the first few interactions after one, it decays the
# counts by at most LONGEST_SILENCE, and only until the leading item has LEADER_FLOOR usual interactions left.
SILENCE_MEAN_GAPS, SHORTEST_SILENCE, LONGEST_SILENCE = 300, 5 * MINUTE, 30 * DAY
MIN_GAPS = 200  # for a mean
LEADER_FLOOR, HISTORY_PER_FLOOR = 10.0, 1000  # a short history keeps one for each thousand that it has

TOTALS = np.dtype(
    [
        ("clock", "<f8"),
        ("interactions", "<i8"),
        ("mean_weight", "<f8"),
        ("first", "<f8"),  # when the clock started
        ("stalls", "<i8"),
        ("gaps", "<i8"),
        ("mean_gap", "<f8"),
    ]
)
SLIGHT_STALL = 0.25  # half-lives
STALLS = 64  # the latest gaps that are remembered, of those in which decay stopped at a floor


class Popularity(NamedTuple):
    users: Annotated[Array, "row"]  # distinct users
    counts: Annotated[Array, "row", "half-life"]
    unit: Annotated[Array, "half-life"]  # what a weight of 1 adds to a count now
    total: Annotated[Array, "half-life"]  # the sum of the counts
    rescaled: Annotated[Array, "half-life"]  # log₂ of all that `unit` has been divided by
    stalled_at: Annotated[Array, "stall"]  # a ring buffer of when each ended
    stalled_for: Annotated[Array, "stall", "half-life"]  # the half-lives of decay that it lost
    recent: Annotated[Array, "interaction"]  # a ring buffer of the latest interactions' rows
    recent_counts: Annotated[Array, "row"]  # how often each row is in `recent`
    totals: Annotated[Array, "one"]  # TOTALS


def untrained() -> Popularity:
    return Popularity(
        users=np.zeros(0, np.int32),
        counts=np.zeros((0, len(HALF_LIVES)), F32),
        unit=np.ones(len(HALF_LIVES)),
        total=np.zeros(len(HALF_LIVES)),
        rescaled=np.zeros(len(HALF_LIVES)),
        stalled_at=np.zeros(STALLS),
        stalled_for=np.zeros((STALLS, len(HALF_LIVES))),
        recent=np.zeros(RECENT, np.int32),
        recent_counts=np.zeros(0, np.int32),
        totals=np.array([(0, 0, 1, 0, 0, 0, 0)], TOTALS),
    )


def purge(popularity: Popularity, is_released: Array, replacement: int) -> None:
    """Take the released rows out of the recent interactions."""
    stale = is_released[popularity.recent]
    popularity.recent[stale] = replacement
    popularity.recent_counts[replacement] += stale.sum()


def withdraw(popularity: Popularity, rows: Array, withdrawals: Array) -> tuple[Array, Array]:
    """Take from the counts what these interactions have left in them. Returns each row, and what it has lost."""
    elapsed = (popularity.totals[0]["clock"] - withdrawals["ts"]).clip(min=0)[:, None]
    stalled_since = (popularity.stalled_at > withdrawals["ts"][:, None]) @ popularity.stalled_for
    half_lives = (elapsed / np.array(SECONDS) - stalled_since).clip(0, 60)
    is_counted = withdrawals["opens_visit"][:, None] | ~np.array(FIRST_OF_VISIT)
    rows, which = np.unique(rows, return_inverse=True)
    amounts = np.zeros((len(rows), len(SECONDS)))
    np.add.at(amounts, which, withdrawals["weight"][:, None] * popularity.unit * 2.0**-half_lives * is_counted)
    return rows, subtract(popularity, rows, amounts)


def subtract(popularity: Popularity, rows: Array, amounts: Array) -> Array:
    amounts = np.minimum(amounts, popularity.counts[rows])
    popularity.counts[rows] -= amounts
    popularity.total[:] = (popularity.total - amounts.sum(axis=0)).clip(min=0)
    return amounts


@part
def advance(popularity: Popularity, ts: float) -> None:
    """Let the counts decay up to time `ts`."""
    totals = popularity.totals[0]
    if totals["clock"] == 0:
        totals["clock"] = totals["first"] = ts
    gap, stall = max(ts - totals["clock"], 0.0), -1
    for h in range(len(SECONDS) if gap > 0 else 0):
        growth, has_stalled = _growth(popularity, h, gap)
        popularity.unit[h] *= growth
        if has_stalled:
            stall = stall if stall >= 0 else _stall_ending(popularity, ts)
            popularity.stalled_for[stall, h] += gap / SECONDS[h] - np.log2(growth)
        if popularity.unit[h] > 2.0**60:
            _rescale(popularity, h)
    totals["clock"] = max(ts, totals["clock"])
    totals["gaps"] += 1
    totals["mean_gap"] += (min(gap, DAY) - totals["mean_gap"]) / min(totals["gaps"], RECENT)


@kernel
def growths(popularity: Popularity, gap: float) -> Array:
    """[half-life] What a gap would multiply each unit by."""
    return np.array([_growth(popularity, h, gap)[0] for h in range(len(SECONDS))])


@part
def _growth(popularity: Popularity, h: int, gap: float) -> tuple[float, bool]:
    """What a gap multiplies the unit by, and whether that is less than its time alone would."""
    totals, in_full = popularity.totals[0], 2.0 ** min(min(gap, LONGEST_SILENCE) / SECONDS[h], 60.0)
    usual = popularity.unit[h] * totals["mean_weight"]
    growth = min(in_full, popularity.total[h] / (FLOOR * usual))
    if totals["gaps"] > MIN_GAPS and gap > max(SILENCE_MEAN_GAPS * totals["mean_gap"], SHORTEST_SILENCE):
        leader = 0.0
        for row in range(len(popularity.counts)):
            leader = max(leader, popularity.counts[row, h] / usual)
        before_silence = 2.0 ** min(SILENCE_MEAN_GAPS * totals["mean_gap"] / SECONDS[h], 60.0)
        floor = min((totals["interactions"] + 1) / HISTORY_PER_FLOOR, LEADER_FLOOR)
        growth = min(growth, max(before_silence, leader / floor))
    return float(max(growth, 1.0)), growth < in_full or gap > min(LONGEST_SILENCE, 60 * SECONDS[h])


@part
def _stall_ending(popularity: Popularity, ts: float) -> int:
    """Where to record a stall that ends now. Slight ones in a row share a place."""
    totals, lost = popularity.totals[0], 0.0
    for h in range(len(SECONDS)):
        lost = max(lost, popularity.stalled_for[totals["stalls"] % STALLS, h])
    if lost > SLIGHT_STALL:
        totals["stalls"] += 1
        popularity.stalled_for[totals["stalls"] % STALLS] = 0
    popularity.stalled_at[totals["stalls"] % STALLS] = ts
    return int(totals["stalls"] % STALLS)


@part
def _rescale(popularity: Popularity, h: int) -> None:
    """Bring the unit back to 1, before the counts overflow."""
    for row in range(len(popularity.counts)):
        count = popularity.counts[row, h] / popularity.unit[h]
        popularity.counts[row, h] = count if count > 1e-20 else 0.0
    popularity.total[h] /= popularity.unit[h]
    popularity.rescaled[h] += np.log2(popularity.unit[h])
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
