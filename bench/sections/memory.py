"""Redis's `used_memory` once the worker has finished its maintenance, and the worker's highest resident size."""

from collections.abc import Iterator

from bench.drain import Drain
from bench.logs import Log
from bench.report import Row, Target
from bench.rig import Rig

REDIS_MB = {"news": 250, "movielens": 300}
WORKER_MB = {"news": 1000}


def measure(rig: Rig) -> Iterator[Row]:
    for log in rig.logs:
        yield from rows(log, rig.drained(log)[1])


def rows(log: Log, drain: Drain) -> Iterator[Row]:
    peak = max(sample.worker_resident for sample in [*drain.samples, drain.settled])
    for what, size, limits in (
        ("Memory after the log, Redis", drain.settled.redis_bytes, REDIS_MB),
        ("Memory after the log, Redis, resident", drain.settled.redis_resident, {}),
        ("Memory at its peak, worker", peak, WORKER_MB),
    ):
        target = Target("at most", limits[log.name]) if log.name in limits else None
        yield Row(what, log.name, size / 1e6, "MB", target=target)
