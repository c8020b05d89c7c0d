"""Ranks the neighbours of many items at once."""

import numpy as np

from stream_recs.models import candidates
from stream_recs.models.arrays import Array
from stream_recs.models.co_occurrence import MAX_NEIGHBOURS, affinity, discount, slots_in_use, table_of
from stream_recs.models.kernel import F32, keep_best, kernel
from stream_recs.models.state import State

# `support` is the number of users who had both items.
SIMILAR = np.dtype([("item", "<i4"), ("score", "<f8"), ("support", "<i4")])


@kernel
def rank_neighbours(
    state: State, rows: Array, n: int, with_ratings: bool, space: candidates.Scratch
) -> tuple[Array, Array]:
    """Each row's `n` nearest, end to end, and the length of each list.

    The score s is the cosine of co-occurrence. `with_ratings` adds s · (1 - s) · r for a Pearson correlation of r.
    """
    lists, lengths, filled = np.empty(len(rows) * n, SIMILAR), np.zeros(len(rows), np.int64), 0
    scores, support, best = np.empty(MAX_NEIGHBOURS, F32), np.empty(MAX_NEIGHBOURS, F32), np.empty(n, np.int32)
    users = state.popularity.users
    for k, row in enumerate(rows):
        size, table, own_discount = 0, table_of(state.co_occurrence, row), discount(users[row])
        for b in range(len(table)):
            bucket = table[b]
            for s in range(slots_in_use(bucket)):
                neighbour = bucket["row"][s]
                if users[neighbour] > 0:
                    c, size = candidates.add(space, neighbour, size)
                    shared = affinity(bucket["after"][s], bucket["before"][s], bucket["users"][s])
                    scores[c] = min(shared * own_discount * discount(users[neighbour]), F32(1))
                    support[c] = bucket["users"][s]
        if with_ratings:
            for rated_alike in state.pearson[row]:
                c = space.place[rated_alike["item"]] - 1
                if c >= 0:
                    scores[c] += (1 - scores[c]) * scores[c] * rated_alike["score"]
        length = 0
        for c in range(size):
            length = keep_best(best, length, n, scores, c)
        for c in best[:length]:
            entry = lists[filled]
            entry["item"], entry["score"], entry["support"] = space.rows[c], scores[c], support[c] + 0.5
            filled += 1
        lengths[k] = length
        candidates.clear_places(space, space.rows[:size])
    return lists[:filled], lengths
