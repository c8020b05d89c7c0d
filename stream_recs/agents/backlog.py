"""Merges the partitions' messages into polls, in time order and in bounded memory."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

import msgspec

from stream_recs.agents.partition import Message, Partition
from stream_recs.errors import Unavailable

MAX_WAITING_BYTES = 64 << 20  # decompressed, over all partitions
MIN_SHARES = 4

_sort_time = attrgetter("sort_time")


@dataclass
class Poll:
    """The next messages to learn, and what remains after them."""

    messages: list[Message]
    starts: dict[str, int | None]  # by source: the offset that Redis must hold for these messages to be next
    lag: int  # how many more messages the readable partitions have
    unreadable_lag: int  # and the unreadable ones: at least 1 for each
    error: Unavailable | None = None  # which partitions are unreadable, and why
    is_stalled: bool = False  # whether nothing at all can be read
    further: Mapping[str, list[int]] = field(default_factory=dict)  # as `offsets.further_offsets` gives them

    def next_messages(self) -> list[Message]:
        """The messages from which the next batch may be made. It moves them to the front of the poll.

        That is all of them, unless some shards have a partition's first ones already. Then it is only those.
        """
        for source, offsets in self.further.items():
            until = next((offset for offset in offsets if offset > (self.starts.get(source) or 0)), None)
            if until is not None and (own := [each for each in self.messages if each.partition.source == source]):
                first = [each for each in own if each.offset < until]
                if len(first) < len(own) and (not first or first[-1].offset < until - 1):  # no record has that offset
                    first.append(msgspec.structs.replace(own[len(first)], offset=until - 1, value=None))
                moved = set(map(id, first))
                self.messages[:] = [*first, *(each for each in self.messages if id(each) not in moved)]
                return first
        return self.messages


def decode(partitions: Collection[Partition]) -> bool:
    """Decode more for the partitions that have no message waiting, oldest first. False if there is no room left."""
    room = MAX_WAITING_BYTES - sum(partition.memory for partition in partitions)
    busy = sum(partition.read_to < partition.end for partition in partitions)  # idle topics need no share
    for partition in sorted(partitions, key=_sort_time):
        # A partly decoded record batch goes on even with no room, since only finishing it frees its memory.
        if (batches := partition.undecoded) and not partition.waiting and (room > 0 or batches.is_mid_batch):
            room += partition.memory
            partition.decode(batches, MAX_WAITING_BYTES // 2 // max(busy, MIN_SHARES))
            room -= partition.memory
    return room > 0


def take_poll(partitions: Collection[Partition]) -> Poll:
    """Take the waiting messages, oldest first. Leave those that an unread message could be older than."""
    starts = {partition.source: partition.expected for partition in partitions}
    unfinished = [partition for partition in partitions if partition.waiting and partition.read_to < partition.end]
    until = min((partition.waiting[-1].sort_time for partition in unfinished), default=float("inf"))
    messages = []
    for partition in partitions:
        messages += partition.take(until)
    messages.sort(key=_sort_time)
    unreadable_lag = sum(partition.lag for partition in partitions if partition.why_unreadable)
    return Poll(messages, starts, sum(partition.lag for partition in partitions) - unreadable_lag, unreadable_lag)
