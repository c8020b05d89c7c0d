"""Groups of workers drain a generated stream of 200,000 clicks a second by its own clock, from 24 partitions, until
every list is readable. Time under a lock runs from getting a part's turn to passing it on. It is a lone worker's, since
a worker that waits for a core in its turn would count that too.
"""

import json
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from bench import generated
from bench.drain import CONSUMING, Finish, redis_cpu_seconds
from bench.processes import Process, cpu_seconds
from bench.report import Row, Target
from bench.rig import Rig, Site
from stream_recs.ingest.kafka.topics import input_topics

RATE, EVENTS, SHARDS = 200_000, 1_000_000, 8
PARTITIONS = 24  # of each topic, so that every group shares them evenly
BUSIEST_WORKER = {3: 0.42, 8: 0.2}  # the target for each number of workers


class Spent(NamedTuple):
    """In microseconds for each event of the stream."""

    workers: list[float]  # of CPU
    redis: float
    locks: dict[str, Counter[str]]  # of all workers: by the clock, and then by the part's index


def measure(rig: Rig) -> Iterator[Row]:
    log = generated.rapid(rig.folder / "rapid.csv", EVENTS, EVENTS // 5, EVENTS // 50, RATE)
    with rig.site(log) as site:
        topics = rig.with_new_topics(site)
        topics.run("publish", log.path, partitions=PARTITIONS)

    def drained(workers: int, shards: int) -> Spent:
        with rig.site(log) as empty:
            return drain_together(replace(topics, recs=empty.recs), workers, shards)

    plain, sharded = drained(1, 1), drained(1, SHARDS)
    one_shard, same = ("alone, one shard", plain.workers[0]), (f"alone, {SHARDS} shards", sharded.workers[0])
    yield Row(f"CPU for an event, a lone worker, {SHARDS} shards", log.name, sharded.workers[0], "µs", one_shard)
    yield Row(f"CPU for an event, Redis, {SHARDS} shards", log.name, sharded.redis, "µs", ("one shard", plain.redis))
    yield from _lock_rows(log.name, "Time", "a lone worker", sharded.locks["wall"], plain.locks["wall"])
    yield from _lock_rows(log.name, "CPU", "a lone worker", sharded.locks["cpu"], plain.locks["cpu"])
    for workers, bound in BUSIEST_WORKER.items():
        spent, target = drained(workers, SHARDS), Target("at most", bound, "ratio")
        for alone in (same, one_shard):
            what = f"CPU for an event of the stream, the busiest of {workers} workers"
            yield Row(what, log.name, max(spent.workers), "µs", alone, target)
        yield Row(f"CPU for an event, Redis, under {workers} workers", log.name, spent.redis, "µs")
        yield from _lock_rows(log.name, "CPU", f"{workers} workers", spent.locks["cpu"], plain.locks["cpu"])


def _lock_rows(log: str, clock: str, who: str, locks: Counter[str], plain: Counter[str]) -> Iterator[Row]:
    one_lock, target = ("alone, one shard", plain["0"]), Target("at most", 0.2, "ratio")
    yield Row(f"{clock} under the busiest of all locks, {who}", log, max(locks.values()), "µs", one_lock, target)
    yield Row(f"{clock} under the hub's lock, {who}", log, locks["0"], "µs", one_lock)


def drain_together(site: Site, count: int, shards: int) -> Spent:
    store, events = site.recs.store, site.log.events
    command = [sys.executable, "-m", "bench.timed_worker", len(input_topics(store.settings)) * PARTITIONS // count]
    with ExitStack() as stack:
        workers = [stack.enter_context(Process(command, site.environment(shards=shards))) for _ in range(count)]
        for worker in workers:
            worker.wait_for(CONSUMING)
        before, redis_before = [cpu_seconds(worker.usage) for worker in workers], redis_cpu_seconds(store)
        Finish(store, events, *workers).wait()
        seconds = [cpu_seconds(worker.usage) - was for worker, was in zip(workers, before, strict=True)]
        redis = redis_cpu_seconds(store) - redis_before
        locks, unit = defaultdict[str, Counter[str]](Counter), 1e6 / events
        for worker in workers:
            worker.usage.send_signal(signal.SIGUSR1)
            for clock, held in json.loads(worker.wait_for("locks: (.*);")[1]).items():
                locks[clock].update({part: unit * each for part, each in held.items()})
    return Spent([unit * each for each in seconds], unit * redis, locks)
