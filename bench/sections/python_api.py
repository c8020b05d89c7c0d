"""Medians of 5 calls, on the log with the heaviest user, a log of ratings if there is one. A light user or item is the
one a quarter of the way up by number of events. The models are loaded beforehand.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import get_args

from bench.report import Row
from bench.rig import Rig
from bench.timing import median_seconds
from stream_recs.settings import Metric, Model

CALLS = 5


def measure(rig: Rig) -> Iterator[Row]:
    log = max(rig.logs, key=lambda log: (log.rated, log.by_activity("user")[-1][1]))
    recs, events = rig.drained(log)[0].recs, iter(log.latest()[::-1])
    recs.engine.start()
    by_user: dict[str, Callable[[str], object]] = {
        **{f"`recommend`, {model}": partial(recs.recommend, model=model) for model in get_args(Model)},
        **{
            f"`similar_users`, {metric}": partial(recs.similar_users, metric=metric)
            for metric in ("pearson", "euclidean", "cosine")
        },
        "`learn`, one event": lambda user: recs.learn([next(events) | {"user": user}]),
    }
    by_item = {f"`similar`, {metric}": partial(recs.similar, metric=metric) for metric in get_args(Metric)}
    for column, calls in (("item", by_item), ("user", by_user)):
        ranked = log.by_activity(column)
        for what, call in calls.items():
            for weight, (name, count) in (("light", ranked[len(ranked) // 4]), ("heaviest", ranked[-1])):
                (seconds,) = median_seconds([call], [name] * CALLS)
                yield Row(f"{what}, {weight} {column} (events: {count:,})", log.name, 1e3 * seconds, "ms")
