"""Sends events and dead letters to the topics."""

import asyncio
import json
import zlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self, get_args

from aiokafka import TopicPartition
from pydantic_core import to_json

from stream_recs.errors import StreamRecsError, Unavailable
from stream_recs.ingest.files.rows import pages
from stream_recs.ingest.kafka.client import client_options
from stream_recs.ingest.kafka.dead_letters import DeadLetters
from stream_recs.ingest.kafka.failures import explained
from stream_recs.ingest.kafka.metadata import NO_LEADER
from stream_recs.ingest.kafka.patched import IdempotentProducer
from stream_recs.ingest.kafka.topics import Topics
from stream_recs.ingest.kinds import usual_kind
from stream_recs.settings import Settings, Topic
from stream_recs.store.dead_letters import Reject

BATCH_BYTES = 1 << 18
MAX_UNSENT_BYTES = 8 << 20  # of one send; the rest of its events are encoded once these are stored
FEW = 100  # a send of up to this many messages shares record batches with other sends; a larger one builds its own

Message = tuple[str, bytes, bytes]  # topic, key, value


class Producer:
    """Use it in an `async with`, which creates missing topics. Any number of tasks may send at once.

    A send returns once every in-sync replica has all of it. If it raises `Unavailable`, any part may have been stored.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._topic_names = {role: settings.topic(role) for role in get_args(Topic)}
        self._client: Any = None
        self._connecting = asyncio.Lock()
        self._sends: Counter[Any] = Counter()  # how many each client has under way
        self._closing: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            self._topics = await stack.enter_async_context(Topics(self.settings))
            await self._topics.create_missing("Write")
            self._dead_letters = await stack.enter_async_context(DeadLetters(self._topics))
            async with explained(self.settings):
                self._client = await self._connect()
            self._resources = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()
        client, self._client = self._client, None
        self._close_if_unused(client)
        if self._closing:
            await asyncio.wait(self._closing, timeout=1)

    async def send(self, events: Sequence[Mapping[str, Any]]) -> None:
        """Send each event as one message, keyed by its user. They are not checked: a worker does that."""
        for messages in pages(map(self._message, events), lambda message: len(message[2]), MAX_UNSENT_BYTES):
            await self._send(messages)

    async def send_dead_letters(self, rejects: Sequence[Reject]) -> bool:
        """Say whether the dead-letter topic has them all. If it has not, the log says why, and nothing is raised."""
        return await self._dead_letters.send(rejects)

    def _message(self, event: Mapping[str, Any]) -> Message:
        role = usual_kind(event).topic
        if role == "clicks" and event.get("rating") is not None:
            role = "ratings"
        subject = "item" if role == "items" else "user"
        topic, key = self._topic_names[role], event.get(subject, event.get(f"{subject}_id"))
        try:
            return topic, str(key).encode(), to_json(event)  # keeps NaN: as null, it would turn a rating into a click
        except ValueError:  # such as half a surrogate pair: the worker is the one to reject it
            return topic, b"", json.dumps(event, default=repr).encode()

    async def _send(self, messages: list[Message]) -> None:
        offline: list[str] = []
        try:
            async with self._connected() as client:
                counts = {topic: len(await client.partitions_for(topic)) for topic in {each[0] for each in messages}}
                # Messages queued for a partition with no leader would slow down every other send.
                while offline := _offline(client, messages, counts):
                    await asyncio.sleep(0.1)
                queue = _queue_each if len(messages) <= FEW else _queue_in_batches
                await asyncio.gather(*await queue(client, messages, counts))
        except Unavailable as error:
            if offline:
                raise Unavailable(f"Kafka at {self.settings.kafka} has no leader for {', '.join(offline)}") from error
            raise

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Any]:
        """A client that has failed is replaced, since an idempotent one may never recover its sequence numbers.

        It stays open for the other sends that it has under way, whose partitions may be healthy.
        """
        client = None
        try:
            async with explained(self.settings):
                async with self._connecting:
                    client = self._client = self._client or await self._reconnect()
                self._sends[client] += 1
                try:
                    yield client
                finally:
                    self._sends -= Counter([client])
        except StreamRecsError:
            if client is self._client:
                self._client = None
            raise
        finally:
            self._close_if_unused(client)

    async def _reconnect(self) -> Any:
        with suppress(Unavailable):  # a topic that stays missing fails only the sends that need it
            await self._topics.create_missing("Write")
        return await self._connect()

    async def _connect(self) -> Any:
        client = IdempotentProducer(client_options(self.settings), BATCH_BYTES)
        try:
            await client.start()
        except BaseException:
            await client.abandon()
            raise
        return client

    def _close_if_unused(self, client: Any) -> None:
        if client is not None and client is not self._client and not self._sends[client]:
            self._closing.add(closing := asyncio.create_task(client.abandon()))
            closing.add_done_callback(self._closing.discard)


def _partition(key: bytes, count: int) -> int:
    """The partition that librdkafka would choose, so that its producers and this one agree."""
    return zlib.crc32(key) % count


def _offline(client: Any, messages: list[Message], counts: dict[str, int]) -> list[str]:
    """The partitions of these messages that have no leader."""
    leader_of = client.client.cluster.leader_for_partition
    partitions = (TopicPartition(topic, number) for topic, count in counts.items() for number in range(count))
    if offline := {partition for partition in partitions if leader_of(partition) == NO_LEADER}:
        offline &= {(topic, _partition(key, counts[topic])) for topic, key, _ in messages}
    return [f"{topic}/{number}" for topic, number in sorted(offline)]


async def _queue_each(client: Any, messages: list[Message], counts: dict[str, int]) -> list[Awaitable[object]]:
    return [await client.send(topic, value, key, _partition(key, counts[topic])) for topic, key, value in messages]


async def _queue_in_batches(client: Any, messages: list[Message], counts: dict[str, int]) -> list[Awaitable[object]]:
    """Messages are stamped in the order given, so that a worker can merge the partitions in that order."""
    batches = {topic: [[client.create_batch()] for _ in range(count)] for topic, count in counts.items()}
    for topic, key, value in messages:
        queue = batches[topic][_partition(key, counts[topic])]
        while queue[-1].append(timestamp=None, key=key, value=value) is None:
            queue.append(client.create_batch())
    return [
        await client.send_batch(batch, topic, partition=partition)
        for topic, queues in batches.items()
        for partition, queue in enumerate(queues)
        for batch in queue
        if batch.record_count()
    ]
