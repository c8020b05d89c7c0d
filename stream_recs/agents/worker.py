"""The worker's Faust app.

    Kafka ─► read ─polls─► decode ─batches─► commit ─commits─► refresh ─► lists in Redis

Each stage waits until the next has finished with what it sent. So a slow Redis slows the reading, and a poll is read
only when the one before it has been committed or dropped. Whatever is dropped, the feed reads again.
"""

import asyncio
import logging
import signal
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiokafka import errors

from stream_recs.agents.app import App, Handoff, group_name
from stream_recs.agents.backlog import Poll
from stream_recs.agents.feed import IDLE_WAIT, Feed
from stream_recs.agents.fetcher import Fetcher
from stream_recs.agents.learner import Decoded, Learner
from stream_recs.agents.watchdog import Watchdog
from stream_recs.engine.metrics import WriterMetrics
from stream_recs.errors import Unavailable
from stream_recs.ingest.kafka.dead_letters import DeadLetters
from stream_recs.ingest.kafka.failures import missing_right
from stream_recs.ingest.kafka.fetching import TopicPartition
from stream_recs.ingest.kafka.topics import Topics, input_topics
from stream_recs.recommender import Recommender

log = logging.getLogger(__name__)

# In seconds
MAINTAIN_EVERY = 0.05
WAIT_BEFORE_MAINTENANCE = 0.025  # for messages, which come first
COPY_OFFSETS_EVERY = 2.0
RETRY_AFTER = 0.5


class Worker:
    def __init__(self, recs: Recommender, metrics: WriterMetrics) -> None:
        self._settings = settings = recs.settings
        self.watchdog = Watchdog(settings.stall_timeout, settings.kafka)
        self._topics = Topics(settings)
        self._fetcher, self._dead_letters = Fetcher(self._topics), DeadLetters(self._topics)
        self._feed = Feed(self._fetcher, recs.store, self.watchdog.waiting_for)
        self._learner = Learner(recs, metrics, self.watchdog.waiting_for)

        self._app = app = App(settings, input_topics(settings), self._on_group_error)
        self._polls, self._batches, self._commits = Handoff[Poll](app), Handoff[Decoded](app), Handoff[Decoded](app)
        app.task(self._read)
        app.agent(self._polls)(self._decode)
        app.agent(self._batches)(self._commit)
        app.agent(self._commits)(self._refresh)
        app.timer(MAINTAIN_EVERY)(self._maintain)
        app.timer(COPY_OFFSETS_EVERY)(self._copy_offsets)

        self._has_joined = False
        self._learning = asyncio.Lock()  # held while a poll is in the stages
        self._empty_poll: Poll | None = None  # the latest poll, if it had no messages and `_maintain` is yet to finish
        self._copied_offsets: dict[TopicPartition, int] = {}
        self._stopping = asyncio.Event()
        self._fatal: BaseException | None = None

    # The stages

    async def _read(self) -> None:
        """Poll this worker's partitions, from the offsets in Redis."""
        while not self._stopping.is_set():
            async with self._handling_errors():
                assignment = await self._app.assignment()
                self._has_joined = True
                wait = WAIT_BEFORE_MAINTENANCE if self._learner.needs_maintenance else IDLE_WAIT
                poll = await self._feed.poll(assignment, wait)
                self._empty_poll = None if poll.messages else poll
                if poll.messages:
                    async with self._learning:
                        await self._polls.put(poll)

    async def _decode(self, polls: AsyncIterable[Poll]) -> None:
        """Validate a poll's messages, a batch at a time. A stop or a rebalance drops the rest of the poll.

        While the schema registry is away, the poll is kept and tried again.
        """
        async for poll in polls:
            while poll.messages and not self._is_interrupted:
                async with self._handling_errors():
                    async for decoded in self._learner.decode(poll):
                        if not self._is_interrupted:
                            await self._batches.put(decoded)

    @property
    def _is_interrupted(self) -> bool:
        return self._stopping.is_set() or self._app.rebalancing

    async def _commit(self, batches: AsyncIterable[Decoded]) -> None:
        """Store a batch's events and its offsets in one transaction."""
        async for decoded in batches:
            async with self._handling_errors():
                if rejects := decoded.batch.rejects:  # first, so that a crash repeats dead letters and loses none
                    await self._dead_letters.send(rejects)
                if await self._learner.commit(decoded):
                    await self._commits.put(decoded)

    async def _refresh(self, commits: AsyncIterable[Decoded]) -> None:
        """Write the lists that commits have made stale: after each poll, or less often under a backlog."""
        async for decoded in commits:
            async with self._handling_errors():
                await self._learner.refresh_after(decoded)
                self.watchdog.progress()

    # The timers

    async def _maintain(self) -> None:
        """While no messages come, do the engine's maintenance and tell the watchdog whether all is well."""
        async with self._handling_errors():
            while (poll := self._empty_poll) and not self._stopping.is_set():
                await self._learner.refresh_when_idle(poll)
                if poll.is_stalled and poll.error:
                    self.watchdog.failed(poll.error)
                elif not (poll.lag or self._app.rebalancing):
                    self.watchdog.progress()
                if not self._learner.needs_maintenance or poll.lag:
                    self._empty_poll = None

    async def _copy_offsets(self) -> None:
        """Copy the offsets from Redis to Kafka, for lag monitors. Nothing else reads them there."""
        if self._app.rebalancing:  # the group would refuse, and aiokafka would then join it all over again
            return
        with suppress(Unavailable):
            offsets = await self._feed.stored_offsets()
            if offsets and offsets != self._copied_offsets and await self._app.consumer.try_to_commit(offsets):
                self._copied_offsets = offsets

    # Starting, stopping and failing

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

    async def _run_faust(self) -> None:
        async with self._handling_errors():
            log.info("joining the consumer group")
            await self._app.start()
            await self._app.wait_until_stopped()
        self._fail(Unavailable(f"the Kafka consumer has stopped: {self._app.crash_reason}"))

    async def _finish(self) -> None:
        """Commit the batch in hand, write its lists, and leave the group so that the other workers need not wait."""
        async with self._learning:
            with suppress(Unavailable):
                if self._has_joined and not self._fatal:
                    await self._learner.refresh()
                    await self._copy_offsets()
            await self._app.stop()
        log.info("stopped")

    @asynccontextmanager
    async def _handling_errors(self) -> AsyncIterator[None]:
        """Wait out a server that is unavailable, and stop on any other error. Faust would only log it and go on."""
        try:
            yield
        except Unavailable as error:
            self._empty_poll = None
            self.watchdog.failed(error)
            with suppress(Unavailable):  # a Redis that refuses commits may still take the lists and the heartbeat
                await self._learner.refresh()
            await asyncio.sleep(RETRY_AFTER)
        except Exception as error:
            self._fail(error)

    def _on_group_error(self, error: Exception) -> None:
        kafka, group = f"Kafka at {self._settings.kafka}", group_name(self._settings)
        if not isinstance(error, errors.GroupAuthorizationFailedError):
            self.watchdog.failed(Unavailable(f"{kafka} refused a request of group {group}: {error}"))
            return
        denial = Unavailable(f"{kafka} refused: {missing_right('Read', 'group', [group])}")
        if self._has_joined:
            self.watchdog.failed(denial)
        else:
            self._fail(denial)

    def _fail(self, error: BaseException) -> None:
        self._fatal = self._fatal or error
        self._stopping.set()
