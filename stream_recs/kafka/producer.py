"""Sends events and dead letters to the topics."""

import asyncio
import json
import zlib
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Self

from aiokafka import AIOKafkaProducer
from pydantic_core import to_json

from stream_recs.batch import Reject
from stream_recs.errors import Unavailable
from stream_recs.kafka.client import client_options, explained
from stream_recs.kafka.topics import Topics
from stream_recs.settings import Settings

BATCH_BYTES = 1 << 18
MAX_DEAD_LETTER_BYTES = 1_000_000  # leaves room for the headers within Kafka's default limit
FEW = 100  # so few messages share batches with other callers'; more get their own, at a fraction of the cost each

Message = tuple[str, bytes, bytes]  # topic, key, value


class Producer:
    """Use it in an `async with`, which creates missing topics. Any number of tasks may send at once.

    A send returns once every in-sync replica has all of it. If it raises `Unavailable`, any part may have been stored.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._ratings = settings.topic("ratings")
        self._clicks = settings.topic("clicks")
        self._items = settings.topic("items")
        self._client: Any = None
        self._connecting = asyncio.Lock()
        self._closing: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        async with self._connected():
            return self

    async def __aexit__(self, *_: object) -> None:
        self._drop(self._client)
        if self._closing:
            await asyncio.wait(self._closing, timeout=1)

    async def send(self, events: Sequence[Mapping[str, Any]]) -> None:
        """Send each event as one message, keyed by its user. They are not checked: a worker does that."""
        messages = list(map(self._message, events))
        async with self._connected() as client:
            counts = {topic: len(await client.partitions_for(topic)) for topic in {topic for topic, _, _ in messages}}
            queue = _queue_each if len(messages) <= FEW else _queue_in_batches
            await asyncio.gather(*await queue(client, messages, counts))

    async def send_dead_letters(self, rejects: Sequence[Reject]) -> None:
        """Send each payload as it came, with headers that give its reason and origin."""
        topic = self.settings.topic("dead-letters")
        async with self._connected() as client:
            receipts = []
            for _, reason, origin, payload in rejects:
                headers = [("reason", reason.encode(errors="replace")), ("origin", origin.encode(errors="replace"))]
                receipts.append(await client.send(topic, payload[:MAX_DEAD_LETTER_BYTES], headers=headers))
            await asyncio.gather(*receipts)

    def _message(self, event: Mapping[str, Any]) -> Message:
        kind = event.get("kind")
        if kind == "item":
            topic, key = self._items, event.get("item", event.get("item_id"))
        else:
            topic = self._ratings if kind == "unrate" or event.get("rating") is not None else self._clicks
            key = event.get("user", event.get("user_id"))
        try:
            return topic, str(key).encode(), to_json(event)  # it keeps NaN, which as null would make a rating a click
        except ValueError:  # such as half a surrogate pair: the worker is the one to reject it
            return topic, b"", json.dumps(event, default=repr).encode()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Any]:
        """A client that has failed is replaced, since an idempotent one may never recover its place in a partition."""
        client = None
        try:
            async with explained(self.settings):
                async with self._connecting:
                    client = self._client = self._client or await self._connect()
                yield client
        except Unavailable:
            self._drop(client)
            raise

    async def _connect(self) -> Any:
        async with Topics(self.settings) as topics:
            await topics.create_missing()
        client = AIOKafkaProducer(**client_options(self.settings), enable_idempotence=True, max_batch_size=BATCH_BYTES)
        try:
            await client.start()
        except BaseException:
            await _close(client)
            raise
        return client

    def _drop(self, client: Any) -> None:
        if client is not None and client is self._client:
            self._client = None
            self._closing = {task for task in self._closing if not task.done()} | {asyncio.create_task(_close(client))}


async def _close(client: Any) -> None:
    """aiokafka's `stop` would wait, for ever if the broker is away, to deliver what has been reported as failed."""
    client._closed = True
    await asyncio.gather(client._sender.close(), client.client.close(), return_exceptions=True)
    await client.client.close()  # any connection that the sender opened meanwhile


def _partition(key: bytes, count: int) -> int:
    """As librdkafka chooses it."""
    return zlib.crc32(key) % count


async def _queue_each(client: Any, messages: list[Message], counts: dict[str, int]) -> list[Awaitable[object]]:
    return [await client.send(topic, value, key, _partition(key, counts[topic])) for topic, key, value in messages]


async def _queue_in_batches(client: Any, messages: list[Message], counts: dict[str, int]) -> list[Awaitable[object]]:
    """Messages are stamped in the order given, so that a worker can put the partitions back together."""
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
