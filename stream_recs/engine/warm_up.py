"""Compiles the kernels, or loads them from numba's cache, by running them on a toy."""

import numpy as np

from stream_recs.engine.entry import Entry
from stream_recs.engine.interactions import as_touches
from stream_recs.engine.replica import Replica
from stream_recs.models import profiles
from stream_recs.models.arrays import TOUCH
from stream_recs.settings import Settings
from stream_recs.store import encoding


def warm_up(settings: Settings) -> None:
    replica = Replica(settings)
    clicks = as_touches(["click"] * 2, [0, 1], [None] * 2, [1.0, 2.0], replica.weights)
    folded = profiles.fold(*encoding.joined([b""], TOUCH), clicks, np.zeros(2, np.int64), replica.scale)
    run = folded.trail.tobytes(), folded.steps.tobytes()
    replica.accept(Entry("", "", 2, 0, names=["a", "b"], runs=[run]))
    replica.train()
    replica.models.set_users(np.arange(2), np.ones(2), 1)
    replica.blend_lists(folded.touches, folded.starts)
    replica.models.neighbour_lists(np.arange(2), 1, True)
    replica.models.factor_scores(replica.trail_of(folded.touches), with_popularity=False)
    replica.models.retire(np.arange(2), np.arange(2))
