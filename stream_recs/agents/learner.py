"""The steps from a poll to fresh lists, which the worker's agents and `replay` share."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from stream_recs.agents.backlog import Poll
from stream_recs.agents.partition import Message
from stream_recs.agents.watchdog import WaitingForRedis
from stream_recs.engine.metrics import WriterMetrics
from stream_recs.errors import OffsetsMoved
from stream_recs.ingest.batch import Batch
from stream_recs.recommender import Recommender
from stream_recs.store.offsets import Span

# With more than BACKLOG messages waiting, a user's next events would soon make a new list stale again. So the lists
# are then written only every REFRESH_AT_LEAST_EVERY seconds.
BACKLOG = 4000
REFRESH_AT_LEAST_EVERY = 2.0

Result = TypeVar("Result")


@dataclass
class Decoded:
    """A batch, and its place in its poll."""

    batch: Batch
    messages: int  # how many it was made from
    sent: float  # when the first of them was published
    ends_poll: bool
    is_committed: bool = False


class Learner:
    """The engine runs on a thread of its own, so that signals and rebalances are attended to meanwhile."""

    def __init__(
        self, recs: Recommender, metrics: WriterMetrics, waiting_for_redis: WaitingForRedis = nullcontext
    ) -> None:
        self._engine, self._metrics, self._waiting_for_redis = recs.engine, metrics, waiting_for_redis
        self._thread = ThreadPoolExecutor(1, "engine")
        self._refreshed_at, self._lag, self._unreadable_lag = 0.0, 0, 0
        self.needs_maintenance = False  # whether `refresh` has work to do even if no message comes

    async def decode(self, poll: Poll) -> AsyncIterator[Decoded]:
        """The poll's batches. Each starts where the last one ended, so they stop at one that is not committed."""
        offsets, messages, left = dict(poll.starts), iter(poll.messages), len(poll.messages)
        self._lag, self._unreadable_lag = poll.lag + left, poll.unreadable_lag
        while left:
            batch, taken = await self._run("read the settings", self._next_batch, messages, offsets)
            left -= len(taken)
            yield (decoded := Decoded(batch, len(taken), taken[0].sent, ends_poll=not left))
            if not decoded.is_committed:
                return

    async def commit(self, decoded: Decoded) -> bool:
        """False if the offsets in Redis are not at the batch's start. The feed then notices that too, and rewinds."""
        commit = partial(self._engine.commit, wait_for_replicas=False)  # Kafka still has what a failover loses
        with suppress(OffsetsMoved):
            self._metrics.committed(await self._run("commit", commit, decoded.batch), decoded.sent)
            self._lag -= decoded.messages
            decoded.is_committed = True
        return decoded.is_committed

    async def refresh_after(self, decoded: Decoded) -> None:
        """Refresh if that is due after this commit."""
        is_overdue = time.monotonic() > self._refreshed_at + REFRESH_AT_LEAST_EVERY
        if is_overdue or (decoded.ends_poll and self._lag <= BACKLOG):
            await self.refresh()

    async def refresh_when_idle(self, empty_poll: Poll) -> None:
        self._lag, self._unreadable_lag = empty_poll.lag, empty_poll.unreadable_lag
        await self.refresh()

    async def refresh(self) -> None:
        """Write every stale list, do one step of the engine's maintenance, and report the lag."""
        await self._run("write the lists", self._refresh)

    def _next_batch(self, left: Iterator[Message], offsets: dict[str, int | None]) -> tuple[Batch, list[Message]]:
        """Fill a batch from `left`, and move `offsets` past the messages that it took."""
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
        self.needs_maintenance = self._engine.refresh(hurried=self._lag > BACKLOG)
        self._metrics.refreshed(self._lag + self._unreadable_lag)
        self._refreshed_at = time.monotonic()

    async def _run(self, purpose: str, step: Callable[..., Result], *arguments: Any) -> Result:
        with self._waiting_for_redis(purpose):
            return await asyncio.get_running_loop().run_in_executor(self._thread, step, *arguments)
