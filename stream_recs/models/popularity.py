"""How many users each item has, and its votes under exponential decay at several half-lives.

Decay runs forward: a later vote is stored larger, so time passes without touching every item.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.kernel import F32, log, part, uniform

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
SPANS = {
    "5 min": 5 * MINUTE,
    "30 min": 30 * MINUTE,
    "4 h": 4 * HOUR,
    "1 d": DAY,
    "5 d": 5 * DAY,
    "30 d": 30 * DAY,
    "1 y": 365 * DAY,
    # These count only a visit's first events: what draws people in differs from what they go on to.
    "first of a visit, 10 min": 10 * MINUTE,
    "first of a visit, 2 h": 2 * HOUR,
    "first of a visit, 10 d": 10 * DAY,
}
HALF_LIVES, SCALES = tuple(SPANS.values()), len(SPANS)
NOW, FIVE_DAYS, YEAR, OPENING = 1, 4, 6, 7

# Each half-life gives two signals, log(1 + votes / smoothing): one tells rare items from dead ones, one ranks the hits.
SMOOTHING = (0.05, 10.0)
SIGNALS = ("users", *(f"votes, {name}" for name in SPANS), *(f"many votes, {name}" for name in SPANS))

EMBERS = 2.0  # silence cools a half-life's votes only to this many, so their order outlasts any gap
PLENTY = 100.0
RECENT = 1 << 15

TOTALS = np.dtype([("clock", "<f8"), ("votes", "<i8"), ("mean_vote", "<f8")])


class Popularity(NamedTuple):
    users: Array  # [item] distinct users
    heat: Array  # [item, half-life] votes, each times the `worth` at its time
    recent_votes: Array  # [item] how often it is in `recent`
    worth: Array  # [half-life]
    total: Array  # [half-life] the sum of `heat`
    recent: Array  # a ring of the items last voted for: drawing from it is drawing by popularity
    totals: Array  # one TOTALS


PER_ITEM = ("users", "heat", "recent_votes")


def empty() -> Popularity:
    totals = np.zeros(1, TOTALS)
    totals["mean_vote"] = 1
    counts, heat = np.zeros(0, np.int32), np.zeros((0, SCALES), F32)
    return Popularity(counts, heat, counts, np.ones(SCALES), np.zeros(SCALES), np.zeros(RECENT, np.int32), totals)


@part
def advance(popularity: Popularity, ts: float) -> None:
    totals = popularity.totals[0]
    if ts <= totals["clock"]:
        return
    for h in range(SCALES):
        cooled = popularity.worth[h] * 2.0 ** min((ts - totals["clock"]) / HALF_LIVES[h], 60.0)
        embers = popularity.total[h] / (EMBERS * totals["mean_vote"])
        popularity.worth[h] = max(popularity.worth[h], min(cooled, embers))
        if popularity.worth[h] > 2.0**60:
            _rescale(popularity, h)
    totals["clock"] = ts


@part
def _rescale(popularity: Popularity, h: int) -> None:
    for item in range(len(popularity.heat)):
        heat = popularity.heat[item, h] / popularity.worth[h]
        popularity.heat[item, h] = heat if heat > 1e-20 else 0.0
    popularity.total[h] /= popularity.worth[h]
    popularity.worth[h] = 1.0


@part
def vote(popularity: Popularity, item: int, weight: float, ts: float, opens_visit: bool) -> None:
    totals = popularity.totals[0]
    late = totals["clock"] - ts
    for h in range(SCALES if opens_visit else OPENING):
        heat = weight * popularity.worth[h] * (2.0 ** -min(late / HALF_LIVES[h], 60.0) if late > 0 else 1.0)
        popularity.heat[item, h] += heat
        popularity.total[h] += heat
    place = totals["votes"] % RECENT
    if totals["votes"] >= RECENT:
        popularity.recent_votes[popularity.recent[place]] -= 1
    popularity.recent[place] = item
    popularity.recent_votes[item] += 1
    totals["votes"] += 1
    totals["mean_vote"] += (weight - totals["mean_vote"]) / min(totals["votes"], RECENT)


@part
def hot_item(popularity: Popularity, dice: Array) -> Any:
    """An item drawn in proportion to its recent votes. There must have been one."""
    return popularity.recent[int(uniform(dice) * min(popularity.totals[0]["votes"], RECENT))]


@part
def describe(popularity: Popularity, items: Array, features: Array) -> None:
    """Fill `features[signal, k]` with the log popularity of `items[k]`."""
    for k in range(len(items)):
        for h in range(SCALES):
            features[1 + h, k] = popularity.heat[np.uint32(items[k]), h]
        features[0, k] = popularity.users[items[k]]
    for h in range(SCALES):
        few, many, one_vote = features[1 + h], features[1 + SCALES + h], _one_vote(popularity, h)
        fine, coarse = F32(1 / (SMOOTHING[0] * one_vote)), F32(1 / (SMOOTHING[1] * one_vote))
        for k in range(len(items)):
            few[k], many[k] = log(F32(1) + few[k] * fine), log(F32(1) + few[k] * coarse)
    users = features[0]
    for k in range(len(items)):
        users[k] = log(F32(1) + users[k])


@part
def surprise(popularity: Popularity, h: int, items: Array, out: Array) -> None:
    """Fill `out[k]` with the inverse of the smoothed share of the votes that `items[k]` has at half-life `h`."""
    one_vote = _one_vote(popularity, h)
    total, granted = F32(popularity.total[h] + 50 * one_vote), F32(0.5 * one_vote)
    for k in range(len(items)):
        out[k] = popularity.heat[np.uint32(items[k]), h]
    for k in range(len(items)):
        out[k] = total / (out[k] + granted)


@part
def _one_vote(popularity: Popularity, h: int) -> Any:
    """The heat of a usual vote now; less while votes are few, so that smoothing does not drown them."""
    usual = popularity.worth[h] * popularity.totals[0]["mean_vote"]
    return max(min(usual, popularity.total[h] / PLENTY), usual / PLENTY)
