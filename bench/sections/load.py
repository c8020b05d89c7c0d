"""Whole processes, from the file to the end of fitting. `load` also writes every list to Redis; rtrec makes none."""

from collections.abc import Iterator

from bench import peers
from bench.drain import Finish
from bench.report import Row, Target
from bench.rig import Rig
from stream_recs.errors import Unavailable


def measure(rig: Rig) -> Iterator[Row]:
    for log in rig.logs:
        with rig.site(log) as site:
            seconds = site.run("load", log.path)
            if not Finish(site.recs.store, log.events).reached():
                raise Unavailable(f"`load` ended before all of {log.name} was in the lists")
        rtrec = "rtrec bulk_fit", log.events / peers.bulk_fit_seconds(log)
        yield Row(
            "`stream-recs load`", log.name, log.events / seconds, "events/s", rtrec, Target("at least", 2, "ratio")
        )
