"""Two workers drain a log at the same time, each into its own Redis, so that the host's noise falls on both alike. One
has today's code, and the other that of the last commit before shards. The CPU time is a worker's and its Redis's.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from bench.drain import CONSUMING, POLL, Finish, redis_cpu_seconds
from bench.logs import Log
from bench.processes import ROOT, Process, cpu_seconds
from bench.report import Row, Target
from bench.rig import Rig, Site
from scripts import release
from stream_recs.errors import Unavailable

BEFORE_SHARDS = "b36b535"


def measure(rig: Rig) -> Iterator[Row]:
    if not (folder := release.unpacked(BEFORE_SHARDS)):
        raise Unavailable(f"this checkout's history lacks commit {BEFORE_SHARDS}")
    for log in rig.logs:
        now, before = (1e6 * seconds / log.events for seconds in _side_by_side(rig, log, [str(ROOT), str(folder)]))
        target = Target("at most", 1, "ratio")
        yield Row("CPU for an event, one shard", log.name, now, "µs", ("before shards", before), target)


def _side_by_side(rig: Rig, log: Log, folders: list[str]) -> list[float]:
    def cpu(site: Site, worker: Process) -> float:
        return cpu_seconds(worker.usage) + redis_cpu_seconds(site.recs.store)

    with ExitStack() as stack:
        sites = [stack.enter_context(rig.site(log, f"group{k}")) for k in range(len(folders))]
        topics, pairs = rig.with_new_topics(sites[0]), []
        for site, folder in zip(sites, folders, strict=True):
            code = f"import sys; sys.path.insert(0, {folder!r}); from stream_recs.cli import main; main(['worker'])"
            environment = replace(topics, recs=site.recs).environment()
            pairs.append((site, worker := stack.enter_context(Process([sys.executable, "-c", code], environment))))
            worker.wait_for(CONSUMING)
        before = [cpu(*pair) for pair in pairs]
        topics.run("publish", log.path)
        finishes, spent = [Finish(site.recs.store, log.events, worker) for site, worker in pairs], dict[int, float]()
        while len(spent) < len(pairs):
            for k, pair in enumerate(pairs):
                if k not in spent and finishes[k].reached():
                    spent[k] = cpu(*pair) - before[k]
            time.sleep(POLL)
    return [spent[k] for k in range(len(pairs))]
