"""Co-rating sums, and the similarities that they give. Readers use them too, so this file does not import numba.

Over the ratings x, y that two items (or two users) share, six sums suffice: n, Σx, Σy, Σx², Σy², Σxy.
A table of sums has a column for each pair, and these rows after one for the pair's key.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array, ranges, runs_of
from stream_recs.models.records import NO_RATING, RATING_UNIT

PAGE = 200  # a rating is paired with at most this many of its user's others, which bounds the work per event
MAX_CO_RATED = 2000  # pairs that an item keeps

KEY, N, X, Y, XX, YY, XY = range(7)
OTHER = 0xFFFFFFFF  # a pair of items has the key `item << 32 | other item`

# A rating whose pairs enter (sign 1) or leave (-1) the sums. It is paired with each of the `partners` terms that begin
# `offset` places from it, other than itself.
TERM = np.dtype([("item", "<i4"), ("rating", "<i4"), ("offset", "<i2"), ("partners", "<i2"), ("sign", "i1")])


class RatingChanges(NamedTuple):
    terms: Array
    totals: Array  # a row for each rating that enters or leaves its item's totals: the item, ±1 and ± the rating
    # These have an element for each rating that was given, changed or withdrawn.
    owners: Array
    interactions: Array
    is_given: Array  # False if it was withdrawn


def changes(before: Array, before_starts: Array, after: Array, after_starts: Array) -> RatingChanges:
    """What must leave and enter the sums when some profiles go from `before` to `after`."""
    old, new = before["rating"] != NO_RATING, after["rating"] != NO_RATING
    items, ratings, pages = (np.append(before[name][old], after[name][new]) for name in ("item", "rating", "page"))
    owners = np.concatenate([runs_of(before_starts)[old], runs_of(after_starts)[new]])
    is_new = np.arange(len(items)) >= old.sum()
    page = (owners << 16 | pages) << 1 | is_new

    # A rating is unchanged if it is in both versions of the profile, with the same value on the same page.
    user_and_item = owners << 32 | items
    order = np.argsort(user_and_item << 1 | is_new)
    in_both = np.flatnonzero(np.diff(user_and_item[order]) == 0)
    was, now = order[in_both], order[in_both + 1]
    changed = np.ones(len(items), bool)
    changed[was] = changed[now] = (ratings[was] != ratings[now]) | (page[was] + 1 != page[now])
    latest = changed.copy()
    latest[was] = False

    # Changed ratings come first in their page. They pair with all of it, and the others only with them.
    order = np.argsort(page << 1 | ~changed, kind="stable")
    starts = np.flatnonzero(np.diff(page[order], prepend=-1, append=-1))
    pages, sizes = runs_of(starts), np.diff(starts)
    changed_in = np.bincount(pages, changed[order], len(sizes))
    terms = np.empty(len(order), TERM)
    terms["item"], terms["rating"], terms["sign"] = items[order], ratings[order], is_new[order] * 2 - 1
    terms["offset"] = starts[pages] - np.arange(len(order))
    terms["partners"] = np.where(changed[order], sizes[pages], changed_in[pages])
    terms = terms.compress(((changed_in > 0) & (sizes > 1))[pages])
    withdrawn, given = np.flatnonzero(old)[latest[~is_new]], np.flatnonzero(new)[latest[is_new]]
    interactions = np.append(before.take(withdrawn), after.take(given))
    signs = is_new[changed] * 2 - 1
    totals = np.column_stack([items[changed], signs, signs * ratings[changed]])
    return RatingChanges(terms, totals, owners[latest], interactions, is_new[latest])


def sums_of_terms(terms: Array, chosen: Array) -> Array:
    """What the `chosen` terms add to their items' sums, not yet added up."""
    own = terms.take(chosen)
    lengths = own["partners"].astype(np.int64)
    partners = ranges(chosen + own["offset"], lengths)
    is_another = partners != np.repeat(chosen, lengths)
    partners, lengths = partners[is_another], lengths - (-own["offset"] < lengths)
    keys = np.repeat(own["item"].astype(np.int64) << 32, lengths) | terms["item"][partners]
    return sums_of(keys, np.repeat(own["rating"], lengths), terms["rating"][partners], np.repeat(own["sign"], lengths))


