"""Popularity: log(1 + users), and log(1 + decayed count / smoothing) at each half-life.

Each half-life gives two signals. "Votes" are smoothed lightly, and tell rare items from dead ones. "Many votes" are
smoothed heavily, and rank the hits.
"""

import numpy as np

from stream_recs.models import audiences
from stream_recs.models.arrays import Array
from stream_recs.models.kernel import F32, log, part
from stream_recs.models.popularity import DAY, HALF_LIVES, HalfLife, smoothing_unit
from stream_recs.models.signals.declaration import Constraint, Signal, Start
from stream_recs.models.state import State

LIGHT_SMOOTHING, HEAVY_SMOOTHING = 0.05, 10.0  # in usual interactions

POPULARITY_HELPS = Constraint("popularity counts for an item", tuple(range(len(audiences.AUDIENCES))), minimum=0.2)
# In the trending list, with other things equal, more interactions must rank higher, among rare items and among hits.
RANKS_RARE_ITEMS = Constraint("trending ranks rare items by their counts", (audiences.STRANGER,), minimum=0.1)
RANKS_HITS = Constraint("trending ranks hits by their counts", (audiences.STRANGER,), minimum=0)

# At first, returning users' lists favour the items that have been popular in the last few days.
_RETURNING_STARTS = {"votes, 1 d": 0.8, "votes, 5 d": 0.4}


def _family(half_life: HalfLife) -> str:
    if half_life.first_of_visit:
        return "Starts visits"
    if half_life.seconds < DAY:
        return "Popular within hours"
    return "Popular within days" if half_life.seconds < 10 * DAY else "Popular for long"


def _signal(prefix: str, half_life: HalfLife, constraint: Constraint) -> Signal:
    name = f"{prefix}, {half_life.name}"
    in_trending = None if half_life.first_of_visit else 0.08  # there a click counts wherever in a visit it came
    start = Start(visiting=0.02, returning=_RETURNING_STARTS.get(name, 0.02), stranger=in_trending, lfm=0.08)
    return Signal(name, _family(half_life), start, (constraint, POPULARITY_HELPS))


SIGNALS = (
    *(_signal("votes", half_life, RANKS_RARE_ITEMS) for half_life in HALF_LIVES),
    *(_signal("many votes", half_life, RANKS_HITS) for half_life in HALF_LIVES),
    Signal("users", "Popular for long", Start(0.02, 0.02, 0.02, 0.02), (RANKS_RARE_ITEMS, POPULARITY_HELPS)),
)
_COUNT = len(HALF_LIVES)


@part
def features(state: State, rows: Array, out: Array) -> None:
    votes, many_votes, users = out[:_COUNT], out[_COUNT:], out[-1]
    for c in range(len(rows)):
        for h in range(_COUNT):
            votes[h, c] = state.popularity.counts[np.uint32(rows[c]), h]
        users[c] = state.popularity.users[np.uint32(rows[c])]
    for h in range(_COUNT):
        light, heavy, unit = votes[h], many_votes[h], smoothing_unit(state.popularity, h)
        light_scale, heavy_scale = F32(1 / (LIGHT_SMOOTHING * unit)), F32(1 / (HEAVY_SMOOTHING * unit))
        for c in range(len(rows)):
            light[c], heavy[c] = log(F32(1) + light[c] * light_scale), log(F32(1) + light[c] * heavy_scale)
    for c in range(len(rows)):
        users[c] = log(F32(1) + users[c])
