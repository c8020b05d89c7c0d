"""Adds logged terms to items' co-rating sums, many at once, and finds each item's Pearson neighbours on the way.

It gives what `co_ratings.add_up` gives a reader, without sorting every pair of ratings.
"""

from typing import NamedTuple

import numpy as np

from stream_recs.models import co_ratings, simd
from stream_recs.models.arrays import Array
from stream_recs.models.co_ratings import KEY, OTHER, XX, XY, YY, N, X, Y
from stream_recs.models.kernel import keep_best, kernel, part
from stream_recs.models.records import PEARSON_NEIGHBOUR, PEARSON_NEIGHBOURS

PEARSON_SHRINK = 10
MIN_PEARSON_SUPPORT = 3  # any two points lie on a line

_pair_sums, _moments = part(co_ratings.pair_sums), part(co_ratings.moments)
_are_possible, _correlation = part(co_ratings.are_possible), part(co_ratings.correlation)


class Compacted(NamedTuple):
    table: Array  # the items' sums, one item after another, with the other item's number as the key
    starts: Array  # [item] where its columns begin
    pearson: Array  # [item, rank] PEARSON_NEIGHBOUR


class _Accumulator(NamedTuple):
    """One item's sums while they are added up."""

    place: Array  # [other item] its place in `sums` plus 1, or 0
    has_place: Array  # [other item // 64] the same as a bit set, which yields the items in order
    sums: Array  # [place, row of a table]


def compacted(items: Array, old: Array, terms: Array, chosen: Array, exists: Array, cap: int) -> Compacted:
    """The sums of `items` once `terms[chosen]` are added to the table `old`. All three are in the order of the items.

    Pairs with an item that no longer `exists` are dropped, and an item keeps its `cap` best-supported pairs.
    """
    old_starts = np.append(np.searchsorted(old[KEY], items << 32), old.shape[1])
    term_starts = np.append(np.searchsorted(terms["item"][chosen], items), len(chosen))
    added = np.add.reduceat(terms["partners"][chosen].astype(np.int64), term_starts[:-1])
    most_pairs = np.minimum(np.diff(old_starts) + added, len(exists))
    accumulator = _Accumulator(
        np.zeros(len(exists), np.int32),
        np.zeros(len(exists) // 64 + 1, np.uint64),
        np.zeros((most_pairs.max(), 7), np.int64),
    )
    out = Compacted(
        np.empty((7, np.minimum(most_pairs, cap).sum()), np.int64),
        np.zeros(len(items) + 1, np.int64),
        np.zeros((len(items), PEARSON_NEIGHBOURS), PEARSON_NEIGHBOUR),
    )
    _compact_each(old, old_starts, terms, chosen, term_starts, exists, cap, accumulator, out)
    return out


@kernel
def _compact_each(
    old: Array,
    old_starts: Array,
    terms: Array,
    chosen: Array,
    term_starts: Array,
    exists: Array,
    cap: int,
    accumulator: _Accumulator,
    out: Compacted,
) -> None:
    sums, room = accumulator.sums, len(accumulator.sums)
    order, support, scores = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    best = np.empty(PEARSON_NEIGHBOURS, np.int64)
    for k in range(len(old_starts) - 1):
        size = 0
        for c in range(old_starts[k], old_starts[k + 1]):
            pair = old[N, c], old[X, c], old[Y, c], old[XX, c], old[YY, c], old[XY, c]
            size = _add(accumulator, size, old[KEY, c] & OTHER, pair)
        for t in chosen[term_starts[k] : term_starts[k + 1]]:
            first, sign, x = t + terms[t]["offset"], np.int64(terms[t]["sign"]), terms[t]["rating"]
            for p in range(first, first + terms[t]["partners"]):
                if p != t:
                    size = _add(accumulator, size, terms[p]["item"], _pair_sums(sign, x, terms[p]["rating"]))

        count = _take_in_order(accumulator, exists, order, support, scores)
        neighbours = 0
        for c in range(count):
            if scores[c] > 0:
                neighbours = keep_best(best, neighbours, PEARSON_NEIGHBOURS, scores, c)
        for rank in range(neighbours):
            neighbour = out.pearson[k, rank]
            neighbour["item"], neighbour["score"] = sums[order[best[rank]], KEY], scores[best[rank]]
        out.starts[k + 1] = _write_capped(sums, order[:count], support[:count], cap, out.table, out.starts[k])
        sums[:size] = 0


@part
def _add(accumulator: _Accumulator, size: int, other: int, pair: tuple[int, ...]) -> int:
    """Add six sums to those with `other`. Returns the new number of pairs."""
    known = accumulator.place[np.uint32(other)]
    size += int(known == 0)
    place = known if known else size
    accumulator.place[np.uint32(other)] = place
    accumulator.has_place[np.uint32(other >> 6)] |= np.uint64(1) << np.uint64(other & 63)
    sums = accumulator.sums[np.uint32(place - 1)]
    sums[KEY] = other
    for s in range(6):
        sums[N + s] += pair[s]
    return size


@part
def _take_in_order(accumulator: _Accumulator, exists: Array, order: Array, support: Array, scores: Array) -> int:
    """List the valid pairs by item: their places, their n and their Pearson scores. Returns their number."""
    count = 0
    for w in range(len(accumulator.has_place)):
        word, accumulator.has_place[w] = accumulator.has_place[w], 0
        while word:
            other = w * 64 + simd.lowest_bit(word)
            word &= word - np.uint64(1)
            place, accumulator.place[other] = accumulator.place[other] - 1, 0
            sums = accumulator.sums[np.uint32(place)]
            n = sums[N]
            vx, vy, covariance = _moments(n, sums[X], sums[Y], sums[XX], sums[YY], sums[XY])
            order[count], support[count], scores[count] = place, n, 0
            if n >= MIN_PEARSON_SUPPORT:
                scores[count] = _correlation(vx, vy, covariance) * n / (n + PEARSON_SHRINK)
            count += exists[other] & _are_possible(n, vx, vy, covariance)
    return count


@part
def _write_capped(sums: Array, order: Array, support: Array, cap: int, table: Array, column: int) -> int:
    """Write the `cap` best-supported pairs from `column` on, and return where they end.

    Of pairs with equal support the newest items stay, so that they can gain more.
    """
    too_high = 1
    while _count_from(support, too_high) >= cap:
        too_high *= 2
    least = too_high // 2
    while too_high - least > 1:  # bisect for the highest support that `cap` pairs reach
        middle = (least + too_high) // 2
        least, too_high = (middle, too_high) if _count_from(support, middle) >= cap else (least, middle)
    ties_to_drop = _count_from(support, least) - cap
    for c in range(len(order)):
        if support[c] == least and ties_to_drop > 0:
            ties_to_drop -= 1
        elif support[c] >= least:
            for row in range(7):
                table[row, column] = sums[order[c], row]
            column += 1
    return column


@part
def _count_from(values: Array, least: int) -> int:
    count = 0
    for k in range(len(values)):
        count += values[k] >= least
    return count
