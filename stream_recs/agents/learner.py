"""The steps from a poll to fresh lists, which the worker's agents and `replay` share."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from stream_recs.agents.backlog import Poll
from stream_recs.agents.partition import Message
from stream_recs.agents.watchdog import WaitingFor
from stream_recs.engine.metrics import WriterMetrics
from stream_recs.errors import OffsetsMoved, RegistryUnavailable
from stream_recs.ingest import bulk
from stream_recs.ingest.batch import Batch
from stream_recs.ingest.schemas.access import Access
from stream_recs.recommender import Recommender
from stream_recs.store.offsets import Span

# With more than BACKLOG messages waiting, a user's next events would soon make a new list stale again. So the lists
# are then written only every REFRESH_AT_LEAST_EVERY seconds.
BACKLOG = 4000
REFRESH_AT_LEAST_EVERY = 2.0
DEEP_BACKLOG = 100_000  # messages. The lists are then seconds behind in any case, and are written half as often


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

    def __init__(self, recs: Recommender, metrics: WriterMetrics, waiting_for: WaitingFor = nullcontext) -> None:
        self._engine, self._metrics, self._waiting_for = recs.engine, metrics, waiting_for
        access = Access.of(recs.settings)
        self._redis = f"Redis at {recs.store.address}"
        self._registry = access.url and f"the schema registry at {access.address()}"
        self._thread = ThreadPoolExecutor(1, "engine")
        self._refreshed_at, self._lag, self._unreadable_lag = 0.0, 0, 0
        self.needs_maintenance = False  # whether `refresh` has work to do even if no message comes

    async def decode(self, poll: Poll) -> AsyncIterator[Decoded]:
        """Empty a poll into batches. Each starts where the last one ended, so they stop at one that is not committed.

        If it raises `Unavailable`, the poll keeps the messages that are left, and it can be called again.
        """
        self._lag, self._unreadable_lag = poll.lag + len(poll.messages), poll.unreadable_lag
        while poll.messages:
            batch = await self._run(f"{self._redis} to read the settings", self._engine.batch)
            taken = await self._run(self._registry or "a batch to be decoded", _fill, batch, poll)
            yield (decoded := Decoded(batch, len(taken), taken[0].sent, ends_poll=not poll.messages))
            if not decoded.is_committed:
                poll.messages.clear()

    async def commit(self, decoded: Decoded) -> bool:
        """False if the offsets in Redis are not at the batch's start. The feed then notices that too, and rewinds."""
        commit = partial(self._engine.commit, wait_for_replicas=False)  # Kafka still has what a failover loses
        with suppress(OffsetsMoved):
            self._metrics.committed(await self._run(f"{self._redis} to commit", commit, decoded.batch), decoded.sent)
            self._lag -= decoded.messages
            decoded.is_committed = True
        return decoded.is_committed

    async def refresh_after(self, decoded: Decoded) -> None:
        """Refresh if that is due after this commit."""
        period = REFRESH_AT_LEAST_EVERY * (2 if self._lag > DEEP_BACKLOG else 1)
        is_overdue = time.monotonic() > self._refreshed_at + period
        if is_overdue or (decoded.ends_poll and self._lag <= BACKLOG):
            await self.refresh()

    async def refresh_when_idle(self, empty_poll: Poll) -> None:
        self._lag, self._unreadable_lag = empty_poll.lag, empty_poll.unreadable_lag
        await self.refresh()

    async def refresh(self) -> None:
        """Write every stale list, do one step of the engine's maintenance, and report the lag."""
        await self._run(f"{self._redis} to write the lists", self._refresh)

    def _refresh(self) -> None:
        self.needs_maintenance = self._engine.refresh(hurried=self._lag > BACKLOG, in_a_group=True)
        self._metrics.refreshed(self._lag + self._unreadable_lag, self._unreadable_lag)
        self._refreshed_at = time.monotonic()

    async def _run[Result](self, waits_for: str, step: Callable[..., Result], *arguments: Any) -> Result:
        with self._waiting_for(waits_for):
            return await asyncio.get_running_loop().run_in_executor(self._thread, step, *arguments)


def _fill(batch: Batch, poll: Poll) -> list[Message]:
    """Move messages from a poll to a batch."""
    messages = poll.next_messages()
    taken = messages[: batch.room]
    if not bulk.add_messages(batch, [each.value for each in taken], taken, [each.sent for each in taken]):
        taken = _add_one_by_one(batch, messages)
    for partition, last in {message.partition: message.offset for message in taken}.items():
        batch.spans[partition.source] = Span(poll.starts[partition.source], last + 1)
        poll.starts[partition.source] = last + 1
    del poll.messages[: len(taken)]
    return taken


def _add_one_by_one(batch: Batch, messages: list[Message]) -> list[Message]:
    """Returns those that it took. They stop before one whose schema cannot be had, unless that is the first."""
    taken: list[Message] = []
    try:
        for message in messages:
            if message.value is not None:
                batch.add_json(message.value, message, message.sent)
            taken.append(message)
            if batch.is_full:
                break
    except RegistryUnavailable:
        if not taken:
            raise
    return taken
