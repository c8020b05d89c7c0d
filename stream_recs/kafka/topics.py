"""A namespace's topics: making them, and telling one from an earlier topic of the same name."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self, get_args

from aiokafka import AIOKafkaClient, errors
from aiokafka.protocol.admin import CreateTopicsRequest

from stream_recs.errors import Unavailable
from stream_recs.kafka.client import client_options, explained
from stream_recs.kafka.metadata import NO_ID, DescribeTopics
from stream_recs.settings import Settings, Topic

BROKER_DEFAULT = -1
APPEAR_WITHIN = 5.0  # seconds for a new topic to reach every broker


def input_topics(settings: Settings) -> list[str]:
    return sorted({settings.topic("ratings"), settings.topic("clicks"), settings.topic("items")})


class Topics:
    """A connection for asking about topics, open while in an `async with`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    async def __aenter__(self) -> Self:
        self._client = AIOKafkaClient(**client_options(self.settings))
        async with explained(self.settings):
            await self._client.bootstrap()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def ids(self, names: Iterable[str], auto_create: bool = False) -> dict[str, str]:
        """The id of each of these topics that exists. A topic that is deleted and made again gets another."""
        return {topic["topic"]: topic.get("id", NO_ID) for topic in await self._describe(names, auto_create)}

    async def partition_counts(self, names: Iterable[str]) -> dict[str, int]:
        return {topic["topic"]: len(topic["partitions"]) for topic in await self._describe(names, False)}

    async def _describe(self, names: Iterable[str], auto_create: bool) -> list[dict[str, Any]]:
        async with explained(self.settings):
            reply = await self._client.send(self._client.get_random_node(), DescribeTopics(names, auto_create))
        return [topic for topic in reply.to_object()["topics"] if not topic["error_code"]]

    async def create_missing(self) -> None:
        names = {self.settings.topic(role) for role in get_args(Topic)}
        if not (missing := names - (await self.ids(names)).keys()):
            return
        refusal = await self._create(missing)
        with suppress(TimeoutError):
            async with asyncio.timeout(APPEAR_WITHIN):
                while missing := missing - (await self.ids(missing, auto_create=True)).keys():
                    await asyncio.sleep(0.05)
                return
        raise Unavailable(
            f"Kafka at {self.settings.kafka} did not create {', '.join(sorted(missing))} ({refusal}): "
            "create them, or name existing topics with ratings_topic, clicks_topic, items_topic and dead_letters_topic"
        )

    async def _create(self, names: Iterable[str]) -> str:
        """Ask for the topics, and return the broker's answer in words."""
        topics: list[Any] = [(name, self.settings.partitions, BROKER_DEFAULT, [], []) for name in names]
        async with explained(self.settings):
            controller = self._client.cluster.controller
            node = controller.nodeId if controller else self._client.get_random_node()
            try:
                reply = await self._client.send(node, CreateTopicsRequest(topics, 10_000, False))
            except errors.IncompatibleBrokerVersion:
                return "it has no call for that"
        return ", ".join({errors.for_code(code).__name__ for _, code, *_ in reply.topic_errors})
