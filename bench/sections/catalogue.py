"""The mean CPU time of this process and of Redis for a click that `learn` is given alone, with the lists that follow.
Each catalogue is loaded from a generated log in which every item has a user, and whose clock is past the retention
period, so that expiry is at work. The same users then click on items drawn from the whole catalogue.
"""

import gc
import random
import time
from collections.abc import Iterator

from bench import generated
from bench.report import Row, Target
from bench.rig import Rig
from stream_recs import Recommender

SIZES = (2000, 300_000, 1_000_000)
WARM_UP, CLICKS = 50, 500


def measure(rig: Rig) -> Iterator[Row]:
    smallest, *larger = SIZES
    yardstick = f"{smallest:,} items", _milliseconds(rig, smallest)
    for items in larger:
        what = f"CPU for one click at {items:,} items"
        yield Row(what, "catalogue", _milliseconds(rig, items), "ms", yardstick, Target("at most", 1.5, "ratio"))
        gc.collect()  # the last catalogue's models


def _milliseconds(rig: Rig, items: int) -> float:
    log, draws = generated.wide(rig.folder / f"catalogue-{items}.csv", items), random.Random(0)
    users = SIZES[0] // generated.ITEMS_A_USER
    clicks = [
        {"user": f"u{k % users}", "item": f"i{draws.randrange(items)}", "ts": log.last_ts + k}
        for k in range(WARM_UP + CLICKS)
    ]
    with rig.site(log) as site:
        site.run("load", log.path)
        for click in clicks[:WARM_UP]:
            site.recs.learn([click])
        before = _cpu_seconds(site.recs)
        for click in clicks[WARM_UP:]:
            site.recs.learn([click])
        return 1000 * (_cpu_seconds(site.recs) - before) / CLICKS


def _cpu_seconds(recs: Recommender) -> float:
    """Redis's children are left out, since they may still be rewriting the append-only file after the load."""
    redis = recs.store.redis.info("cpu")
    return time.process_time() + float(redis["used_cpu_user"] + redis["used_cpu_sys"])