def sums_of(keys: Array, x: Array, y: Array, signs: Array | int = 1) -> Array:
    """A table with a column for each pair of ratings, not yet added up."""
    table = np.empty((7, len(keys)), np.int64)
    table[KEY], table[N], table[X], table[Y] = keys, signs, x, y
    table[N:] = pair_sums(table[N], table[X], table[Y])
    return table


def add_up(*tables: Array) -> Array:
    """One column for each key, in the order of the keys, without the pairs that no longer share a rating."""
    table = np.concatenate(tables, axis=1)
    if not table.size:
        return table
    table = table.take(np.argsort(table[KEY]), axis=1)
    last = np.flatnonzero(np.append(table[KEY, 1:] != table[KEY, :-1], True))
    np.cumsum(table[N:], axis=1, out=table[N:])
    table = table.take(last, axis=1)
    table[N:, 1:] -= table[N:, :-1].copy()
    return table.compress(are_possible(table[N], *moments(*table[N:])), axis=1)


# The next four take numbers or arrays alike, and the compaction kernel compiles them.


def pair_sums(sign: Any, x: Any, y: Any) -> tuple[Any, ...]:
    """What one pair of ratings adds to the six sums."""
    return sign, sign * x, sign * y, sign * x * x, sign * y * y, sign * x * y


def moments(n: Any, x: Any, y: Any, xx: Any, yy: Any, xy: Any) -> tuple[Any, Any, Any]:
    """n² times the two variances and the covariance. They are worked out in integers, so a variance of 0 is exact."""
    return (n * xx - x * x) * 1.0, (n * yy - y * y) * 1.0, (n * xy - x * y) * 1.0


def are_possible(n: Any, vx: Any, vy: Any, covariance: Any) -> Any:
    """Whether real ratings could give these sums. A withdrawal from a pair that the cap once dropped may not."""
    are_consistent = (vx >= 0) & (vy >= 0) & (covariance * covariance <= vx * vy * (1 + 1e-9))
    return are_consistent & ((n > 1) | (n == 1) & (vx + vy == 0))


def correlation(vx: Any, vy: Any, product: Any) -> Any:
    """`product / √(vx · vy)`. Where either is 0 the product is too, and so is the result."""
    return np.minimum(np.maximum(product / np.sqrt(np.maximum(vx * vy, 1.0)), -1.0), 1.0)


def similarity(table: Array, metric: str, shrink: float) -> Array:
    """Pearson, Euclidean or cosine similarity for each column, times n / (n + shrink).

    >>> table = add_up(sums_of(np.zeros(3), np.array([100, 200, 300]), np.array([200, 300, 400])))
    >>> [round(similarity(table, metric, 0).item(), 4) for metric in ("pearson", "euclidean", "cosine")]
    [1.0, 0.25, 0.9926]
    """
    n = table[N]
    if metric == "euclidean":
        squares = (table[XX] + table[YY] - 2 * table[XY]) / RATING_UNIT**2
        score = 1 / (1 + (squares / n if shrink else squares))
    else:
        score = correlation(*(moments(*table[N:]) if metric == "pearson" else table[XX:].astype(float)))
    damped: Array = score * (n / (n + shrink))
    return damped


def weighted_means(keys: Array, weights: Array, ratings: Array, prior: float, shrink: float) -> tuple[Array, ...]:
    """Each key, its weighted mean rating drawn toward `prior`, and the index of the term that lifted it most."""
    order = np.lexsort((-weights * (ratings - prior), keys))
    unique, first = np.unique(keys[order], return_index=True)
    prior_weight = shrink / 10  # at the default, the prior counts as much as one perfect neighbour
    total = np.add.reduceat((weights * ratings)[order], first) + prior_weight * prior
    return unique, total / (np.add.reduceat(weights[order], first) + prior_weight) / RATING_UNIT, order[first]
