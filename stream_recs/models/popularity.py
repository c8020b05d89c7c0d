"""How many users each item has, and its votes under exponential decay at several half-lives.

Decay runs forward: a later vote is stored larger, so time passes without touching every item.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.kernel import F32, log, part, uniform

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
HALF_LIVES = (5 * MINUTE, 30 * MINUTE, 4 * HOUR, DAY, 5 * DAY, 30 * DAY, 365 * DAY)
SIGNALS = (*(f"popularity, {name}" for name in ("5 min", "30 min", "4 h", "1 d", "5 d", "30 d", "1 y")), "users")
SCALES = len(HALF_LIVES)

EMBERS = 2.0  # silence cools a half-life's votes only to this many, so their order outlasts any gap
SMOOTHING = 0.1  # votes that every item is granted, once there are `PLENTY` in all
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
def vote(popularity: Popularity, item: int, weight: float, ts: float) -> None:
    totals = popularity.totals[0]
    late = totals["clock"] - ts
    for h in range(SCALES):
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
    for h in range(SCALES):
        one_vote = popularity.worth[h] * popularity.totals[0]["mean_vote"]
        unit = F32(1 / (SMOOTHING * max(min(one_vote, popularity.total[h] / PLENTY), one_vote / PLENTY)))
        for k in range(len(items)):
            features[h, k] = F32(1) + popularity.heat[items[k], h] * unit
    for k in range(len(items)):
        features[SCALES, k] = 1 + popularity.users[items[k]]
    for signal in range(SCALES + 1):
        row = features[signal]
        for k in range(len(items)):
            row[k] = log(row[k])
