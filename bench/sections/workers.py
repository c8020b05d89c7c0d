"""Two workers share the partitions, then the log is published. About half is taken to mean at most 0.6."""

from collections.abc import Iterator
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from bench.drain import Finish
from bench.processes import cpu_seconds
from bench.report import Row, Target
from bench.rig import Rig
from stream_recs.ingest.kafka.topics import input_topics
from stream_recs.store.server import free_port

HALF = Target("at most", 0.6, "ratio")


def measure(rig: Rig) -> Iterator[Row]:
    log = sorted(rig.logs, key=lambda log: log.events)[len(rig.logs) // 2]
    alone, ports = rig.drained(log)[1].cpu_seconds["worker"], (free_port(), free_port())
    with rig.site(log) as empty:
        site, settings = rig.with_new_topics(empty), empty.recs.settings
        with (
            site.start("worker", metrics_port=ports[0]) as first,
            site.start("worker", metrics_port=ports[1]) as second,
        ):
            for worker in (first, second):
                worker.wait_for(f"reading {len(input_topics(settings)) * settings.partitions // 2} partitions")
            before = [cpu_seconds(worker.usage) for worker in (first, second)]
            site.run("publish", log.path)
            Finish(site.recs.store, log.events, first, second).wait()
            spent = [cpu_seconds(worker.usage) - was for worker, was in zip((first, second), before, strict=True)]
            accepted = list(map(_accepted, ports))
    for number, (events, seconds) in enumerate(zip(accepted, spent, strict=True), 1):
        yield Row(f"Worker {number} of 2, share", log.name, events, "events", ("one alone", log.events), HALF)
        yield Row(f"Worker {number} of 2, CPU", log.name, seconds, "s", ("one alone", alone), HALF)


def _accepted(port: int) -> float:
    with urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        samples = [
            sample for family in text_string_to_metric_families(reply.read().decode()) for sample in family.samples
        ]
    return next(s.value for s in samples if (s.name, s.labels) == ("stream_recs_events_total", {"outcome": "accepted"}))
