"""Commits fetches to the engine, and decides when the lists are written."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from stream_recs.agents.backlog import Fetch, Message
from stream_recs.agents.watchdog import WaitingForRedis
from stream_recs.engine.metrics import WriterMetrics
from stream_recs.errors import OffsetsMoved
from stream_recs.ingest.batch import Batch
from stream_recs.recommender import Recommender
from stream_recs.store.dead_letters import Reject
from stream_recs.store.offsets import Span

BACKLOG = 4000  # with more messages than this waiting, lists are put off: a user's next events would undo the work,
PUT_OFF_LISTS = 2.0  # but only for this many seconds

Result = TypeVar("Result")


class Learner:
    """The engine runs on a thread of its own, so that signals and rebalances are attended to meanwhile."""

    def __init__(
        self,
        recs: Recommender,
        metrics: WriterMetrics,
        send_dead_letters: Callable[[Sequence[Reject]], Awaitable[object]] | None = None,
        waiting_for_redis: WaitingForRedis = nullcontext,
    ) -> None:
        self._engine, self._metrics, self._send_dead_letters = recs.engine, metrics, send_dead_letters
        self._waiting_for_redis = waiting_for_redis
        self._thread = ThreadPoolExecutor(1, "engine")
        self._refreshed_at, self._lag, self._out_of_reach = 0.0, 0, 0
        self.has_upkeep = False  # whether `refresh` has work to do even if no message comes

    async def learn(self, fetch: Fetch, interrupted: Callable[[], bool] = lambda: False) -> int:
        """Commit batch after batch, and say how many messages that was. Any that are left, the feed reads again."""
        offsets, messages, left = dict(fetch.starts), iter(fetch.messages), len(fetch.messages)
        self._lag, self._out_of_reach = fetch.lag + left, fetch.out_of_reach
        with suppress(OffsetsMoved):
            while left and not interrupted():
                batch, taken = await self._run("read the settings", self._decode, messages, offsets)
                if batch.rejects and self._send_dead_letters:  # first, so that a crash repeats them and loses none
                    await self._send_dead_letters(batch.rejects)
                commit = partial(self._engine.commit, wait_for_replicas=False)  # Kafka has what a failover loses
                self._metrics.committed(await self._run("commit", commit, batch), taken[0].sent)
                left -= len(taken)
                self._lag = fetch.lag + left
                if left and self._overdue():
                    await self.refresh()
        if self._lag <= BACKLOG or self._overdue():
            await self.refresh()
        return len(fetch.messages) - left

    async def refresh(self) -> None:
        """Write every list that is owed."""
        await self._run("write the lists", self._refresh)

    def _overdue(self) -> bool:
        return time.monotonic() > self._refreshed_at + PUT_OFF_LISTS

    def _decode(self, left: Iterator[Message], offsets: dict[str, int | None]) -> tuple[Batch, list[Message]]:
        batch, messages = self._engine.batch(), []
        for message in left:
            messages.append(message)
            if message.value is not None:
                batch.add_json(message.value, message, message.sent)
                if batch.is_full:
                    break
        for partition, last in {message.partition: message.offset for message in messages}.items():
            batch.spans[partition.source] = Span(offsets[partition.source], last + 1)
            offsets[partition.source] = last + 1
        return batch, messages

    def _refresh(self) -> None:
        self.has_upkeep = self._engine.refresh(hurried=self._lag > BACKLOG)
        self._metrics.refreshed(self._lag + self._out_of_reach)
        self._refreshed_at = time.monotonic()

    async def _run(self, purpose: str, step: Callable[..., Result], *arguments: Any) -> Result:
        with self._waiting_for_redis(purpose):
            return await asyncio.get_running_loop().run_in_executor(self._thread, step, *arguments)
