"""The two requests that read from a partition's leader. They raise aiokafka's errors."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest, OffsetResetStrategy

from stream_recs.ingest.kafka.patched import Client

MAX_WAIT_MS = 100  # a broker holds a fetch this long if none of its partitions has a new message
MAX_REPLY_BYTES = 8 << 20
REPLY_WITHIN = 30.0
CONSUMER, READ_UNCOMMITTED, READ_COMMITTED = -1, 0, 1

TopicPartition = tuple[str, int]


class FetchReply(NamedTuple):
    """One partition's part of the reply to a fetch."""

    error: int
    end: int  # the last stable offset: all before it is committed or aborted
    aborted: list[tuple[int, int]]  # the producer and the first offset of each aborted transaction
    data: bytes


async def fetch(
    client: Client, node: int, offsets: Mapping[TopicPartition, int], partition_bytes: int
) -> dict[TopicPartition, FetchReply]:
    """The first partition that has anything gets a whole record batch, however large."""
    topics = _by_topic({where: (offset, partition_bytes) for where, offset in offsets.items()})
    request = FetchRequest(MAX_WAIT_MS, 1, MAX_REPLY_BYTES, READ_COMMITTED, topics)
    reply = await client.ask(node, request, "fetch", REPLY_WITHIN)
    aborted_at = -2 if reply.API_VERSION >= 11 else -1  # version 11 puts the preferred replica after it
    return {
        (topic, number): FetchReply(error, end, more[aborted_at] or [], data or b"")
        for topic, partitions in reply.topics
        for number, error, _, end, *more, data in partitions
    }


async def offset_ranges(client: Client, node: int, wanted: Collection[TopicPartition]) -> dict[TopicPartition, range]:
    """The offsets that the broker has, for each partition that it reports without an error."""

    async def offsets(which: int) -> dict[TopicPartition, int]:
        request = OffsetRequest(CONSUMER, READ_UNCOMMITTED, _by_topic(dict.fromkeys(wanted, (which,))))
        return {
            (topic, number): offset
            for topic, partitions in (await client.ask(node, request)).topics
            for number, error, _, offset in partitions
            if not error
        }

    starts, ends = await offsets(OffsetResetStrategy.EARLIEST), await offsets(OffsetResetStrategy.LATEST)
    return {where: range(starts[where], ends[where]) for where in starts.keys() & ends.keys()}


def _by_topic(fields: Mapping[TopicPartition, tuple[int, ...]]) -> list[Any]:
    topics: dict[str, list[tuple[int, ...]]] = {}
    for (topic, number), values in fields.items():
        topics.setdefault(topic, []).append((number, *values))
    return list(topics.items())
