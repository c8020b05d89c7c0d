"""Follows a worker through a backlog, from when it starts to consume until Redis shows that every list is readable."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from bench.processes import PATIENCE, Process, cpu_seconds
from stream_recs.store.connection import Store
from stream_recs.store.head import current_head

CONSUMING = r"reading \d+ partitions"
POLL = 0.025
QUIET = 1.0  # seconds without a write after which maintenance is taken to be over


class Finish:
    """Tells when a number of events have been counted, and users' lists, neighbours and trending all reflect them."""

    def __init__(self, store: Store, events: int, *writers: Process) -> None:
        self._store, self._events, self._writers = store, events, writers
        self._last_commit: int | None = None  # maintenance makes more commits after it, which no list need wait for
        self._deadline = time.monotonic() + PATIENCE
        self.counted = 0

    def reached(self) -> bool:
        counted = stale = 0
        for shard in self._store.shards:
            reads = shard.redis.pipeline().hget(shard.keys.head, "events").hlen(shard.keys.stale_lists)
            events, notes = reads.execute()
            counted, stale = counted + int(events or 0), stale + notes
        head = current_head(self._store)
        if counted > self.counted:
            self.counted, self._deadline = counted, time.monotonic() + PATIENCE
        for writer in self._writers:
            writer.check()
            if head.rejected or time.monotonic() > self._deadline:
                raise writer.failure(f"counted {counted:,} of {self._events:,} events and rejected {head.rejected:,}")
        if counted < self._events:
            return False
        self._last_commit = self._last_commit or head.commit
        return not stale and min(head.trending, head.similar) >= self._last_commit

    def wait(self) -> None:
        while not self.reached():
            time.sleep(POLL)


class Sample(NamedTuple):
    seconds: float
    events: int
    redis_bytes: int  # allocated
    redis_resident: int
    worker_resident: int


@dataclass(frozen=True)
class Drain:
    samples: list[Sample]  # the first as consumption starts, the last as the lists are readable
    settled: Sample  # once the worker has nothing left to do
    cpu_seconds: dict[str, float]

    @property
    def rate(self) -> float:
        return self.samples[-1].events / self.samples[-1].seconds


def wait_for_maintenance(store: Store) -> None:
    heads = None
    while heads != (heads := list(map(current_head, store.parts))):
        time.sleep(QUIET)


def redis_cpu_seconds(store: Store) -> float:
    used = store.redis.info("cpu")  # its children rewrite the append-only file
    return float(sum(used[f"used_cpu_{mode}{whose}"] for mode in ("user", "sys") for whose in ("", "_children")))


def drain(worker: Process, store: Store, broker: psutil.Process, events: int) -> Drain:
    def sample(counted: int) -> Sample:
        memory, resident = store.redis.info("memory"), worker.usage.memory_info().rss
        return Sample(time.perf_counter() - began, counted, memory["used_memory"], memory["used_memory_rss"], resident)

    def cpu() -> dict[str, float]:
        return {"worker": cpu_seconds(worker.usage), "Redis": redis_cpu_seconds(store), "broker": cpu_seconds(broker)}

    worker.wait_for(CONSUMING)
    began, before, finish = time.perf_counter(), cpu(), Finish(store, events, worker)
    samples = [sample(0)]
    while not finish.reached():
        samples.append(sample(finish.counted))
        time.sleep(POLL)
    samples.append(sample(events))
    spent = {name: seconds - before[name] for name, seconds in cpu().items()}
    wait_for_maintenance(store)
    return Drain(samples, sample(events), spent)
