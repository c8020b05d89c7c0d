"""Reads partitions from the offsets that Redis holds for them.

There is one way to recover, whether from a rebalance, a failed commit, a Redis that lost its last second or a topic
that was made again: notice that Redis or Kafka is not as expected, drop what was read, and start again from Redis.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

from stream_recs.agents.backlog import Poll, decode, take_poll
from stream_recs.agents.fetcher import Fetcher
from stream_recs.agents.partition import Partition
from stream_recs.agents.unreadable import UnreadableLog, in_words
from stream_recs.agents.watchdog import WaitingFor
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
    """Finish with one poll before asking for the next."""

    def __init__(self, fetcher: Fetcher, store: Store, waiting_for: WaitingFor = nullcontext) -> None:
        self._fetcher, self._cluster, self._store = fetcher, fetcher.cluster, store
        self._waiting_for = waiting_for
        # The assignment and the topics' ids at the last rewind. A change in either calls for another.
        self._assignment: Assignment | None = None
        self._ids: dict[str, str | None] = {}
        self._further: dict[str, list[int]] = {}  # how far the shards that were ahead at the last rewind had got
        self._unreadable = UnreadableLog()

    async def poll(self, assignment: Assignment, wait: float = IDLE_WAIT) -> Poll:
        """The next messages, or none after `wait` seconds. May raise `Unavailable`, and can then be called again."""
        # Rewind at most once: the assignment may be out of date by then, and a commit checks its offsets anyway.
        if not await self._is_in_step(assignment):
            await self._rewind(assignment)
        partitions = self._fetcher.partitions
        await self._read_until(lambda: any(partition.waiting for partition in partitions), wait)
        await self._read_until(lambda: not any(partition.straggles for partition in partitions), float("inf"))
        poll = take_poll(partitions)
        poll.further = self._further
        if self._cluster.ids != self._ids:  # a topic has appeared meanwhile, and may hold messages
            poll.lag += 1
        self._note_unreadable(poll)

        # Fetching while this poll is learned pays only under a backlog. Otherwise the next poll would get just the
        # messages that came first. The rest would wait a poll longer, behind a fetch of the idle partitions that
        # the broker holds open.
        self._fetcher.prefetches = poll.lag > 0
        if self._fetcher.prefetches:
            self._fetcher.request()
        return poll

    async def stored_offsets(self) -> dict[TopicPartition, int]:
        """How far Redis says that the partitions have been learned."""
        keys = {partition.source: partition.key for partition in self._fetcher.partitions}
        return {
            keys[source]: offset for source, offset in (await self._read(offsets.stored_offsets, list(keys))).items()
        }

    async def _is_in_step(self, assignment: Assignment) -> bool:
        """Whether the assignment, the topics and the offsets in Redis are as the last poll left them."""
        if assignment != self._assignment or self._cluster.ids != self._ids:
            return False
        expected = {each.key: each.expected for each in self._fetcher.partitions if each.expected is not None}
        return await self.stored_offsets() == expected

    async def _read_until(self, is_enough: Callable[[], bool], seconds: float) -> None:
        """Fetch and decode until `is_enough()`, until `seconds` have passed, or until the memory bounds are reached."""
        deadline = time.monotonic() + seconds
        await self._fetcher.wait(0)
        while True:
            has_room = decode(self._fetcher.partitions)
            left = deadline - time.monotonic()
            if is_enough() or left <= 0 or not (has_room and self._fetcher.has_room):
                return
            self._fetcher.request()
            has_more = any(partition.undecoded and not partition.waiting for partition in self._fetcher.partitions)
            await self._fetcher.wait(0 if has_more else min(left, IDLE_WAIT))

    async def _rewind(self, assignment: Assignment) -> None:
        for partition in self._fetcher.partitions:
            partition.waiting.clear()  # break the cycle, which the garbage collector cannot see through a message
        self._fetcher.partitions, self._assignment = [], None
        await self._read_until(lambda: self._cluster.is_known, FIRST_ANSWERS_WITHIN)
        self._ids = ids = self._cluster.ids
        for topic in sorted(topic for topic, id in ids.items() if id is None):
            log.error("topic %s does not exist; it will be read from its start once it does", topic)
        stored, self._further = await self._read(offsets.stored_offsets), await self._read(offsets.further_offsets)
        partitions = [Partition(topic, id, number) for topic, number in assignment.partitions if (id := ids.get(topic))]
        for partition in partitions:
            partition.expected, partition.read_to = stored.get(partition.source), stored.get(partition.source, 0)
            if partition.expected is None and any(map(partition.has_same_name, stored)):
                log.warning("%s was deleted and made again: reading the new one from its start", partition)
        self._fetcher.partitions, self._assignment = sorted(partitions, key=lambda each: each.key), assignment

        self._unreadable.keep_only({*self._cluster.names, *map(str, partitions)})
        unreadable = self._unreadable.names
        awaited = [partition for partition in partitions if str(partition) not in unreadable]
        await self._read_until(lambda: all(partition.is_answered for partition in awaited), FIRST_ANSWERS_WITHIN)
        lag = sum(partition.lag for partition in partitions if partition.is_answered)
        log.info("reading %d partitions from the offsets in Redis; %s messages wait", len(partitions), f"{lag:,}")

    def _note_unreadable(self, poll: Poll) -> None:
        """Log the topics and partitions that cannot be read, and record them in the poll."""
        partitions, cluster, topics = self._fetcher.partitions, self._cluster, self._cluster.unreadable
        unreadable = {str(each): each.why_unreadable for each in partitions if each.why_unreadable} | topics
        answered = {*cluster.ids, *(str(partition) for partition in partitions if partition.is_answered)}
        self._unreadable.report(unreadable, readable=answered - unreadable.keys())

        poll.unreadable_lag += len(topics)
        if partitions:
            poll.is_stalled = all(partition.why_unreadable for partition in partitions)
        else:
            poll.is_stalled = bool(cluster.error) or len(topics) == len(cluster.names)
        if poll.is_stalled and cluster.error:
            poll.error = cluster.error
        elif unreadable:
            poll.error = Unavailable(f"Kafka at {self._store.settings.kafka}: {'; '.join(in_words(unreadable))}")

    async def _read[Offsets](self, read: Callable[..., Offsets], *arguments: object) -> Offsets:
        with self._waiting_for(f"Redis at {self._store.address} to read the offsets"):
            return await asyncio.to_thread(read, self._store, *arguments)
