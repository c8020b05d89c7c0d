"""On the largest log, with numba's cache filled. `recommend` is the median of 5 runs. An event waits in Kafka while
the worker starts, and the time past joining is counted from when it begins to join.
"""

import time
from collections.abc import Iterator
from statistics import median

from bench.drain import Finish
from bench.report import Row, Target
from bench.rig import Rig
from bench.traffic import Traffic

RUNS = 5


def measure(rig: Rig) -> Iterator[Row]:
    site = rig.drained(log := rig.largest)[0]
    seconds = median(site.run("recommend", "--", user) for user in log.draw_users(RUNS))
    yield Row("`stream-recs recommend`, whole process", log.name, seconds, "s", target=Target("at most", 0.5))

    site = rig.with_new_topics(site)
    traffic, store = Traffic(site), site.recs.store
    finish_at = site.recs.stats().events + 1
    traffic.send_one()
    with site.start("worker") as worker:
        worker.wait_for("joining the consumer group")
        joining = time.perf_counter()
        Finish(store, finish_at, worker).wait()
        listed = time.perf_counter()
    what = "First list after a restart"
    yield Row(f"{what}, past joining the group", log.name, listed - joining, "s", target=Target("at most", 5))
    yield Row(f"{what}, whole process", log.name, listed - worker.started, "s")
