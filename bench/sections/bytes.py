"""Means over clicks that `learn` is given one at a time, by Redis's `INFO`. The trickle is the 6,000 events that follow
a backfill of the first 100,000 of news, or else of the largest log: enough to include a snapshot of the models. The
user with a long history makes 300 clicks, on new items and on their own by turns.
"""

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from bench import generated
from bench.logs import Log
from bench.report import Row, Target
from bench.rig import Rig
from bench.sections.up import events_of
from stream_recs import Recommender

BACKFILL, TRICKLE = 100_000, 6000
HISTORY, CLICKS = 5000, 300


def measure(rig: Rig) -> Iterator[Row]:
    log = next((log for log in rig.logs if log.name == "news"), rig.largest)
    target = Target("at most", 8) if log.name == "news" else None
    yield Row("Sent to Redis for one click, at a trickle", log.name, _sent(rig, log) / 1000, "KB", target=target)
    what = f"Append-only file for one click of a user with {HISTORY:,} items"
    yield Row(what, "catalogue", _appended(rig) / 1000, "KB", target=Target("at most", 20))


def _sent(rig: Rig, log: Log) -> float:
    events, (lowest, highest) = events_of(log), log.scale
    with (
        rig.site(log) as site,
        Recommender(site.recs.settings.redis_url, rating_min=lowest, rating_max=highest) as recs,
    ):
        recs.learn(islice(events, min(BACKFILL, log.events // 2)))
        trickle = list(islice(events, TRICKLE))
        before: int = recs.store.redis.info("stats")["total_net_input_bytes"]
        for event in trickle:
            recs.learn([event])
        after: int = recs.store.redis.info("stats")["total_net_input_bytes"]
        return (after - before) / len(trickle)


def _appended(rig: Rig) -> float:
    log = generated.wide(rig.folder / "long-history.csv", HISTORY + CLICKS)
    items = [*range(HISTORY), *(HISTORY + k if k % 2 else HISTORY // 2 + k for k in range(CLICKS))]
    clicks = [{"user": "regular", "item": f"i{item}", "ts": log.last_ts + 60 * k} for k, item in enumerate(items)]
    with rig.site(log) as site:
        site.recs.store.redis.config_set("auto-aof-rewrite-percentage", 0)
        site.recs.learn([*events_of(log), *clicks[:HISTORY]])
        before = _file_bytes(site.recs.store.redis)
        for click in clicks[HISTORY:]:
            site.recs.learn([click])
        return (_file_bytes(site.recs.store.redis) - before) / CLICKS


def _file_bytes(redis: Any) -> int:
    while (persistence := redis.info("persistence"))["aof_buffer_length"]:
        time.sleep(0.05)
    return int(persistence["aof_current_size"])
