"""The Faust app: one agent that learns the three topics, a fetch at a time."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiokafka import errors

from stream_recs.agents.backlog import Fetch
from stream_recs.agents.feed import Feed
from stream_recs.agents.fetcher import Fetcher
from stream_recs.agents.learner import Learner
from stream_recs.agents.transport import App, AsItIs, Delivery, group_name
from stream_recs.agents.watchdog import Watchdog
from stream_recs.engine.metrics import WriterMetrics
from stream_recs.errors import Unavailable
from stream_recs.ingest.kafka.client import missing_right
from stream_recs.ingest.kafka.dead_letters import DeadLetters
from stream_recs.ingest.kafka.fetching import TopicPartition
from stream_recs.ingest.kafka.topics import Topics, input_topics
from stream_recs.recommender import Recommender

log = logging.getLogger(__name__)

RETRY_AFTER = 0.5
ANNOUNCE_EVERY = 2.0


class Worker:
    def __init__(self, recs: Recommender, metrics: WriterMetrics) -> None:
        self._settings = settings = recs.settings
        self.watchdog = Watchdog(settings.stall_timeout, settings.kafka, recs.store.address)
        self._topics = Topics(settings)
        self._fetcher, self._dead_letters = Fetcher(self._topics), DeadLetters(self._topics)
        self._feed = Feed(self._fetcher, recs.store, self.watchdog.waiting_for_redis)
        self._learner = Learner(recs, metrics, self._dead_letters.send, self.watchdog.waiting_for_redis)
        self._app = App(settings, self._next_fetch, self._on_group_error)
        self._app.agent(self._app.topic(*input_topics(settings), schema=AsItIs(), acks=False))(self._learn)
        self._app.timer(ANNOUNCE_EVERY)(self._announce)
        self._has_joined = False
        self._announced: dict[TopicPartition, int] = {}
        self._busy = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._fatal: BaseException | None = None

    async def run(self) -> None:
        """Learn until SIGTERM or SIGINT. Raises if that can never work, and ends the process if it stalls."""
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, self._stopping.set)
        async with self._topics:
            await self._topics.create_missing("Read")
            async with self._dead_letters, self._fetcher:
                self.watchdog.start()
                faust = asyncio.create_task(self._run_faust())
                await self._stopping.wait()
                self.watchdog.stopping()
                faust.cancel()
                await self._finish()
        if self._fatal:
            raise self._fatal

    async def _learn(self, deliveries: AsyncIterable[Delivery]) -> None:
        """The agent."""
        async for fetch, done in deliveries:
            async with self._busy, self._surviving():
                if await self._learner.learn(fetch, lambda: self._stopping.is_set() or self._app.rebalancing):
                    self.watchdog.progress()
            done.set()

    async def _next_fetch(self) -> Fetch | None:
        """Messages for the agent, or None after a round of what is done while there are none."""
        if self._stopping.is_set():
            await asyncio.Future()
        self._has_joined = True
        async with self._surviving():
            fetch = await self._feed.next(self._app.consumer.current_assignment(), wait=not self._learner.has_upkeep)
            if fetch.messages:
                return fetch
            await self._learner.learn(fetch)
            if fetch.is_stalled and fetch.outage:
                self.watchdog.trouble(fetch.outage)
            elif not (fetch.lag or self._app.rebalancing):
                self.watchdog.progress()
        return None

    async def _announce(self) -> None:
        if self._app.rebalancing:  # the group would refuse, and aiokafka would then join it all over again
            return
        with suppress(Unavailable):
            offsets = await self._feed.stored_offsets()
            if offsets and offsets != self._announced and await self._app.consumer.announce(offsets):
                self._announced = offsets

    def _on_group_error(self, error: Exception) -> None:
        kafka, group = f"Kafka at {self._settings.kafka}", group_name(self._settings)
        if not isinstance(error, errors.GroupAuthorizationFailedError):
            self.watchdog.trouble(Unavailable(f"{kafka} refused a request of group {group}: {error}"))
            return
        denial = Unavailable(f"{kafka} refused: {missing_right('Read', 'group', [group])}")
        if self._has_joined:
            self.watchdog.trouble(denial)
        else:
            self._fail(denial)

    def _fail(self, error: BaseException) -> None:
        self._fatal = self._fatal or error
        self._stopping.set()

    @asynccontextmanager
    async def _surviving(self) -> AsyncIterator[None]:
        """Nothing may reach Faust, which would log it and go on."""
        try:
            yield
        except Unavailable as error:
            self.watchdog.trouble(error)
            with suppress(Unavailable):  # a Redis that refuses commits may still take the lists and the heartbeat
                await self._learner.refresh()
            await asyncio.sleep(RETRY_AFTER)
        except Exception as error:
            self._fail(error)

    async def _run_faust(self) -> None:
        async with self._surviving():
            log.info("joining the consumer group")
            await self._app.start()
            await self._app.wait_until_stopped()
        self._fail(Unavailable(f"the Kafka consumer has stopped: {self._app.crash_reason}"))

    async def _finish(self) -> None:
        """Let the batch in hand land, write its lists, and leave the group so that the others need not wait."""
        async with self._busy:
            with suppress(Unavailable):
                if self._has_joined and not self._fatal:
                    await self._learner.refresh()
                    await self._announce()
        await self._app.stop()
        log.info("stopped")
