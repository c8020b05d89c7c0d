"""A namespace's topics: asking the brokers about them, and making them."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, Self

from aiokafka import errors
from aiokafka.protocol.admin import CreateTopicsRequest

from stream_recs.errors import Unavailable
from stream_recs.ingest.kafka.client import client_options
from stream_recs.ingest.kafka.failures import PATIENCE, Operation, explained, missing_right
from stream_recs.ingest.kafka.metadata import TopicState, metadata_request, topic_states
from stream_recs.ingest.kafka.patched import Client
from stream_recs.settings import Settings

BROKER_DEFAULT = -1
APPEAR_WITHIN = 5.0  # seconds for a new topic to reach every broker
ALL_ANSWER_WITHIN = 1.0


def input_topics(settings: Settings) -> list[str]:
    return sorted({settings.topic("ratings"), settings.topic("clicks"), settings.topic("items")})


class Topics:
    """A connection to the cluster, open while in an `async with`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    async def __aenter__(self) -> Self:
        self.client = Client(**client_options(self.settings))
        async with explained(self.settings):
            await self.client.bootstrap()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.client.close()

    @property
    def nodes(self) -> list[int]:
        """The brokers that the cluster counts as running."""
        return [broker.nodeId for broker in self.client.cluster.brokers()]

    async def describe(self, names: Iterable[str], auto_create: bool = False) -> dict[str, TopicState]:
        """As the first broker to answer knows them."""
        async with explained(self.settings):
            return topic_states(await self.client.ask_any(metadata_request(names, auto_create)))

    async def describe_at(self, node: int, names: Iterable[str]) -> dict[str, TopicState]:
        """As one broker knows them. If it fails, this raises aiokafka's error."""
        return topic_states(await self.client.ask(node, metadata_request(names)))

    async def describe_everywhere(self, names: Collection[str]) -> dict[int, dict[str, TopicState]]:
        """As each broker knows them, leaving out those that do not answer soon."""
        answers = {}

        async def ask(node: int) -> None:
            with suppress(errors.KafkaError, TimeoutError):
                answers[node] = await asyncio.wait_for(self.describe_at(node, names), ALL_ANSWER_WITHIN)

        await asyncio.gather(*map(ask, self.nodes))
        return answers

    def denial(self, operation: Operation, names: Iterable[str]) -> Unavailable:
        return Unavailable(f"Kafka at {self.settings.kafka} refused: {missing_right(operation, 'topic', names)}")

    async def create_missing(self, operation: Operation = "Write") -> None:
        """Raises if an input topic cannot be made, or if the user may not `operation` any of them.

        The dead-letter topic is made too if it can be, but nothing waits for it.
        """
        inputs = input_topics(self.settings)
        states = await self.describe({*inputs, self.settings.topic("dead-letters")})
        if all(states[name].is_denied for name in inputs):
            raise self.denial(operation, inputs)
        if not (missing := {name for name, state in states.items() if not (state.id or state.is_denied)}):
            return
        refusals = await self._create(missing)
        advice = (
            "create them, or name existing topics with ratings_topic, clicks_topic, items_topic and dead_letters_topic"
        )
        if denied := [name for name in inputs if refusals.get(name) is errors.TopicAuthorizationFailedError]:
            raise Unavailable(f"{self.denial('Create', denied)}, which it does not have: {advice}")
        with suppress(TimeoutError):
            async with asyncio.timeout(APPEAR_WITHIN):
                while True:
                    states = await self.describe(missing, auto_create=True)
                    if not (missing := {name for name in missing if name in inputs and not states[name].id}):
                        return
                    await asyncio.sleep(0.05)
        causes = ", ".join({error.__name__ for error in refusals.values()})
        raise Unavailable(
            f"Kafka at {self.settings.kafka} did not create {', '.join(sorted(missing))} ({causes}): {advice}"
        )

    async def _create(self, names: Collection[str]) -> dict[str, type[Exception]]:
        """Ask for the topics, and return the broker's answer for each."""

        async def ask(node: int) -> dict[str, type[Exception]]:
            topics: list[Any] = [(name, self.settings.partitions, BROKER_DEFAULT, [], []) for name in names]
            reply = await self.client.ask(node, CreateTopicsRequest(topics, 10_000, False), "admin", PATIENCE)
            return {name: errors.for_code(code) for name, code, *_ in reply.topic_errors}

        try:
            answers = await ask(self.client.get_random_node())
            # Any broker passes the request on, except in a cluster that still runs on ZooKeeper.
            if errors.NotControllerError in answers.values() and (controller := self.client.cluster.controller):
                return await ask(controller.nodeId)
        except errors.KafkaError as error:  # the broker may still create them when they are first asked for
            return dict.fromkeys(names, type(error))
        return answers
