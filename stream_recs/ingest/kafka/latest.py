"""Reads a topic's latest messages. It joins no group, stores no offset and creates no topic."""

import heapq
from collections.abc import AsyncIterator
from itertools import accumulate
from typing import NamedTuple

from stream_recs.errors import BadInput, Unavailable
from stream_recs.ingest.kafka.failures import describe_code, explained
from stream_recs.ingest.kafka.fetching import fetch, offset_ranges
from stream_recs.ingest.kafka.metadata import NO_LEADER
from stream_recs.ingest.kafka.records import PIECE_BYTES, RecordBatches, has_whole_batch
from stream_recs.ingest.kafka.topics import Topics

MAX_STEP = 100_000  # offsets, in a search backwards


class Message(NamedTuple):
    value: bytes
    origin: str
    sent: float | None


async def latest_messages(topics: Topics, topic: str, count: int) -> AsyncIterator[Message]:
    """The latest `count` of all its partitions together. They are found first and then read, so none has to be held."""
    state = (await topics.describe([topic]))[topic]
    if state.error:
        raise BadInput(f"topic {topic}: {describe_code(state.error, 'Read', topic)}")
    partitions = {number: _Partition(topics, topic, number, leader.node) for number, leader in state.leaders.items()}
    latest: list[tuple[int, int, int]] = []
    for partition in partitions.values():
        latest = heapq.nlargest(count, latest + await partition.last(count))
    for number, partition in sorted(partitions.items()):
        if offsets := [offset for _, offset, where in latest if where == number]:
            async for offset, time, value in partition.records(min(offsets), max(offsets) + 1):
                yield Message(value, f"{partition}@{offset}", time / 1000 if time > 0 else None)


class _Partition:
    def __init__(self, topics: Topics, topic: str, number: int, leader: int) -> None:
        self._client, self._settings, self._leader = topics.client, topics.settings, leader
        self._key = self._topic, self._number = topic, number

    def __str__(self) -> str:
        return f"{self._topic}/{self._number}"

    async def last(self, count: int) -> list[tuple[int, int, int]]:
        """The time, offset and partition of each. The times never go back, so sorting keeps the partition's order."""
        offsets, found, step = await self._offsets(), list[tuple[int, int]](), count
        while offsets and len(found) < count:  # transactions and compaction leave offsets with no message
            offsets, part, step = offsets[:-step], offsets[-step:], min(2 * step, max(count, MAX_STEP))
            found[:0] = [(time, offset) async for offset, time, _ in self.records(part.start, part.stop)]
        found = found[-count:]
        times = accumulate((time for time, _ in found), max)
        return [(time, offset, self._number) for time, (_, offset) in zip(times, found, strict=True)]

    async def records(self, position: int, stop: int) -> AsyncIterator[tuple[int, int, bytes]]:
        """The committed ones that have a value, which are those that a worker learns."""
        while position < stop:
            async with explained(self._settings):
                reply = (await fetch(self._client, self._leader, {self._key: position}, PIECE_BYTES))[self._key]
            if reply.error:
                raise self._unreadable(describe_code(reply.error, "Read", self._topic))
            if not has_whole_batch(reply.data):  # the rest is in a transaction that is still open
                return
            batches = RecordBatches(reply.data, reply.aborted, position)
            while not batches.is_done and batches.position < stop:
                for offset, time, value in batches.read(PIECE_BYTES):
                    if value is not None and offset < stop:
                        yield offset, time, value
            if batches.corruption and batches.position < stop:
                raise self._unreadable(batches.corruption)
            position = max(batches.position, position + 1)

    async def _offsets(self) -> range:
        if self._leader == NO_LEADER:
            raise self._unreadable("it has no leader")
        async with explained(self._settings):
            ranges = await offset_ranges(self._client, self._leader, [self._key])
        if self._key not in ranges:
            raise self._unreadable("its leader does not give its offsets")
        return ranges[self._key]

    def _unreadable(self, cause: str) -> Unavailable:
        return Unavailable(f"cannot read {self}: {cause}")
