"""Reads a consumer's partitions from wherever Redis says they stand.

There is one way to recover, whether from a rebalance, a failed commit, a Redis that lost its last second or a topic
that was made again: notice that Redis or Kafka is not as expected, drop what was read, and seek.
"""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from stream_recs.agents.backlog import Fetch, Partition, take_fetch
from stream_recs.errors import Unavailable
from stream_recs.kafka.client import client_options, explained
from stream_recs.kafka.metadata import NO_ID
from stream_recs.kafka.topics import Topics, input_topics
from stream_recs.settings import Settings
from stream_recs.store import progress
from stream_recs.store.connection import Store

log = logging.getLogger(__name__)

IDLE_WAIT_MS = 200
MAX_WAITING = 300_000  # messages, over all partitions


def new_consumer(settings: Settings, **group: Any) -> Any:
    return AIOKafkaConsumer(
        **client_options(settings),
        **group,
        enable_auto_commit=False,
        auto_offset_reset="none",  # a gap is to be reported, not skipped
        isolation_level="read_committed",
        fetch_max_wait_ms=100,  # busy partitions wait this long behind a request for idle ones
        fetch_max_bytes=16 << 20,
        max_partition_fetch_bytes=512 << 10,
    )


class Feed:
    """Call it from the consumer's event loop, and finish with one fetch before asking for the next."""

    def __init__(self, consumer: Any, topics: Topics, store: Store) -> None:
        self._consumer, self._topics, self._store = consumer, topics, store
        self._partitions: dict[TopicPartition, Partition] = {}
        self._assignment: Any = None  # the one that the partitions were sought in
        self._ids: dict[str, str] = {}
        self._announced: dict[TopicPartition, int] = {}

    async def next(self, wait: bool = True) -> Fetch:
        """The next messages, or none after a short `wait`. May raise `Unavailable`, and can then be called again."""
        try:
            async with explained(self._store.settings):
                while (fetch := await self._read_on(wait)) is None:
                    await self._rewind()
                return fetch
        except BaseException:
            self._assignment = None
            raise

    async def announce(self) -> None:
        """Commit the stored offsets to Kafka too. Only lag monitors read them, so a failure does no harm."""
        with suppress(Unavailable, errors.KafkaError, TimeoutError):
            stored = await self._stored([partition.source for partition in self._partitions.values()])
            offsets = {tp: stored[part.source] for tp, part in self._partitions.items() if part.source in stored}
            if offsets and offsets != self._announced:
                await asyncio.wait_for(self._consumer.commit(offsets), 1)
                self._announced = offsets

    async def _read_on(self, wait: bool) -> Fetch | None:
        """None if what has been read does not follow on from what Redis holds."""
        partitions = self._partitions.values()
        expected = {partition.source: partition.expected for partition in partitions if partition.expected is not None}
        if not self._is_assigned() or await self._stored([partition.source for partition in partitions]) != expected:
            return None
        try:
            await self._read(wait and not any(partition.waiting for partition in partitions))
            while self._is_assigned() and any(partition.straggles for partition in partitions):
                await self._read(wait=True)
        except (errors.OffsetOutOfRangeError, errors.NoOffsetForPartitionError):
            return None
        # Fetches go by a topic's name, so only an id that is unchanged afterwards shows which topic was read.
        if not self._is_assigned() or await self._topic_ids() != self._ids:
            return None
        return take_fetch(partitions)

    async def _read(self, wait: bool) -> None:
        empty = {tp: partition for tp, partition in self._partitions.items() if not partition.waiting}
        if not empty:
            await asyncio.sleep(IDLE_WAIT_MS / 1000 * wait)
            return
        share = max(MAX_WAITING // len(self._partitions), 100)
        records = await self._consumer.getmany(*empty, timeout_ms=IDLE_WAIT_MS * wait, max_records=share)
        if self._is_assigned():
            for tp, partition in empty.items():
                state = self._assignment.state_value(tp)
                partition.add(records.get(tp, ()), state.position)
                partition.end = partition.end if state.lso is None else state.lso

    def _is_assigned(self) -> bool:
        return self._assignment is not None and bool(self._assignment.active)

    async def _rewind(self) -> None:
        self._partitions, self._assignment = {}, None
        assignment = self._consumer._subscription.subscription.assignment
        if assignment is None:
            raise Unavailable("the consumer group has given this worker no assignment")
        self._ids = ids = await self._topic_ids()
        for topic in sorted({*input_topics(self._store.settings)} - ids.keys()):
            log.error("topic %s does not exist; it will be read from its start once it does", topic)
        sources = {tp: f"kafka:{tp.topic}:{ids[tp.topic]}:{tp.partition}" for tp in assignment.tps if tp.topic in ids}
        starts, ends = await self._consumer.beginning_offsets([*sources]), await self._consumer.end_offsets([*sources])
        stored = await self._stored(None)
        if not assignment.active:
            return
        for tp, source in sorted(sources.items()):
            partition = Partition(tp.topic, tp.partition, source, stored.get(source), starts[tp], ends[tp])
            partition.read_to = _resume_at(partition, starts[tp], stored)
            self._consumer.seek(tp, partition.read_to)
            self._partitions[tp] = partition
        self._assignment = assignment
        lag = sum(partition.lag for partition in self._partitions.values())
        log.info("reading %d partitions from the offsets in Redis; %s messages wait", len(sources), f"{lag:,}")

    async def _topic_ids(self) -> dict[str, str]:
        return await self._topics.ids(input_topics(self._store.settings))

    async def _stored(self, sources: list[str] | None) -> dict[str, int]:
        return await asyncio.to_thread(progress.offsets, self._store, sources)


def _resume_at(partition: Partition, start: int, stored: dict[str, int]) -> int:
    """Where to read on from, given the offsets that Kafka still has. Whatever is lost is reported."""
    offset = partition.expected
    if offset is None:
        name, number = f"kafka:{partition.topic}:", f":{partition.number}"
        if any(source.startswith(name) and source.endswith(number) for source in stored):
            log.warning("%s was deleted and made again: reading the new one from its start", partition)
        if start:
            log.warning("the start of %s is gone: its first %d offsets can no longer be read", partition, start)
        return start
    if offset < start:
        log.error(
            "EVENTS LOST: Kafka deleted offsets %d to %d of %s before they were learned", offset, start - 1, partition
        )
        return start
    if offset > partition.end:
        # Without an id to say otherwise, a topic that has shrunk is a new one.
        resume = start if NO_ID in partition.source else partition.end
        log.error(
            "%s ends at %d, before the stored offset %d: reading on from %d", partition, partition.end, offset, resume
        )
        return resume
    return offset
