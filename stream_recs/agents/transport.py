"""Makes Faust hand an agent a whole fetch as one event, and leave the offsets to Redis.

Faust spends some 80 microseconds on each event, four times what learning one takes. It still runs the group, the
rebalances and the agent. This overrides private methods, which is why its version is pinned.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import faust
from aiokafka import errors
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message

from stream_recs.agents.backlog import Fetch
from stream_recs.agents.feed import Assignment
from stream_recs.ingest.kafka.client import client_options
from stream_recs.ingest.kafka.fetching import TopicPartition
from stream_recs.ingest.kafka.patched import GroupMember
from stream_recs.settings import Settings

LEAVE_WITHIN = 3.0
ANNOUNCE_WITHIN = 1.0


def group_name(settings: Settings) -> str:
    return settings.kafka_group or f"stream-recs.{settings.namespace}"


class Delivery(NamedTuple):
    """What the agent receives. No more is read until it sets `done`."""

    fetch: Fetch
    done: asyncio.Event


class AsItIs(faust.Schema[Any, Any]):
    """Decodes nothing, since a message that Faust cannot decode stalls its stream."""

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> Any:
        app: Any = self.app
        settings: Settings = app.settings
        timeout_ms = int(settings.kafka_session_timeout * 1000)
        return GroupMember(
            client_options(settings),
            lambda error: self.parent_loop.call_soon_threadsafe(app.on_group_error, error),
            group_id=group_name(settings),
            partition_assignment_strategy=[RoundRobinPartitionAssignor],  # spreads each topic over all workers
            session_timeout_ms=timeout_ms,
            request_timeout_ms=timeout_ms + 30_000,  # joining may take a whole session
            heartbeat_interval_ms=min(timeout_ms // 3, 1000),  # also how soon a rebalance is noticed
        )

    async def on_thread_stop(self) -> None:
        """If the broker is away, aiokafka waits to say goodbye, or lets a cancellation of its own escape."""
        with suppress(TimeoutError, asyncio.CancelledError):
            await asyncio.wait_for(super().on_thread_stop(), LEAVE_WITHIN)


class Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> ConsumerThread:
        return ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    def current_assignment(self) -> Assignment:
        return Assignment(frozenset(self.assignment()), self.app.rebalancing_count)

    async def announce(self, offsets: Mapping[TopicPartition, int]) -> bool:
        """Commit offsets to Kafka, and say whether that worked. Only lag monitors read them."""
        commit = self._thread._ensure_consumer().try_to_commit(offsets)
        with suppress(errors.KafkaError, TimeoutError):
            # Unlike Faust's `call_thread`, this passes a cancellation on.
            on_its_thread = asyncio.run_coroutine_threadsafe(commit, self._thread.thread_loop)
            await asyncio.wait_for(asyncio.wrap_future(on_its_thread), ANNOUNCE_WITHIN)
            return True
        return False

    async def perform_seek(self) -> None:
        """Faust would seek to Kafka's offsets after a rebalance. The feed seeks to those in Redis."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would complain of partitions whose messages it never sees. The watchdog does this job."""

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        app: Any = self.app
        await self.wait(self.can_resume_flow.wait())
        fetch = await app.next_fetch()
        # Faust routes by partition, and every route leads to the agent. A fetch that is dropped here is read again.
        if fetch and self.flow_active and (tp := next(iter(app.topics._tp_to_callback), None)):
            delivery = Delivery(fetch, asyncio.Event())
            yield tp, _as_message(delivery, tp, app.consumer_generation_id)
            # A rebalance empties the agent's queue, and then `done` is never set.
            await self.wait_first(delivery.done.wait(), self.suspend_flow.wait())


def _as_message(value: Any, tp: TP, generation: int) -> Message:
    return Message(tp.topic, tp.partition, 0, 0.0, 0, None, None, value, None, 0, 0, generation_id=generation)


class Transport(driver.Transport):
    Consumer = Consumer


class App(faust.App):
    """A Faust app that only consumes: it has no producer, web server, leader topic or data folder."""

    consumer: Consumer

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc, valid-type]
        enable_kafka_producer = enable_web = False

    def __init__(
        self,
        settings: Settings,
        next_fetch: Callable[[], Awaitable[Fetch | None]],
        on_group_error: Callable[[Exception], None],
    ) -> None:
        self.settings, self.next_fetch, self.on_group_error = settings, next_fetch, on_group_error
        super().__init__(
            "stream-recs",
            broker="kafka://unused",
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
            stream_recovery_delay=0,
        )

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        pass
