"""The servers that a run shares. Each starts when it is first needed, and all stop at the end."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import psutil

from bench import generated
from bench.drain import Drain, drain
from bench.logs import Log
from bench.processes import Process
from scripts import kafka
from stream_recs import Recommender
from stream_recs.store.server import throwaway_server


@dataclass(frozen=True)
class Site:
    """A Redis for one log, and the topics that feed it."""

    log: Log
    recs: Recommender
    kafka: str = ""  # the broker's address
    topics: str = ""  # the start of their names

    def start(self, *arguments: object, **settings: object) -> Process:
        """Run a `stream-recs` command."""
        return Process([sys.executable, "-m", "stream_recs", *arguments], self.environment(**settings))

    def environment(self, **settings: object) -> dict[str, str]:
        settings |= {"redis_url": self.recs.settings.redis_url, "namespace": self.recs.settings.namespace}
        settings |= {"kafka": self.kafka, "rating_min": self.log.scale[0], "rating_max": self.log.scale[1]}
        if self.topics:
            settings |= {f"{role}_topic": f"{self.topics}.{role}" for role in ("ratings", "clicks", "items")}
        return {f"STREAM_RECS_{name.upper()}": str(value) for name, value in settings.items()}

    def run(self, *arguments: object, **settings: object) -> float:
        """The seconds that a command takes, as a whole process."""
        with self.start(*arguments, **settings) as process:
            return process.finish()


class Rig(ExitStack):
    def __init__(self, logs: list[Log], scale_events: int) -> None:
        super().__init__()
        self.logs, self.scale_events = logs, scale_events
        self.largest = max(logs, key=lambda log: log.events)
        self._numbers = count()
        self._topics: dict[Log, str] = {}
        self._drained: dict[Log, tuple[Site, Drain]] = {}

    def __enter__(self) -> Self:
        self.folder = Path(self.enter_context(TemporaryDirectory(prefix="stream-recs-bench-")))
        return self

    def compile(self) -> None:
        """Fill numba's cache, as the first run after an installation does."""
        with self.site(generated.skewed(self.folder / "warm-up.csv", 500, 50, 50)) as site:
            site.run("load", site.log.path)
            site.recs.engine.start()

    @cached_property
    def broker(self) -> kafka.Broker:
        kafka.install()
        return self.enter_context(kafka.Broker())

    @contextmanager
    def site(self, log: Log, namespace: str = "recs") -> Iterator[Site]:
        """An empty Redis with no topics."""
        with (
            throwaway_server("--appendonly", "yes", "--appendfsync", "everysec") as url,
            Recommender(url, namespace=namespace) as recs,
        ):
            yield Site(log, recs)

    def with_new_topics(self, site: Site) -> Site:
        return replace(site, kafka=self.broker.address, topics=f"bench{next(self._numbers)}")

    def with_backlog(self, site: Site) -> Site:
        """The site on topics that hold all of its log, one event a message."""
        site = self.with_new_topics(site)
        if site.log not in self._topics:
            site.run("publish", site.log.path)
            self._topics[site.log] = site.topics
        return replace(site, topics=self._topics[site.log])

    def drained(self, log: Log) -> tuple[Site, Drain]:
        """A Redis into which one worker has learned the log, and how that went. It is done once for each log."""
        if log not in self._drained:
            site = self.enter_context(self.site(log))
            with self.with_backlog(site).start("worker") as worker:
                broker = psutil.Process(self.broker.process.pid)
                self._drained[log] = site, drain(worker, site.recs.store, broker, log.events)
        return self._drained[log]
