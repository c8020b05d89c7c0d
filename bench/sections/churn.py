"""Generated logs of five and of ten retention periods, with the same traffic, in which visitors and items come and go.
Redis is measured at rest and without the journal, which fills and empties. Levelling off is taken to mean growth of
at most 15%; keeping everything would double it.
"""

from collections.abc import Iterator

from bench import generated
from bench.report import Row, Target
from bench.rig import Rig
from stream_recs.settings import Settings

EVENTS_A_PERIOD = 100_000  # enough for the shorter log to have had its first snapshot
LEVEL = Target("at most", 1.15, "ratio")


def measure(rig: Rig) -> Iterator[Row]:
    earlier, later = _megabytes_after(rig, 5), _megabytes_after(rig, 10)
    for process, size in later.items():
        yield Row(f"Memory after ten periods, {process}", "churn", size, "MB", ("after five", earlier[process]), LEVEL)


def _megabytes_after(rig: Rig, periods: int) -> dict[str, float]:
    days = periods * Settings().retention_days
    site, drain = rig.drained(generated.churning(rig.folder / f"churn-{periods}.csv", periods * EVENTS_A_PERIOD, days))
    journal = site.recs.store.redis.memory_usage(site.recs.store.keys.journal, samples=0) or 0
    return {"Redis": (drain.settled.redis_bytes - journal) / 1e6, "worker": drain.settled.worker_resident / 1e6}
