"""Puts the journals of several shards into one order, which every replica follows.

A hub's entry gathers the shards' entries: it says how far each shard's journal is now to be played. A replica merges
those entries into the hub's own, by time, and learns the result as it would the entry of a namespace with one shard.
"""

from collections import deque
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from stream_recs.engine.items import as_totals, summed
from stream_recs.engine.registry import Registry
from stream_recs.models.activity import ITEM_SHOWINGS
from stream_recs.models.arrays import Array, grown
from stream_recs.models.records import BUYERS, EXAMPLE, RETURN, SEQUENCE, WITHDRAWAL
from stream_recs.store.journal import ITEM_CHANGE, JournalEntry, Position


class ShardJournal:
    """How far a replica has read one shard's journal, and the entries that wait to be gathered."""

    def __init__(self, position: Position) -> None:
        self.position, self.waiting = position, deque[JournalEntry]()

    @property
    def played_to(self) -> int:
        return self.position.commit - len(self.waiting)

    def accept(self, entry: JournalEntry) -> None:
        self.position = Position(self.position.commit + 1, entry.token)
        self.waiting.append(entry)

    def take(self, until: int, hub_commit: int) -> list[JournalEntry]:
        """The waiting entries up to this one.

        A shard that has lost entries gives their numbers out again. A hub's commit that gathered the lost ones does not
        gather those that were written after it.
        """
        taken, waiting = [], self.waiting
        while waiting and self.played_to < until and waiting[0].hub_commit < hub_commit:
            taken.append(waiting.popleft())
        return taken


class Gathering:
    """A replica's view of the shards. With one shard it has no journals, since the hub's is the only one."""

    def __init__(self, positions: Iterable[Position], commit: int = 0, item_count: int = 0) -> None:
        """As of this commit of the hub."""
        self.journals = list(map(ShardJournal, positions))
        self._recounted_at = np.full(item_count if self.journals else 0, commit, np.int64)  # [number] a hub's commit

    @property
    def positions(self) -> list[Position]:
        return [journal.position for journal in self.journals]

    @property
    def waiting(self) -> list[JournalEntry]:
        return [entry for journal in self.journals for entry in journal.waiting]

    def recounted_since(self, commit: int) -> Array:
        """The items whose numbers of users may have changed after this commit of the hub."""
        return np.flatnonzero(self._recounted_at > commit)

    def merged(self, entry: JournalEntry, registry: Registry) -> JournalEntry:
        """The hub's next entry after the registry's, together with all that it gathers."""
        commit, item_count = registry.commit + 1, len(registry.names) + len(entry.names)
        marks = zip(self.journals, entry.gathers, strict=True)
        gathered = [each for journal, until in marks for each in journal.take(until, commit)]

        def exist(items: Array) -> Array:
            """A shard may have used an item just as the hub removed it."""
            return np.asarray((items >= len(registry.names)) | registry.exists.take(items, mode="clip"))

        def joined(field: str, dtype: np.dtype[np.void], entries: Sequence[JournalEntry] = gathered) -> Array:
            records = np.frombuffer(b"".join(getattr(each, field) or b"" for each in entries), dtype)
            return records.compress(exist(records["item"])) if len(registry.numbers) < len(registry.names) else records

        items = as_totals(summed(joined("items", ITEM_CHANGE, [entry, *gathered])), registry, entry.removed)
        if item_count > len(self._recounted_at):
            self._recounted_at = grown(self._recounted_at, item_count * 5 // 4)
        self._recounted_at[items["item"]] = commit
        if [journal.played_to for journal in self.journals] != entry.gathers:  # lost entries may have counted any item
            self._recounted_at[:item_count] = commit

        sequences, examples = _in_time_order([run for each in gathered for run in each.training], entry.settled)
        if len(examples):
            examples = examples.compress(exist(sequences["item"][examples["position"]]))
        pearson = [each.pearson for each in gathered if each.pearson]
        is_showing = any(each.shown is not None for each in gathered)
        return msgspec.structs.replace(
            entry,
            items=items.tobytes(),
            training=[(sequences.tobytes(), examples.tobytes())],
            repeat_samples=[run for each in gathered for run in each.repeat_samples],
            returns=joined("returns", RETURN).tobytes(),
            withdrawals=joined("withdrawals", WITHDRAWAL).tobytes(),
            buyers=joined("buyers", BUYERS).tobytes(),
            order_lines=b"".join(each.order_lines for each in gathered),
            shown=_summed_showings(joined("shown", ITEM_SHOWINGS)).tobytes() if is_showing else None,
            pearson=(b"".join(own[0] for own in pearson), b"".join(own[1] for own in pearson)) if pearson else None,
        )


def _in_time_order(runs: Sequence[tuple[bytes, bytes]], settled: float) -> tuple[Array, Array]:
    """The runs' sequences end to end, and their examples by time. A stray is learned as of the clock."""
    sequences = np.frombuffer(b"".join(own for own, _ in runs), SEQUENCE)
    examples = np.frombuffer(bytearray().join(own for _, own in runs), EXAMPLE)
    lengths = np.array([len(own) // SEQUENCE.itemsize for own, _ in runs], np.int32)
    shifts = (lengths.cumsum() - lengths).repeat([len(own) // EXAMPLE.itemsize for _, own in runs])
    for field in ("start", "past_end", "position"):
        examples[field] += shifts
    examples = examples.take(np.argsort(examples["ts"], kind="stable"))
    np.minimum(examples["ts"], settled, out=examples["ts"])
    return sequences, examples


def _summed_showings(shown: Array) -> Array:
    items, which = np.unique(shown["item"], return_inverse=True)
    return np.rec.fromarrays([items, np.bincount(which, shown["showings"], len(items))], ITEM_SHOWINGS)
