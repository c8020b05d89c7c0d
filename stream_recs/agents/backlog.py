"""Messages that have been read and not yet learned, how many may be held, and the order to learn them in."""

import time
from bisect import bisect_right
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from operator import attrgetter

import msgspec

from stream_recs.errors import Unavailable
from stream_recs.ingest.kafka.fetching import TopicPartition
from stream_recs.ingest.kafka.records import RECORD_OVERHEAD, Batches, Record

MAX_WAITING_BYTES = 64 << 20  # decompressed, over all partitions
OPEN_BATCH_BYTES = 8 << 20  # about what it takes to stand in the middle of a large compressed batch

# In seconds
WAIT_FOR_STRAGGLER = 1.0  # for which a partition that sends nothing may hold up the others
AWAY_AFTER = 3.0  # of silence; a leader that hands over in good order takes less
RETRY_DAMAGE_AFTER = 1.0  # another leader may have a sound copy


class Message(msgspec.Struct, gc=False):
    """Also its own origin, which is put into words only if it is rejected."""

    partition: "Partition"
    offset: int
    value: bytes | None
    sent: float
    rank: float  # `sent`, made never to fall within a partition, so that sorting keeps each in order

    def __str__(self) -> str:
        return f"{self.partition}@{self.offset}"


_rank, _value = attrgetter("rank"), attrgetter("value")


def _memory(messages: list[Message]) -> int:
    return RECORD_OVERHEAD * len(messages) + sum(map(len, filter(None, map(_value, messages))))


@dataclass(eq=False)
class Partition:
    """Its messages are first `fetched`, as the broker sent them, then `waiting`, decoded, and then taken."""

    topic: str
    topic_id: str
    number: int
    expected: int | None = None  # what Redis will hold once all that was taken is committed
    read_to: int = 0  # the offset after the last one decoded
    end: int = 0  # and after the last one that the broker is known to have
    rank: float = 0.0  # of the last one decoded
    fetched: Batches | None = None
    fetched_at: float = 0.0
    waiting: list[Message] = field(default_factory=list)
    is_answered: bool = False  # whether a leader has answered for it yet
    silent_for: float = 0.0  # seconds for which it has needed an answer
    trouble: str = ""  # why the last request brought none
    retry_at: float = 0.0
    _damage: str = ""  # why the batch at `read_to` cannot be decoded
    _waiting_bytes: int = 0
    _emptied_at: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"

    @property
    def key(self) -> TopicPartition:
        return self.topic, self.number

    @property
    def source(self) -> str:
        """Its name among the offsets in Redis."""
        return f"kafka:{self.topic}:{self.topic_id}:{self.number}"

    def is_namesake(self, source: str) -> bool:
        """Whether a source is this partition, of any topic that has had this name."""
        return source.startswith(f"kafka:{self.topic}:") and source.endswith(f":{self.number}")

    @property
    def outage(self) -> str:
        """Why it cannot be read, if it cannot."""
        if self.silent_for >= AWAY_AFTER:
            return self.trouble or "its leader does not answer"
        return self._damage

    @property
    def lag(self) -> int:
        """At least 1 while its end is not known."""
        known = len(self.waiting) + max(self.end - self.read_to, 0)
        return known if self.is_answered and not self.outage else max(known, 1)

    @property
    def memory(self) -> int:
        return self._waiting_bytes + (OPEN_BATCH_BYTES if self.fetched and self.fetched.is_mid_batch else 0)

    @property
    def straggles(self) -> bool:
        """Whether its next messages are on their way, and may be older than those of the other partitions."""
        on_their_way = not (self.waiting or self.trouble or self.outage) and self.read_to < self.end
        return on_their_way and time.monotonic() < self._emptied_at + WAIT_FOR_STRAGGLER

    def answered(self, end: int) -> None:
        self.end, self.is_answered, self.silent_for, self.trouble = end, True, 0.0, ""

    def fail(self, trouble: str, retry_after: float) -> None:
        self.trouble, self.retry_at = trouble, time.monotonic() + retry_after

    def damaged(self, damage: str) -> None:
        self._damage, self.retry_at = damage, time.monotonic() + RETRY_DAMAGE_AFTER

    def decode(self, batches: Batches, max_bytes: int) -> None:
        self.add(batches.read(max_bytes), batches.position)
        self.fetched, self._emptied_at = None if batches.is_done else batches, time.monotonic()
        if batches.damage:
            self.damaged(batches.damage)

    def add(self, records: Iterable[Record], position: int) -> None:
        """Take records, after which it stands at `position`."""
        now, rank, waiting = time.time(), self.rank, self.waiting
        for offset, timestamp, value in records:
            sent = timestamp / 1000 if timestamp > 0 else now
            if sent > rank:
                rank = sent if sent < now else max(now, rank)
            waiting.append(Message(self, offset, value, sent, rank))
        # Transaction markers, compaction and retention leave offsets with no record. An empty message moves past them.
        if position != (waiting[-1].offset + 1 if waiting else self.expected or 0):
            waiting.append(Message(self, position - 1, None, now, rank))
        if position != self.read_to:
            self._damage = ""
        self.rank, self.read_to, self._waiting_bytes = rank, position, _memory(waiting)

    def take(self, until: float) -> list[Message]:
        count = bisect_right(self.waiting, until, key=_rank)
        taken, self.waiting = self.waiting[:count], self.waiting[count:]
        if taken:
            self.expected, self._emptied_at = taken[-1].offset + 1, time.monotonic()
            self._waiting_bytes = self._waiting_bytes - _memory(taken) if self.waiting else 0
        return taken


@dataclass
class Fetch:
    messages: list[Message]
    starts: dict[str, int | None]  # the offset that Redis must hold for each source, or the messages do not follow on
    lag: int  # how many more can be read
    out_of_reach: int  # and how many wait where they cannot: at least 1 for each such partition
    outage: Unavailable | None = None  # which those are, and why
    is_stalled: bool = False  # whether nothing at all can be read


def decode(partitions: Collection[Partition]) -> bool:
    """Decode more for the partitions that have no message waiting, oldest first. False if there is no room left."""
    room = MAX_WAITING_BYTES - sum(partition.memory for partition in partitions)
    for partition in sorted(partitions, key=_rank):
        # A batch that is open goes on regardless, since only finishing it frees its room.
        if (batches := partition.fetched) and not partition.waiting and (room > 0 or batches.is_mid_batch):
            room += partition.memory
            partition.decode(batches, MAX_WAITING_BYTES // 2 // len(partitions))
            room -= partition.memory
    return room > 0


def take_fetch(partitions: Collection[Partition]) -> Fetch:
    """The waiting messages, oldest first, as far as no unread message can be older."""
    starts = {partition.source: partition.expected for partition in partitions}
    unfinished = [partition for partition in partitions if partition.waiting and partition.read_to < partition.end]
    until = min((partition.waiting[-1].rank for partition in unfinished), default=float("inf"))
    messages = []
    for partition in partitions:
        messages += partition.take(until)
    messages.sort(key=_rank)
    out_of_reach = sum(partition.lag for partition in partitions if partition.outage)
    return Fetch(messages, starts, sum(partition.lag for partition in partitions) - out_of_reach, out_of_reach)
