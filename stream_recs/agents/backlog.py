"""Messages that have been read and not yet learned, and the order to learn them in."""

import time
from bisect import bisect_right
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import msgspec

WAIT_FOR_STRAGGLER = 1.0  # seconds for which a partition that sends nothing may hold up the others


class Message(msgspec.Struct, gc=False):
    """Also its own origin, which is put into words only if it is rejected."""

    partition: "Partition"
    offset: int
    value: bytes | None
    sent: float
    rank: float  # `sent`, made never to fall within a partition, so that sorting keeps each in order

    def __str__(self) -> str:
        return f"{self.partition}@{self.offset}"


_rank = attrgetter("rank")


@dataclass(eq=False)
class Partition:
    topic: str
    number: int
    source: str  # its name among the offsets in Redis
    expected: int | None  # what Redis will hold once all that was taken is committed
    read_to: int  # the offset after the last one read
    end: int  # and after the last one that the broker is known to have
    waiting: list[Message] = field(default_factory=list)
    _emptied_at: float = field(default_factory=time.monotonic)
    _rank: float = 0.0

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"

    @property
    def lag(self) -> int:
        return len(self.waiting) + max(self.end - self.read_to, 0)

    @property
    def straggles(self) -> bool:
        """Whether its next messages are on their way, and may be older than those of the other partitions."""
        on_their_way = not self.waiting and self.read_to < self.end
        return on_their_way and time.monotonic() < self._emptied_at + WAIT_FOR_STRAGGLER

    def add(self, records: Iterable[Any], position: int) -> None:
        """Take aiokafka's records, after which it stands at `position`."""
        now, rank, waiting = time.time(), self._rank, self.waiting
        for record in records:
            sent = record.timestamp / 1000 if record.timestamp > 0 else now
            if sent > rank:
                rank = sent if sent < now else max(now, rank)
            waiting.append(Message(self, record.offset, record.value, sent, rank))
        # Transaction markers, compaction and retention leave offsets with no record. An empty message moves past them.
        if position != (waiting[-1].offset + 1 if waiting else self.expected or 0):
            waiting.append(Message(self, position - 1, None, now, rank))
        self._rank, self.read_to = rank, position

    def take(self, until: float) -> list[Message]:
        count = bisect_right(self.waiting, until, key=_rank)
        taken, self.waiting = self.waiting[:count], self.waiting[count:]
        if taken:
            self.expected, self._emptied_at = taken[-1].offset + 1, time.monotonic()
        return taken


@dataclass
class Fetch:
    messages: list[Message]
    starts: dict[str, int | None]  # the offset that Redis must hold for each source, or the messages do not follow on
    lag: int  # how many more there are


def take_fetch(partitions: Collection[Partition]) -> Fetch:
    """The waiting messages, oldest first, as far as no unread message can be older."""
    starts = {partition.source: partition.expected for partition in partitions}
    unfinished = [partition for partition in partitions if partition.waiting and partition.read_to < partition.end]
    until = min((partition.waiting[-1].rank for partition in unfinished), default=float("inf"))
    messages = []
    for partition in partitions:
        messages += partition.take(until)
    messages.sort(key=_rank)
    return Fetch(messages, starts, sum(partition.lag for partition in partitions))
