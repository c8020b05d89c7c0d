"""Sends live events, and times how long each of some takes to show in Redis."""

import asyncio
import json
import random
import time
import uuid
from itertools import compress, cycle, islice

from confluent_kafka import Producer

from bench.processes import PATIENCE, Process
from bench.rig import Site
from stream_recs.ingest.kafka.topics import Topics
from stream_recs.settings import Settings
from stream_recs.store.connection import Store

PROBES_A_SECOND = 100  # at most
POLL = 0.003


class Traffic:
    """The site's latest events over again. Probes among them come from new users, whose arrival in Redis is plain."""

    def __init__(self, site: Site) -> None:
        asyncio.run(_create_topics(site))
        self._store, self._topic = site.recs.store, f"{site.topics}.clicks"
        self._producer = Producer({"bootstrap.servers": site.kafka, "linger.ms": 0})
        self._events = site.log.latest()
        self._messages = cycle([(json.dumps(event), event["user"]) for event in self._events])
        self._random = random.Random(0)

    def send_one(self) -> None:
        """Return once Kafka has it."""
        self._probe()
        self._producer.flush()

    def _probe(self) -> str:
        user = f"probe-{uuid.uuid4().hex}"
        self._producer.produce(self._topic, json.dumps(self._random.choice(self._events) | {"user": user}), user)
        return user

    def delays(self, reader: Process, rate: int, seconds: float, lists: str, *marks: str) -> dict[str, list[float]]:
        """Send `rate` events a second. Gives each probe's delay until it is in the hash `lists`, and for each of
        `marks`, until that field of the namespace's head has reached the commit that counted the probe.
        """
        probes = min(rate, PROBES_A_SECOND)
        began = time.perf_counter()
        # At random within each interval, so as not to fall in step with the reader's own timers.
        due = sorted((began + (k + self._random.random()) / probes for k in range(int(seconds * probes))), reverse=True)
        watch = Watch(self._store, lists, marks)
        while due or watch.waiting:
            while due and due[-1] <= time.perf_counter():
                due.pop()
                for value, key in islice(self._messages, rate // probes - 1):
                    self._producer.produce(self._topic, value, key)
                watch.add(self._probe())
            self._producer.poll(0)
            watch.look()
            reader.check()
            if time.perf_counter() > began + seconds + PATIENCE:
                raise reader.failure("left events unseen")
            time.sleep(POLL)
        self._producer.flush()
        return watch.delays


class Watch:
    def __init__(self, store: Store, lists: str, marks: tuple[str, ...]) -> None:
        self._store, self._lists = store, lists
        self._unlisted: dict[str, float] = {}  # when each probe was sent
        self._uncounted: dict[str, float] = {}
        self._behind: dict[str, list[tuple[int, float]]] = {mark: [] for mark in marks}  # commits, and times sent
        self.delays: dict[str, list[float]] = {name: [] for name in ("list", *marks)}

    @property
    def waiting(self) -> bool:
        return bool(self._unlisted or self._uncounted or any(self._behind.values()))

    def add(self, user: str) -> None:
        self._unlisted[user] = time.perf_counter()
        if self._behind:
            self._uncounted[user] = self._unlisted[user]

    def look(self) -> None:
        if not self.waiting:
            return
        keys, unlisted, uncounted = self._store.keys, list(self._unlisted), list(self._uncounted)
        reads = self._store.redis.pipeline().hmget(keys.head, "commit", *self._behind)
        # HMGET needs a field, and no user has an empty name.
        reads.hmget(self._lists, *unlisted, "").hmget(keys.profiles, *uncounted, "")
        (commit, *reached), lists, profiles = reads.execute()
        now = time.perf_counter()
        self.delays["list"] += [now - self._unlisted.pop(user) for user in compress(unlisted, lists)]
        counted = [(int(commit), self._uncounted.pop(user)) for user in compress(uncounted, profiles)]
        for (mark, behind), at in zip(self._behind.items(), reached, strict=True):
            behind += counted
            while behind and behind[0][0] <= int(at):
                self.delays[mark].append(now - behind.pop(0)[1])


async def _create_topics(site: Site) -> None:
    async with Topics(Settings(kafka=site.kafka, namespace=site.topics)) as topics:
        await topics.create_missing()
