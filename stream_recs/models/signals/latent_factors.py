"""The dot product of the user's vector and the candidate's."""

import numpy as np

from stream_recs.models import audiences
from stream_recs.models.arrays import Array
from stream_recs.models.candidates import Candidates
from stream_recs.models.kernel import part, short_dot
from stream_recs.models.signals.declaration import FROM_HISTORY, Constraint, Signal
from stream_recs.models.state import State

SIGNAL = Signal(
    "latent factors",
    family="Fits their taste",
    start=FROM_HISTORY._replace(lfm=1),
    constraints=(Constraint("the model `lfm` uses its factors", (audiences.LFM,), minimum=0.2),),
)
SIGNALS = (SIGNAL,)


@part
def features(state: State, candidates: Candidates, out: Array) -> None:
    for c in range(len(candidates.rows)):
        out[0, c] = short_dot(candidates.user_vector, state.factors.vectors[np.uint32(candidates.rows[c])])
