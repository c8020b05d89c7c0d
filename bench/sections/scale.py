"""One worker drains a generated, skewed log with 5 events a user and 50 an item. Its rate over the last tenth, until
the lists are readable, is set against that over the first tenth.
"""

from collections.abc import Iterator

from bench import generated
from bench.report import Row, Target
from bench.rig import Rig
from bench.sections import memory


def measure(rig: Rig) -> Iterator[Row]:
    events = rig.scale_events
    log = generated.skewed(rig.folder / f"skewed-{events}.csv", events, events // 5, events // 50)
    drain = rig.drained(log)[1]
    early = next(sample for sample in drain.samples if sample.events >= 0.1 * events)
    late = next(sample for sample in reversed(drain.samples) if sample.events <= 0.9 * events)
    at_start = "first tenth", early.events / early.seconds
    at_end = (events - late.events) / (drain.samples[-1].seconds - late.seconds)
    yield Row("Rate over the last tenth", log.name, at_end, "events/s", at_start, Target("at least", 0.7, "ratio"))
    yield Row("Kafka to refreshed lists", log.name, drain.rate, "events/s")
    yield from memory.rows(log, drain)
