"""rtrec's SLIM at its best. A script for the peers' environment, which has none of this project in it.

    slim.py bulk LOG
    slim.py stream LOG BATCHES

It gets dense integer ids, feature selection, upserts, no decay and every core. It learns only the
events that show a liking, as suits SLIM, and is credited with all of them.
"""

import os
import sys
import time
from copy import deepcopy
from functools import partial
from typing import Any

import pandas as pd
from rtrec.models import SLIM
from rtrec.recommender import Recommender

BATCH = 2000
LIKED = 0.7  # of the top rating
PENALTY = 10  # over the number of users: rtrec's default leaves a large log's model empty


def likings(path: str) -> tuple[Any, int]:
    """The liked events, indexed by their place in the log, and the length of the log."""
    log = pd.read_csv(path, dtype={"user": str, "item": str})
    liked = log[~(log.rating < LIKED * log.rating.max())]
    columns = {"user": liked.user.factorize()[0], "item": liked.item.factorize()[0], "tstamp": liked.ts.astype(float)}
    return pd.DataFrame(columns).assign(rating=1.0), len(log)


def bulk_fit(events: Any) -> Any:
    model = SLIM(min_value=0, max_value=15, nn_feature_selection=50, alpha=PENALTY / events.user.nunique())
    model.model.fit_in_parallel = partial(model.model.fit_in_parallel, num_workers=os.cpu_count())
    Recommender(model).bulk_fit(events, batch_size=100_000, update_interaction=True, parallel=True)
    return model


def streaming_rate(events: Any, length: int, batches: int) -> float:
    """A batch costs more the more came before it, so those in the middle of the log stand for all of it."""
    starts = range(length // 2, length, BATCH)[:batches]
    fitted, seconds = bulk_fit(events.loc[: starts[0] - 1]), []
    for parallel in (False, True):
        recommender, began = Recommender(deepcopy(fitted)), time.perf_counter()
        for start in starts:
            if len(batch := events.loc[start : start + BATCH - 1]):
                recommender.fit(batch, batch_size=BATCH, update_interaction=True, parallel=parallel)
                recommender.recommend_batch(batch.user.unique().tolist(), top_k=10)
        seconds.append(time.perf_counter() - began)
    return (min(starts[-1] + BATCH, length) - starts[0]) / min(seconds)


if __name__ == "__main__":
    events, length = likings(sys.argv[2])
    if sys.argv[1] == "bulk":
        bulk_fit(events)
    else:
        print(f"\nevents a second: {streaming_rate(events, length, int(sys.argv[3]))}")
