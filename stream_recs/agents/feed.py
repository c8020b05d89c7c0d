"""Reads partitions from wherever Redis says they stand.

There is one way to recover, whether from a rebalance, a failed commit, a Redis that lost its last second or a topic
that was made again: notice that Redis or Kafka is not as expected, drop what was read, and start again from Redis.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

from stream_recs.agents.backlog import Fetch, Partition, decode, take_fetch
from stream_recs.agents.fetcher import Fetcher
from stream_recs.agents.outages import Outages, in_words
from stream_recs.agents.watchdog import WaitingForRedis
from stream_recs.errors import Unavailable
from stream_recs.ingest.kafka.fetching import TopicPartition
from stream_recs.store import offsets
from stream_recs.store.connection import Store

log = logging.getLogger(__name__)

IDLE_WAIT = 0.2
FIRST_ANSWERS_WITHIN = 2.0  # seconds for which a rewind waits to hear where the partitions end


class Assignment(NamedTuple):
    partitions: frozenset[TopicPartition]
    generation: int = 0  # after a rebalance, even the same partitions are a new assignment


class Feed:
    """Finish with one fetch before asking for the next."""

    def __init__(self, fetcher: Fetcher, store: Store, waiting_for_redis: WaitingForRedis = nullcontext) -> None:
        self._fetcher, self._cluster, self._store = fetcher, fetcher.cluster, store
        self._waiting_for_redis = waiting_for_redis
        self._assignment: Assignment | None = None  # with the topics' ids, what the partitions were made from
        self._ids: dict[str, str | None] = {}
        self._outages = Outages()

    async def next(self, assignment: Assignment, wait: bool = True) -> Fetch:
        """The next messages, or none after a short `wait`. May raise `Unavailable`, and can then be called again."""
        # Only once, since the assignment may be out of date by the time a rewind ends. A commit checks its offsets.
        if not await self._follows_on(assignment):
            await self._rewind(assignment)
        partitions = self._fetcher.partitions
        await self._read_until(lambda: any(partition.waiting for partition in partitions), IDLE_WAIT if wait else 0)
        await self._read_until(lambda: not any(partition.straggles for partition in partitions), float("inf"))
        fetch = take_fetch(partitions)
        if self._cluster.ids != self._ids:  # a topic has appeared meanwhile, and may hold messages
            fetch.lag += 1
        self._note_outages(fetch)
        return fetch

    async def stored_offsets(self) -> dict[TopicPartition, int]:
        """How far Redis says that the partitions have been learned."""
        keys = {partition.source: partition.key for partition in self._fetcher.partitions}
        return {keys[source]: offset for source, offset in (await self._stored(list(keys))).items()}

    async def _follows_on(self, assignment: Assignment) -> bool:
        if assignment != self._assignment or self._cluster.ids != self._ids:
            return False
        expected = {each.key: each.expected for each in self._fetcher.partitions if each.expected is not None}
        return await self.stored_offsets() == expected

    async def _read_until(self, is_enough: Callable[[], bool], seconds: float) -> None:
        """Or until no more can be held."""
        deadline = time.monotonic() + seconds
        await self._fetcher.wait(0)
        while True:
            has_room = decode(self._fetcher.partitions)
            self._fetcher.request()
            left = deadline - time.monotonic()
            if is_enough() or left <= 0 or not (has_room and self._fetcher.has_room):
                return
            has_more = any(partition.fetched and not partition.waiting for partition in self._fetcher.partitions)
            await self._fetcher.wait(0 if has_more else min(left, IDLE_WAIT))

    async def _rewind(self, assignment: Assignment) -> None:
        for partition in self._fetcher.partitions:
            partition.waiting.clear()  # they refer to it, and the garbage collector does not track messages
        self._fetcher.partitions, self._assignment = [], None
        await self._read_until(lambda: self._cluster.is_known, FIRST_ANSWERS_WITHIN)
        self._ids = ids = self._cluster.ids
        for topic in sorted(topic for topic, id in ids.items() if id is None):
            log.error("topic %s does not exist; it will be read from its start once it does", topic)
        stored = await self._stored(None)
        partitions = [Partition(topic, id, number) for topic, number in assignment.partitions if (id := ids.get(topic))]
        for partition in partitions:
            partition.expected, partition.read_to = stored.get(partition.source), stored.get(partition.source, 0)
            if partition.expected is None and any(map(partition.is_namesake, stored)):
                log.warning("%s was deleted and made again: reading the new one from its start", partition)
        self._fetcher.partitions, self._assignment = sorted(partitions, key=lambda each: each.key), assignment

        self._outages.keep_only({*self._cluster.names, *map(str, partitions)})
        awaited = [partition for partition in partitions if str(partition) not in self._outages]
        await self._read_until(lambda: all(partition.is_answered for partition in awaited), FIRST_ANSWERS_WITHIN)
        lag = sum(partition.lag for partition in partitions if partition.is_answered)
        log.info("reading %d partitions from the offsets in Redis; %s messages wait", len(partitions), f"{lag:,}")

    def _note_outages(self, fetch: Fetch) -> None:
        partitions, cluster, topics_away = self._fetcher.partitions, self._cluster, self._cluster.unreadable
        away = {str(partition): partition.outage for partition in partitions if partition.outage} | topics_away
        answered = {*cluster.ids, *(str(partition) for partition in partitions if partition.is_answered)}
        self._outages.report(away, readable=answered - away.keys())

        fetch.out_of_reach += len(topics_away)
        if partitions:
            fetch.is_stalled = all(partition.outage for partition in partitions)
        else:
            fetch.is_stalled = bool(cluster.failure) or len(topics_away) == len(cluster.names)
        if fetch.is_stalled and cluster.failure:
            fetch.outage = cluster.failure
        elif away:
            fetch.outage = Unavailable(f"Kafka at {self._store.settings.kafka}: {'; '.join(in_words(away))}")

    async def _stored(self, sources: list[str] | None) -> dict[str, int]:
        with self._waiting_for_redis("read the offsets"):
            return await asyncio.to_thread(offsets.stored_offsets, self._store, sources)
