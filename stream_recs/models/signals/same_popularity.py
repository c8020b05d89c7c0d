"""Whether the candidate is as popular as the user's recent items: -|log(1 + its users) - the mean of theirs|."""

import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.candidates import Candidates
from stream_recs.models.kernel import F32, log, part
from stream_recs.models.signals.declaration import Signal
from stream_recs.models.state import State

RECENT = 10  # items of the history

SIGNALS = (Signal("as famous as the user's items", family="Is as famous as theirs"),)


@part
def features(state: State, candidates: Candidates, out: Array) -> None:
    users, rows, recent, values = state.popularity.users, candidates.rows, candidates.history[:RECENT], out[0]
    usual = F32(0)
    for row in recent:
        usual += log(1 + users[row]) / F32(len(recent))
    for c in range(len(rows)):
        values[c] = users[np.uint32(rows[c])]
    for c in range(len(rows)):
        values[c] = -abs(log(F32(1) + values[c]) - usual) * F32(len(recent) > 0)
