"""Whether the user's items lead to the candidate more than its popularity explains.

log(1 + the candidate's share of a neighbour sum / its smoothed share of all interactions)
"""

import numpy as np

from stream_recs.models import popularity
from stream_recs.models.arrays import Array
from stream_recs.models.candidates import Candidates, sum_index
from stream_recs.models.kernel import F32, log, part
from stream_recs.models.signals.declaration import FROM_HISTORY, Signal
from stream_recs.models.signals.neighbours import COMES_NEXT, SAME_USERS
from stream_recs.models.state import State

ADDED_TO_ITEM, ADDED_TO_TOTAL = 0.5, 50  # interactions, to smooth an item's share

# Each signal, and the half-life at which it measures popularity.
_LIFTS = {
    Signal("follows more than its trend explains", COMES_NEXT, FROM_HISTORY, (), "after the last"): "30 min",
    Signal("shares more users than its fame explains", SAME_USERS, FROM_HISTORY, (), "users of the recent"): "1 y",
}
SIGNALS = tuple(_LIFTS)
_SUMS = tuple(sum_index(signal.neighbour_sum or "") for signal in SIGNALS)
_HALF_LIVES = tuple(map(popularity.NAMES.index, _LIFTS.values()))


@part
def features(state: State, candidates: Candidates, out: Array) -> None:
    rows, counts, sums = candidates.rows, state.popularity.counts, candidates.neighbour_sums
    for k in range(len(_SUMS)):
        which, h, values = _SUMS[k], _HALF_LIVES[k], out[k]
        unit = popularity.smoothing_unit(state.popularity, h)
        count_total, added = F32(state.popularity.total[h] + ADDED_TO_TOTAL * unit), F32(ADDED_TO_ITEM * unit)
        sum_total = F32(1e-20)
        for c in range(len(rows)):
            sum_total += sums[c, which]
            values[c] = sums[c, which] * (count_total / (counts[np.uint32(rows[c]), h] + added))
        for c in range(len(rows)):
            values[c] = log(F32(1) + values[c] / sum_total)
