"""The Faust app: one agent that learns the three topics, a fetch at a time."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from stream_recs.agents.backlog import Fetch
from stream_recs.agents.feed import Feed
from stream_recs.agents.learner import Learner
from stream_recs.agents.transport import App, AsItIs, Delivery
from stream_recs.agents.watchdog import Watchdog
from stream_recs.errors import Unavailable
from stream_recs.kafka.producer import Producer
from stream_recs.kafka.topics import Topics, input_topics
from stream_recs.metrics import WriterMetrics
from stream_recs.recommender import Recommender

log = logging.getLogger(__name__)

RETRY_AFTER = 0.5
ANNOUNCE_EVERY = 2.0


class Worker:
    def __init__(self, recs: Recommender, metrics: WriterMetrics) -> None:
        self._recs, settings = recs, recs.settings
        self._producer = Producer(settings)
        self._learner = Learner(recs, metrics, self._producer.send_dead_letters)
        self._watchdog = Watchdog(settings.stall_timeout, settings.kafka)
        self._app = App(settings, self._next_fetch)
        self._app.agent(self._app.topic(*input_topics(settings), schema=AsItIs(), acks=False))(self._learn)
        self._app.timer(ANNOUNCE_EVERY)(self._announce)
        self._feed: Feed | None = None
        self._connections = AsyncExitStack()  # those that live on the consumer's thread
        self._busy = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._fatal: BaseException | None = None

    async def run(self) -> None:
        """Learn until SIGTERM or SIGINT. Raises if that can never work, and ends the process if it stalls."""
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, self._stopping.set)
        async with self._producer:
            self._watchdog.start()
            faust = asyncio.create_task(self._run_faust())
            await self._stopping.wait()
            self._watchdog.stopping()
            faust.cancel()
            await self._finish()
        if self._fatal:
            raise self._fatal

    async def _learn(self, deliveries: AsyncIterable[Delivery]) -> None:
        """The agent."""
        async for fetch, done in deliveries:
            async with self._busy, self._surviving():
                if await self._learner.learn(fetch, lambda: self._stopping.is_set() or self._app.rebalancing):
                    self._watchdog.progress()
            done.set()

    async def _next_fetch(self) -> Fetch | None:
        """Messages for the agent, or None after a round of what is done while there are none."""
        if self._stopping.is_set():
            await asyncio.Future()
        async with self._surviving():
            fetch = await self._app.consumer.on_its_thread(self._read())
            if fetch.messages:
                return fetch
            await self._learner.learn(fetch)
            if not fetch.lag:
                self._watchdog.progress()
        return None

    async def _read(self) -> Fetch:
        if self._feed is None:
            topics = await self._connections.enter_async_context(Topics(self._recs.settings))
            self._feed = Feed(self._app.consumer.client, topics, self._recs.store)
        return await self._feed.next(wait=not self._learner.has_upkeep)

    async def _announce(self) -> None:
        if self._feed:
            await self._app.consumer.on_its_thread(self._feed.announce())

    @asynccontextmanager
    async def _surviving(self) -> AsyncIterator[None]:
        """Nothing may reach Faust, which would log it and go on."""
        try:
            yield
        except Unavailable as error:
            self._watchdog.trouble(error)
            with suppress(Unavailable):  # if only Kafka is away, what was learned still gets its lists
                await self._learner.refresh()
            await asyncio.sleep(RETRY_AFTER)
        except Exception as error:
            self._fatal = self._fatal or error
            self._stopping.set()

    async def _run_faust(self) -> None:
        async with self._surviving():
            log.info("joining the consumer group")
            await self._app.start()
            await self._app.wait_until_stopped()
        self._fatal = self._fatal or Unavailable(f"the Kafka consumer has stopped: {self._app.crash_reason}")
        self._stopping.set()

    async def _finish(self) -> None:
        """Let the batch in hand land, write its lists, and leave the group so that the others need not wait."""
        async with self._busy:
            with suppress(Unavailable):
                if self._feed and not self._fatal:
                    await self._learner.refresh()
                    await self._announce()
        if self._feed:
            await self._app.consumer.on_its_thread(self._connections.aclose())
        await self._app.stop()
        log.info("stopped")
