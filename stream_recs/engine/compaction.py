"""Compacts the log of co-ratings into the items' rows of sums, a few rows a step. Any writer can take the next step."""

from concurrent.futures import Future
from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_recs.engine.sync import Sync
from stream_recs.engine.threads import background
from stream_recs.models import co_ratings as sums
from stream_recs.models.arrays import Array
from stream_recs.models.compaction import Compacted, compacted
from stream_recs.store import co_ratings, journal
from stream_recs.store.head import Head
from stream_recs.store.journal import JournalEntry
from stream_recs.store.transaction import Transaction, TryAgain

PAIRS_PER_STEP = 150_000
STEPS_AHEAD = 3
MAX_LOG_BYTES, MAX_LOG_RECORDS = 4 << 20, 2000  # a reader of the sums reads the whole log


def is_due(head: Head, hurried: bool) -> bool:
    """A compaction may rewrite every row, so it waits until the log is a fair share of them, or until it must."""
    slack = 4 if hurried else 1
    if head.logged_bytes > slack * MAX_LOG_BYTES or head.logged_records > slack * MAX_LOG_RECORDS:
        return True
    is_worthwhile = head.compacting > 0 or 4 * head.logged_pairs + 20_000 > head.co_rated
    return is_worthwhile and head.logged_records > 0 and not hurried


class Step(NamedTuple):
    items: Array
    rows: list[bytes]
    added_pairs: int
    pearson: Array


class Compaction:
    """One pass over the items, which adds the log's first `records` records to their rows."""

    def __init__(self, sync: Sync, head: Head, index: int) -> None:
        """`head` is that of the shard with this index."""
        self._shard = sync.session.part(index)
        self._sync, self._basis = sync, sync.basis  # on another basis, Redis may have lost these records
        self._number, self._records = head.compactions, head.compacting or head.logged_records
        self._log = log = co_ratings.Log(co_ratings.read_log(self._shard, self._records))
        self._unit = int(np.gcd.reduce(np.unique(log.terms["rating"]))) or 1
        self._items, firsts = np.unique(log.items, return_index=True)
        pairs = np.add.reduceat(log.terms["partners"][log.by_item].astype(np.int64), firsts)
        self._work = np.cumsum(pairs + sums.MAX_CO_RATED // 2)  # with a guess at the size of each stored row
        self._threads = background(2, "compaction")
        self._ahead: dict[int, Future[Step]] = {}  # by the `compacted_below` that each starts from
        self._terms_by_unit: dict[int, Array] = {}

    def is_current(self, head: Head) -> bool:
        is_same_log = head.compactions == self._number and head.logged_records >= self._records
        return self._basis == self._sync.basis and is_same_log and head.compacting in (0, self._records)

    def take_step(self, below: int) -> bool:
        """Write the next few rows from item `below` on, with their Pearson neighbours. True if there are more."""
        step, replica = self._computed(below), self._sync.replica
        with self._sync.transaction(self._shard.index) as transaction:
            if not self.is_current(transaction.head) or transaction.head.compacted_below != below:
                raise TryAgain
            self.write(transaction, step)
            pearson = step.items.tobytes(), step.pearson.tobytes()
            entry = JournalEntry(transaction.head.token, transaction.token, *replica.registry.clock, pearson=pearson)
            journal.append(transaction, entry)
        replica.accept(entry, self._shard.index)
        return transaction.head.compacting > 0

    def write(self, transaction: Transaction, step: Step) -> None:
        head, names = transaction.head, self._sync.replica.registry.names
        rows = zip(step.items.tolist(), step.rows, strict=True)
        co_ratings.write_rows(transaction, {item: row for item, row in rows if names[item] is not None})
        head.co_rated = max(head.co_rated + step.added_pairs, 0)
        head.compacting, head.compacted_below = self._records, int(step.items[-1]) + 1
        if step.items[-1] == self._items[-1]:
            co_ratings.trim_log(transaction, self._records, self._log.terms)
            head.compactions, head.compacting, head.compacted_below = head.compactions + 1, 0, 0

    def _computed(self, below: int) -> Step:
        """The step that starts from `below`. The following ones are computed meanwhile, on other threads."""
        first = int(np.searchsorted(self._items, below))
        started, self._ahead = self._ahead, {}
        while len(self._ahead) < STEPS_AHEAD and first < len(self._items):
            stop = int(np.searchsorted(self._work, self._work[first] + PAIRS_PER_STEP, "right"))
            items = self._items[first:stop].astype(np.int64)
            self._ahead[below] = started.get(below) or self._threads.submit(self._compute, items)
            first, below = stop, int(items[-1]) + 1
        if not self._ahead:
            raise TryAgain
        return next(iter(self._ahead.values())).result()

    def _compute(self, items: Array) -> Step:
        """Pearson neighbours come from the sums of all shards, so the last shard to compact leaves them complete."""
        rows = {shard: co_ratings.read_rows(shard, items) for shard in self._shard.shards}
        unit = co_ratings.common_unit(list(chain(*rows.values())), self._unit)
        tables = {shard: co_ratings.unpack(items, own, unit) for shard, own in rows.items()}
        old = tables[self._shard]
        new = self._compacted(items, old, unit)
        overall = new if len(tables) == 1 else self._compacted(items, sums.add_up(*tables.values()), unit)
        added_pairs = int(new.starts[-1]) - old.shape[1]
        return Step(items, co_ratings.pack(new.table, new.starts, unit), added_pairs, overall.pearson)

    def _compacted(self, items: Array, old: Array, unit: int) -> Compacted:
        exists = self._basis[1].registry.exists
        if max(self._items[-1], (old[sums.KEY] & sums.OTHER).max(initial=0)) >= len(exists):
            raise TryAgain  # another writer has got ahead, and the kernel must not meet items that are unknown here
        return compacted(items, old, self._terms_in(unit), self._log.terms_of(items), exists, sums.MAX_CO_RATED)

    def _terms_in(self, unit: int) -> Array:
        if unit not in self._terms_by_unit:
            terms = self._log.terms.copy()
            terms["rating"] //= unit
            self._terms_by_unit[unit] = terms
        return self._terms_by_unit[unit]
