"""Sends rejected events to the dead-letter topic, without letting that topic fail or stall the sender.

This sends its own Produce requests, because a bad event must cost only itself: aiokafka's producer does not cut a
message that the topic refuses, and makes its caller wait for a topic that is missing.
"""

import asyncio
import logging
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Self

from aiokafka import errors
from aiokafka.protocol.produce import ProduceRequest

from stream_recs.errors import Unavailable
from stream_recs.ingest.kafka.failures import describe_code, describe_error
from stream_recs.ingest.kafka.letters import MAX_BATCH_BYTES, Letter, pack
from stream_recs.ingest.kafka.metadata import NO_LEADER
from stream_recs.ingest.kafka.throttle import Throttle
from stream_recs.ingest.kafka.topics import Topics
from stream_recs.store.dead_letters import Reject

log = logging.getLogger(__name__)

MAX_QUEUED_BYTES = 16 << 20
SMALL_BATCH_BYTES = 1000
ALL_REPLICAS = -1
TOO_LARGE = (errors.MessageSizeTooLargeError.errno, errors.RecordListTooLargeError.errno)

# In seconds
SILENT_AFTER = 2.0  # senders stop waiting for a topic that takes longer to answer
ACKNOWLEDGE_WITHIN = 10.0
RETRY_AFTER = 0.5
REPEAT_WARNING_AFTER = TRY_FULL_SIZE_AFTER = 60.0


class DeadLetters:
    """Use it in an `async with`. While the topic takes none, letters wait in a bounded queue."""

    def __init__(self, topics: Topics) -> None:
        self._topics, self._name = topics, topics.settings.topic("dead-letters")
        self._queue: deque[Letter] = deque()
        self._queued_bytes = 0
        self._has_letters, self._changed = asyncio.Event(), asyncio.Event()
        self._destination: tuple[int, int] | None = None  # a partition and its leader, kept until they fail
        self._max_batch, self._refused_at = MAX_BATCH_BYTES, 0.0
        self._error = ""  # why the topic takes no letters
        self._throttle = Throttle(REPEAT_WARNING_AFTER)
        self._lost, self._lost_because = 0, ""  # since the last warning of it

    async def __aenter__(self) -> Self:
        self._sending = asyncio.create_task(self._send_queued())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._sending.cancel()
        self._throttle.reset("loss")
        if self._queue or self._lost:
            self._lose(len(self._queue), self._error or self._lost_because or "the sender stopped first")

    async def send(self, rejects: Sequence[Reject]) -> bool:
        """Wait for as long as the topic is taking letters, and say whether it has all of these. Raises nothing."""
        letters = [Letter.of(reject) for reject in rejects]
        for letter in letters:
            if await self._wait_until(lambda: self._queued_bytes < MAX_QUEUED_BYTES):
                self._queue.append(letter)
                self._queued_bytes += letter.memory
                self._has_letters.set()
            else:
                letter.is_stored = False
                self._lose(1, self._error)
        await self._wait_until(lambda: all(letter.is_stored is not None for letter in reversed(letters)))
        return all(letter.is_stored for letter in letters)

    async def _wait_until(self, condition: Callable[[], bool]) -> bool:
        """False if the topic fails or falls silent first."""
        while not (condition() or self._error):
            self._changed.clear()
            try:
                async with asyncio.timeout(SILENT_AFTER):
                    await self._changed.wait()
            except TimeoutError:
                if not condition():
                    self._note_error("the broker does not answer")
        return condition()

    async def _send_queued(self) -> None:
        while await self._has_letters.wait():
            try:
                await self._send_batch()
            except (Unavailable, errors.KafkaError) as error:
                self._destination = None
                self._note_error(str(error) if isinstance(error, Unavailable) else describe_error(error))
                await asyncio.sleep(RETRY_AFTER)
            if not self._queue:
                self._has_letters.clear()

    async def _send_batch(self) -> None:
        partition, node = self._destination = self._destination or await self._choose_partition()
        if time.monotonic() > self._refused_at + TRY_FULL_SIZE_AFTER:
            self._max_batch = MAX_BATCH_BYTES
        batch, count = pack(self._queue, self._max_batch)
        if not count:
            self._dequeue(1, is_stored=False)
            self._max_batch = SMALL_BATCH_BYTES  # the next letter may have a shorter origin, or meet a raised limit
            self._lose(1, "its max.message.bytes is too low for any part of one")
            return
        topics = [(self._name, [(partition, batch)])]
        request = ProduceRequest(None, ALL_REPLICAS, int(ACKNOWLEDGE_WITHIN * 1000), topics)
        reply = await self._topics.client.ask(node, request, "dead letters", ACKNOWLEDGE_WITHIN)
        ((_, ((_, error, *_),)),) = reply.topics
        if error in TOO_LARGE:  # asking for the limit would need another right, so it is found by trying
            self._max_batch, self._refused_at = len(batch) * 3 // 4, time.monotonic()
            if self._throttle.allows("size"):
                refusal = f"topic {self._name} refuses messages of {len(batch):,} bytes (max.message.bytes)"
                log.warning("%s: dead letters that do not fit are cut", refusal)
            self._changed.set()
        elif error:
            raise Unavailable(describe_code(error, "Write", self._name))
        else:
            if self._throttle.reset(self._error):
                log.info("topic %s takes dead letters again", self._name)
            self._error = ""
            self._dequeue(count, is_stored=True)

    async def _choose_partition(self) -> tuple[int, int]:
        state = (await self._topics.describe([self._name]))[self._name]
        if state.error:
            raise Unavailable(describe_code(state.error, "Write", self._name))
        if not (online := [(number, each.node) for number, each in state.leaders.items() if each.node != NO_LEADER]):
            raise Unavailable("none of its partitions has a leader")
        return random.choice(online)

    def _dequeue(self, count: int, is_stored: bool) -> None:
        for _ in range(count):
            letter = self._queue.popleft()
            letter.is_stored = is_stored
            self._queued_bytes -= letter.memory
        self._changed.set()

    def _note_error(self, error: str) -> None:
        self._error = error
        if self._throttle.allows(error):
            log.warning("topic %s takes no dead letters: %s", self._name, error)
        self._changed.set()

    def _lose(self, count: int, cause: str) -> None:
        self._lost, self._lost_because = self._lost + count, cause
        if self._throttle.allows("loss"):
            log.warning("%s of the dead letters did not reach topic %s: %s", f"{self._lost:,}", self._name, cause)
            self._lost = 0
