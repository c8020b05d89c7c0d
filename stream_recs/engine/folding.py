"""Folds the log of co-ratings into the items' rows of sums, a few rows a step. Any writer can take the next step."""

from concurrent.futures import Future
from itertools import pairwise

import numpy as np

from stream_recs.engine.sync import Basis
from stream_recs.engine.threads import background
from stream_recs.models import co_ratings as sums
from stream_recs.models.arrays import Array, best_first
from stream_recs.models.state import NEIGHBOUR, PEARSON_NEIGHBOURS
from stream_recs.store import co_ratings
from stream_recs.store.head import Head
from stream_recs.store.transaction import Conflict, Transaction

PAIRS_PER_STEP = 100_000
MAX_LOG_BYTES, MAX_LOG_RECORDS = 4 << 20, 2000  # a reader of the sums reads the whole log
PEARSON_SHRINK = 10
STEPS_AHEAD = 3


def is_due(head: Head, hurried: bool) -> bool:
    """A fold may rewrite every row, so it waits until the log is a fair share of them, or until it must."""
    slack = 4 if hurried else 1
    if head.logged_bytes > slack * MAX_LOG_BYTES or head.logged_records > slack * MAX_LOG_RECORDS:
        return True
    return (
        not hurried and head.logged_records > 0 and (head.folding > 0 or 4 * head.logged_pairs + 20_000 > head.co_rated)
    )


class Fold:
    """One fold: the log's first `records` records."""

    def __init__(self, basis: Basis, head: Head) -> None:
        self.basis, (self.store, _) = basis, basis  # on another basis, Redis may have lost these records
        self.number, self.records = head.folds, head.folding or head.logged_records
        self.log = co_ratings.Log(co_ratings.read_log(self.store, self.records))
        self.items, firsts = np.unique(self.log.items, return_index=True)
        pairs = np.add.reduceat(self.log.shares["partners"][self.log.by_item].astype(np.int64), firsts)
        self.work = np.cumsum(pairs + sums.MAX_CO_RATED // 4)
        self._threads = background(2, "folding")
        self._ahead: dict[int, Future[Step]] = {}

    def is_current(self, head: Head) -> bool:
        return head.folds == self.number and head.folding in (0, self.records) and head.logged_records >= self.records

    def step_from(self, below: int) -> "Step":
        """The new rows of the next few items from `below` on. The following steps are worked out meanwhile."""
        first = int(np.searchsorted(self.items, below))
        ahead, self._ahead = self._ahead, {}
        while len(self._ahead) < STEPS_AHEAD and first < len(self.items):
            stop = int(np.searchsorted(self.work, self.work[first] + PAIRS_PER_STEP, "right"))
            items = self.items[first:stop].astype(np.int64)
            self._ahead[below] = ahead.get(below) or self._threads.submit(self._prepare, below, items)
            first, below = stop, int(items[-1]) + 1
        if not self._ahead:
            raise Conflict
        return next(iter(self._ahead.values())).result()

    def _prepare(self, below: int, items: Array) -> "Step":
        old = co_ratings.unpack(items, self.store.fields(self.store.keys.co_ratings, items.tolist()))
        table = sums.add_up(old, self.log.added_to(items))
        bounds = [*np.searchsorted(table[sums.KEY], items << 32).tolist(), table.shape[1]]
        rows = [sums.capped(table[:, start:stop]) for start, stop in pairwise(bounds)]
        growth = sum(row.shape[1] for row in rows) - old.shape[1]
        return Step(self, below, items, rows, growth, _pearson_neighbours(table, bounds))


class Step:
    def __init__(self, fold: Fold, below: int, items: Array, rows: list[Array], growth: int, pearson: Array) -> None:
        self.fold, self.below, self.items, self.growth, self.pearson = fold, below, items, growth, pearson
        self.rows = {item: row.size and co_ratings.pack(row) for item, row in zip(items.tolist(), rows, strict=True)}

    def write(self, turn: Transaction) -> None:
        fold, head, keys = self.fold, turn.head, turn.keys
        if not fold.is_current(head) or head.folded_below != self.below:
            raise Conflict
        turn.write_pairs("HSET", keys.co_ratings, (pair for pair in self.rows.items() if pair[1]))
        turn.write_all("HDEL", keys.co_ratings, (item for item, row in self.rows.items() if not row))
        head.co_rated += self.growth
        head.folding, head.folded_below = fold.records, int(self.items[-1]) + 1
        if self.items[-1] == fold.items[-1]:
            turn.write("LTRIM", keys.co_ratings_log, fold.records, -1)
            head.folds, head.folding, head.folded_below = head.folds + 1, 0, 0
            head.logged_records -= fold.records
            head.logged_pairs -= int(fold.log.shares["partners"].sum())
            head.logged_bytes -= fold.log.shares.nbytes


def _pearson_neighbours(table: Array, bounds: list[int]) -> Array:
    neighbours = np.zeros((len(bounds) - 1, PEARSON_NEIGHBOURS), NEIGHBOUR)
    telling = np.flatnonzero(table[sums.N] > 2)  # any two points lie on a line
    scores = sums.similarity(table.take(telling, axis=1), "pearson", PEARSON_SHRINK)
    others = table[sums.KEY, telling] & 0xFFFFFFFF
    for row, (start, stop) in zip(neighbours, pairwise(np.searchsorted(telling, bounds).tolist()), strict=True):
        if stop > start:
            best = start + best_first(scores[start:stop], PEARSON_NEIGHBOURS)
            row["item"][: len(best)], row["score"][: len(best)] = others[best], scores[best].clip(min=0)
    return neighbours
