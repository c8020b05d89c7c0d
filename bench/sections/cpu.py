"""User and system time while one worker drains the log. Redis runs commands on one core, so the rate at which it
saturates is extrapolated as one over its time for an event.
"""

from collections.abc import Iterator

from bench.report import Row
from bench.rig import Rig


def measure(rig: Rig) -> Iterator[Row]:
    for log in rig.logs:
        spent = rig.drained(log)[1].cpu_seconds
        for process, seconds in spent.items():
            yield Row(f"CPU for an event, {process}", log.name, 1e6 * seconds / log.events, "µs")
        yield Row("Redis saturates at (extrapolated)", log.name, log.events / spent["Redis"], "events/s")
