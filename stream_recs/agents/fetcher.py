"""Fetches from each leader on its own, so that a broker or a partition that fails holds up no other.

That guarantee is why aiokafka's consumer does not do the fetching: one silent broker stalls all of its partitions.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Self

from aiokafka import errors

from stream_recs.agents.cluster import ClusterView
from stream_recs.agents.partition import Partition
from stream_recs.ingest.kafka.failures import describe_code, describe_error
from stream_recs.ingest.kafka.fetching import FetchReply, fetch, offset_ranges
from stream_recs.ingest.kafka.metadata import NO_ID, TopicState
from stream_recs.ingest.kafka.records import RecordBatches, has_whole_batch
from stream_recs.ingest.kafka.topics import Topics

log = logging.getLogger(__name__)

MAX_UNDECODED_BYTES = 32 << 20  # as the brokers sent them, over all partitions
MAX_PARTITION_BYTES = 1 << 20

# In seconds
TICK = 0.25  # between two tries of a partition whose fetch failed
UPDATE_CLUSTER_EVERY = 1.0
CHECK_LEADER_AFTER = 1.0  # of no reply, even if no poll is waiting for one


class Fetcher:
    """Use it in an `async with`. It fetches for each of `partitions` that has nothing left to decode."""

    def __init__(self, topics: Topics) -> None:
        self._topics, self.cluster = topics, ClusterView(topics)
        self.partitions: list[Partition] = []
        self.prefetches = False  # whether it goes on fetching between calls of `request`
        self._busy: set[int] = set()  # the brokers that have a request
        self._metadata_at: dict[int, dict[str, TopicState]] = {}  # what each broker last said of the topics
        self._answered = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._crash: BaseException | None = None

    async def __aenter__(self) -> Self:
        self._spawn(self._follow_cluster())
        self._spawn(self._tick())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.partitions = []
        for task in self._tasks:
            task.cancel()

    @property
    def has_room(self) -> bool:
        return sum(each.undecoded.size for each in self.partitions if each.undecoded) < MAX_UNDECODED_BYTES

    async def wait(self, seconds: float) -> None:
        """Until a broker has answered, at the longest for `seconds`."""
        self._answered.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._answered.wait()
        if self._crash:
            raise self._crash

    def request(self) -> None:
        """Send a request to each leader that has none, and has partitions that need one."""
        if not self.has_room:
            return
        by_leader, now = defaultdict(list), time.monotonic()
        for partition in self.partitions:
            if partition.undecoded or now < partition.retry_at:
                continue
            if (node := self.cluster.leader_of(partition)) is not None:
                by_leader[node].append(partition)
            else:
                partition.error = self.cluster.unreadable.get(partition.topic, "there is no leader")
        for node in by_leader.keys() - self._busy:
            self._busy.add(node)
            self._spawn(self._fetch_from(node, by_leader[node]))

    async def _follow_cluster(self) -> None:
        while True:
            await self.cluster.update()
            self._answered.set()
            is_well = self.cluster.is_known and not any(partition.error for partition in self.partitions)
            await asyncio.sleep(UPDATE_CLUSTER_EVERY if is_well else TICK)

    async def _tick(self) -> None:
        """Silence is counted in ticks, so that time in which this process did not run is not held against a broker."""
        while True:
            await asyncio.sleep(TICK)
            if self.has_room:
                for partition in self.partitions:
                    partition.silent_for += 0 if partition.undecoded else TICK
                if self.prefetches or any(each.silent_for >= CHECK_LEADER_AFTER for each in self.partitions):
                    self.request()

    async def _fetch_from(self, node: int, partitions: list[Partition]) -> None:
        # Only a fetch's first partition is sure to get a record batch, so put first the one that has waited longest.
        partitions.sort(key=lambda partition: (partition.read_to >= partition.end, partition.served_at))
        offsets = {partition.key: partition.read_to for partition in partitions}
        share = min(MAX_UNDECODED_BYTES // 2 // (len(self.partitions) or 1), MAX_PARTITION_BYTES)
        try:
            # A fetch goes by a topic's name. The broker's id for it, before and after, shows which topic was read.
            before = after = self._metadata_at.get(node) or await self._describe_at(node)
            replies = await fetch(self._topics.client, node, offsets, share)
            if any(reply.error or reply.data for reply in replies.values()):
                after = await self._describe_at(node)
        except errors.KafkaError as error:
            for partition in partitions:
                if self.cluster.leader_of(partition) == node:
                    partition.fail(describe_error(error), TICK)
            await asyncio.sleep(TICK)
        else:
            out_of_range = []
            for partition in partitions:
                reply = replies.get(partition.key)
                if not reply or partition.undecoded or partition.read_to != offsets[partition.key]:
                    continue  # a new leader has answered meanwhile
                if reply.error == errors.OffsetOutOfRangeError.errno:
                    partition.fail(f"its leader has no offset {partition.read_to}, and may be out of date", TICK)
                    out_of_range.append(partition)
                elif reply.error:
                    partition.fail(describe_code(reply.error, "Read", partition.topic), TICK)
                elif reply.data and not before[partition.topic].id == after[partition.topic].id == partition.topic_id:
                    partition.fail("its leader has another topic of that name", TICK)
                else:
                    _accept(partition, reply, is_first=partition is partitions[0])
            if out_of_range:
                self._spawn(self._reposition(node, out_of_range, before))
        self._busy.discard(node)
        self._answered.set()
        if self.prefetches:
            self.request()

    async def _describe_at(self, node: int) -> dict[str, TopicState]:
        self._metadata_at[node] = await self._topics.describe_at(node, self.cluster.names)
        return self._metadata_at[node]

    async def _reposition(self, node: int, partitions: list[Partition], then: dict[str, TopicState]) -> None:
        """Move partitions into the range of offsets that `node` has, if the other brokers confirm that it leads."""
        offsets = {partition: partition.read_to for partition in partitions}
        with suppress(errors.KafkaError):
            ranges = await offset_ranges(self._topics.client, node, [partition.key for partition in partitions])
            for partition in await self.cluster.still_led(node, partitions, then):
                is_current = partition in self.partitions and partition.read_to == offsets[partition]
                if is_current and not partition.undecoded and partition.key in ranges:
                    partition.add((), _resume_at(partition, ranges[partition.key]))
                    partition.retry_at = 0
        self.request()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            self._crash = self._crash or (None if task.cancelled() else task.exception())

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(finished)


def _accept(partition: Partition, reply: FetchReply, is_first: bool) -> None:
    partition.answered(reply.end)
    if has_whole_batch(reply.data):
        partition.undecoded = RecordBatches(reply.data, reply.aborted, partition.read_to)
        partition.served_at = time.monotonic()
    elif reply.data and is_first:
        partition.found_corrupt(f"the batch at offset {partition.read_to} is corrupt (wrong length)")


def _resume_at(partition: Partition, offsets: range) -> int:
    """Where to read on from, given the offsets that Kafka still has. Whatever is lost is reported."""
    offset, start, end = partition.read_to, offsets.start, offsets.stop
    if offset < start and partition.expected is None and not offset:
        log.warning("the start of %s is gone: its first %d offsets can no longer be read", partition, start)
    elif offset < start:
        log.error(
            "EVENTS LOST: Kafka deleted offsets %d to %d of %s before they were learned", offset, start - 1, partition
        )
    elif offset > end:
        # Without an id to say otherwise, a topic that has shrunk is a new one.
        resume = start if partition.topic_id == NO_ID else end
        log.error("%s ends at %d, before the stored offset %d: reading on from %d", partition, end, offset, resume)
        return resume
    return max(offset, start)
