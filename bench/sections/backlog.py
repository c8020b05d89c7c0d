"""200 lookups a second for users who have a list, while a worker drains the whole log. One that is held up by the
one before it is timed from when it was due, so that a stall counts for every lookup that it would have met.
"""

import time
from collections.abc import Iterator

from bench.drain import CONSUMING, Finish
from bench.report import Row, Target, p99
from bench.rig import Rig, Site

EVERY = 0.005
BETWEEN_CHECKS = 20


def measure(rig: Rig) -> Iterator[Row]:
    for log in rig.logs:
        with rig.site(log) as site, rig.with_backlog(site).start("worker") as worker:
            worker.wait_for(CONSUMING)
            waits = _look_up_until(site, Finish(site.recs.store, log.events, worker))
        yield Row("`recs_for_user` in a backlog, p99", log.name, 1e3 * p99(waits), "ms", target=Target("at most", 10))
        yield Row("`recs_for_user` in a backlog, longest", log.name, 1e3 * max(waits), "ms")


def _look_up_until(site: Site, finish: Finish) -> list[float]:
    store, waits, due = site.recs.store, [], time.perf_counter()
    while True:
        listed = store.redis.hrandfield(store.keys.lists, -BETWEEN_CHECKS)
        for user in listed or ["stranger"] * BETWEEN_CHECKS:
            due += EVERY
            if (early := due - time.perf_counter()) > 0:
                time.sleep(early)
            began = time.perf_counter() if early > 0 else due
            store.lookup("recs_for_user", user, 10)
            waits.append(time.perf_counter() - began)
        if finish.reached():
            return waits
