"""Co-rating sums, and the similarities that they give.

Over the ratings x, y that two items (or two users) share, six sums suffice: n, Σx, Σy, Σx², Σy², Σxy.
A table of sums has a column for each pair and these rows, after one for the pair's key. NumPy only: readers use it.
"""

from typing import NamedTuple

import numpy as np

from stream_recs.models.arrays import NO_RATING, RATING_UNIT, Array, best_first, ranges, runs_of

PAGE = 200  # a rating is paired with at most this many of its user's others, which bounds the work per event
MAX_CO_RATED = 2000

KEY, N, X, Y, XX, YY, XY = range(7)

# A rating that enters (sign 1) or leaves (-1) the sums, or stands beside one that does. Its partners are the
# `partners` shares that begin `ahead` places on.
SHARE = np.dtype([("item", "<i4"), ("rating", "<i4"), ("ahead", "<i2"), ("partners", "<i2"), ("sign", "i1")])


class RatingChanges(NamedTuple):
    shares: Array
    owners: Array  # these three have an element for each rating that was given, changed or withdrawn
    touches: Array
    standing: Array


def changes(before: Array, before_starts: Array, after: Array, after_starts: Array) -> RatingChanges:
    """What must leave and enter the sums when some profiles go from `before` to `after`."""
    old, new = before["rating"] != NO_RATING, after["rating"] != NO_RATING
    touches = np.frombuffer(before.compress(old).tobytes() + after.compress(new).tobytes(), before.dtype)
    owners = np.concatenate([runs_of(before_starts)[old], runs_of(after_starts)[new]])
    items, ratings, is_new = touches["item"].copy(), touches["rating"].copy(), np.arange(len(touches)) >= old.sum()
    page = (owners << 16 | touches["page"]) << 1 | is_new

    pair = owners << 32 | items
    order = np.argsort(pair << 1 | is_new)
    twins = np.flatnonzero(np.diff(pair[order]) == 0)
    first, second = order[twins], order[twins + 1]
    changed = np.ones(len(touches), bool)
    changed[first] = changed[second] = (ratings[first] != ratings[second]) | (page[first] + 1 != page[second])
    latest = changed.copy()
    latest[first] = False

    # Changed ratings come first in their page. They pair with all of it, and the others only with them.
    order = np.argsort(page << 1 | ~changed, kind="stable")
    starts = np.flatnonzero(np.diff(page[order], prepend=-1, append=-1))
    pages, sizes = runs_of(starts), np.diff(starts)
    changed_in = np.bincount(pages, changed[order], len(sizes))
    shares = np.empty(len(order), SHARE)
    shares["item"], shares["rating"], shares["sign"] = items[order], ratings[order], is_new[order] * 2 - 1
    shares["ahead"] = starts[pages] - np.arange(len(order))
    shares["partners"] = np.where(changed[order], sizes[pages], changed_in[pages])
    shares = shares.compress(((changed_in > 0) & (sizes > 1))[pages])
    return RatingChanges(shares, owners[latest], touches.compress(latest), is_new[latest])


def sums_of_shares(shares: Array, chosen: Array) -> Array:
    """What the `chosen` shares add to their items' sums. Keys are `item << 32 | other item`."""
    own = shares.take(chosen)
    lengths = own["partners"].astype(np.int64)
    partners = ranges(chosen + own["ahead"], lengths)
    apart = partners != np.repeat(chosen, lengths)
    partners, lengths = partners[apart], lengths - (-own["ahead"] < lengths)
    keys = np.repeat(own["item"].astype(np.int64) << 32, lengths) | shares["item"][partners]
    return sums_of(keys, np.repeat(own["rating"], lengths), shares["rating"][partners], np.repeat(own["sign"], lengths))


def sums_of(keys: Array, x: Array, y: Array, signs: Array | int = 1) -> Array:
    """A table with a column for each pair of ratings, not yet added up."""
    table = np.empty((7, len(keys)), np.int64)
    table[KEY], table[N], table[XX], table[YY] = keys, signs, x, y
    np.multiply(table[N], table[XX:XY], out=table[X:XX])
    np.multiply(table[X], table[YY], out=table[XY])
    table[XX:XY] *= table[X:XX]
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
    return table.compress(_possible(table), axis=1)


def _possible(table: Array) -> Array:
    """Past the cap a withdrawal can reach a pair that was dropped and begun anew, and leave sums no ratings have."""
    vx, vy, covariance = _moments(table)
    possible: Array = (vx >= 0) & (vy >= 0) & (covariance**2 <= vx * vy * (1 + 1e-9))
    possible &= (table[N] > 1) | (table[N] == 1) & (vx + vy == 0)
    return possible


def capped(row: Array) -> Array:
    """One item's sums, cut to the best-supported pairs. Of equals the newest items stay, so they can gain support."""
    if row.shape[1] <= MAX_CO_RATED:
        return row
    return row.take(np.sort(row.shape[1] - 1 - best_first(row[N, ::-1], MAX_CO_RATED)), axis=1)


def _moments(table: Array) -> tuple[Array, Array, Array]:
    """n² times each variance, and the covariance. In integers, so that no variance is exactly 0."""
    _, n, x, y, xx, yy, xy = table
    return (n * xx - x * x).astype(float), (n * yy - y * y).astype(float), (n * xy - x * y).astype(float)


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
        vx, vy, product = _moments(table) if metric == "pearson" else table[XX:].astype(float)
        score = np.divide(product, np.sqrt(vx * vy), out=np.zeros(len(n)), where=vx * vy > 0).clip(-1, 1)
    damped: Array = score * (n / (n + shrink))
    return damped


def weighted_means(keys: Array, weights: Array, ratings: Array, prior: float, shrink: float) -> tuple[Array, ...]:
    """Each key, its weighted mean rating drawn toward `prior`, and the index of the term that lifted it most."""
    order = np.lexsort((-weights * (ratings - prior), keys))
    unique, first = np.unique(keys[order], return_index=True)
    doubt = shrink / 10  # at the default, the prior counts as much as one perfect neighbour
    total = np.add.reduceat((weights * ratings)[order], first) + doubt * prior
    return unique, total / (np.add.reduceat(weights[order], first) + doubt) / RATING_UNIT, order[first]
