"""Works out a shard's co-rating sums and rating totals from its users' profiles, since a sum cannot be split by user.

The ratings come by user and the sums are stored by item. So the terms pass through temporary files, and memory holds
only a few numbers for each item and the rows of one step.
"""

from collections.abc import Iterable, Iterator
from itertools import batched
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from stream_recs.models import co_ratings as sums
from stream_recs.models.arrays import Array, starts_of
from stream_recs.models.compaction import compacted
from stream_recs.models.records import INTERACTION
from stream_recs.store import co_ratings, encoding, profiles, rating_totals
from stream_recs.store.backup.claim import MAX_ROWS, Claim

USERS_AT_ONCE = 100
TERMS_AT_ONCE = 1 << 18
WORK_PER_STEP = 200_000  # terms and pairs


def write_sums(shard: Claim, users: Iterable[str], exists: Array) -> None:
    """`exists` says of each item whether it still does."""
    totals, unit = np.zeros(len(exists), rating_totals.TOTALS), 0
    counts, pairs = np.zeros((2, len(exists)), np.int64)  # [item] its terms, and at least as many as it has pairs
    with TemporaryFile() as terms_file, TemporaryFile() as places_file:
        for changes in _ratings(shard, users, exists):
            np.add.at(totals, changes.totals[:, 0], changes.totals[:, 1:])
            np.add.at(counts, changes.terms["item"], 1)
            np.add.at(pairs, changes.terms["item"], changes.terms["partners"])
            unit = int(np.gcd.reduce(changes.terms["rating"], initial=unit))
            terms_file.write(changes.terms.tobytes())
        if counts.any():
            terms, places = _mapped(terms_file, sums.TERM), _room_for(places_file, int(counts.sum()))
            terms["rating"] //= (unit := unit or 1)
            _sort_by_item(terms, places, starts := starts_of(counts))
            for items in _steps(counts + np.minimum(pairs, sums.MAX_CO_RATED)):
                chosen = places[starts[items[0]] : starts[items[-1] + 1]]
                new = compacted(items, np.zeros((7, 0), np.int64), terms, chosen, exists, sums.MAX_CO_RATED)
                rows = co_ratings.pack(new.table, new.starts, unit)
                co_ratings.write_rows(shard, dict(zip(items.tolist(), rows, strict=True)))
                shard.head.co_rated += int(new.starts[-1])
                shard.finish()
    _write_totals(shard, totals)


def _ratings(shard: Claim, users: Iterable[str], exists: Array) -> Iterator[sums.RatingChanges]:
    """What a few users at a time would add to the sums, if they gave all their ratings now."""
    for some in batched(users, USERS_AT_ONCE, strict=False):
        interactions, starts = encoding.joined(list(profiles.read(shard.store, some).whole.values()), INTERACTION)
        is_kept = exists[interactions["item"]]
        yield sums.changes(interactions[:0], np.zeros_like(starts), interactions[is_kept], starts_of(is_kept)[starts])


def _room_for(file: IO[bytes], places: int) -> Array:
    """Zeros are written first, since a full disk would end the process if it were met through the mapping."""
    for first in range(0, places, TERMS_AT_ONCE):
        file.write(np.zeros(min(TERMS_AT_ONCE, places - first), np.int64).data)
    return _mapped(file, np.dtype(np.int64))


def _mapped(file: IO[bytes], dtype: np.dtype[np.generic]) -> Array:
    file.flush()
    return np.asarray(np.memmap(file, dtype))


def _sort_by_item(terms: Array, places: Array, starts: Array) -> None:
    """A counting sort: fill `places` with those of the terms, each item's from its place in `starts` on."""
    next_free = starts.copy()
    for first in range(0, len(terms), TERMS_AT_ONCE):
        items = terms["item"][first : first + TERMS_AT_ONCE]
        order = np.argsort(items)
        in_order = items[order]
        places[next_free[in_order] + np.arange(len(order)) - np.searchsorted(in_order, in_order)] = first + order
        np.add.at(next_free, items, 1)


def _steps(work: Array) -> list[Array]:
    """The items that have any work, in runs of about WORK_PER_STEP."""
    items = np.flatnonzero(work)
    return np.split(items, np.flatnonzero(np.diff(work[items].cumsum() // WORK_PER_STEP)) + 1)


def _write_totals(shard: Claim, totals: Array) -> None:
    rated, overall = np.flatnonzero(totals[:, 0]), totals.sum(axis=0)
    for first in range(0, len(rated), MAX_ROWS):
        rating_totals.write(shard, overall, some := rated[first : first + MAX_ROWS], totals[some])
        shard.finish()
