"""Finds the candidate items for one user: the neighbours of the items in their recent history.

On the way it adds up, for each candidate j, several neighbour sums over the history h₀, h₁, … (latest first):

    sum(j) = Σₖ decayᵏ · interest(hₖ) · discount(hₖ) · what hₖ's neighbours hold for j
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models import factors
from stream_recs.models.arrays import Array
from stream_recs.models.co_occurrence import MAX_SLOTS, discount, table_of
from stream_recs.models.kernel import F32, part, view
from stream_recs.models.records import PEARSON_NEIGHBOURS
from stream_recs.models.state import State

HISTORY = 40  # distinct liked items, among the user's last
LOOK_BACK = 120  # interactions
EXTRA_CANDIDATES = 512  # room for those that the history does not lead to
MAX_CANDIDATES = HISTORY * (MAX_SLOTS + PEARSON_NEIGHBOURS + 1) + EXTRA_CANDIDATES


class NeighbourSum(NamedTuple):
    """Its decay for each step back in the history, and which of a neighbour's figures it adds up."""

    decay: float
    after: float = 0
    before: float = 0
    users: float = 0
    pearson: float = 0


NEIGHBOUR_SUMS = {
    "after the last": NeighbourSum(0.1, after=1),
    "after the last few": NeighbourSum(0.6, after=1),
    "before the last few": NeighbourSum(0.6, before=1),
    "near the recent": NeighbourSum(0.9, after=1, before=1),
    "users of the last few": NeighbourSum(0.6, users=1),
    "users of the recent": NeighbourSum(0.98, users=1),
    "Pearson": NeighbourSum(0.98, pearson=1),
}
SUM_COUNT = len(NEIGHBOUR_SUMS)
_DECAY, _AFTER, _BEFORE, _USERS, _PEARSON = np.array(list(NEIGHBOUR_SUMS.values())).T.copy()
_DECAYED = np.maximum(_DECAY ** np.arange(HISTORY)[:, None], 1e-12)  # [step back, sum]


def sum_index(name: str) -> int:
    return list(NEIGHBOUR_SUMS).index(name)


class Candidates(NamedTuple):
    """What a personal signal is computed from. Items are given as rows."""

    rows: Array  # [candidate]
    history: Array  # the user's recent liked items, latest first
    user_vector: Array  # [factor]
    neighbour_sums: Array  # [sum, candidate]


class Scratch(NamedTuple):
    """Space for one user at a time."""

    history: Array  # [history] rows
    positions: Array  # [history] where each is in the user's sequence
    weights: Array  # [history, sum] how much each counts
    rows: Array  # [candidate]
    neighbour_sums: Array  # [sum, candidate]
    place: Array  # [row] its place among the candidates plus 1, or 0
    seen: Array  # [row] true for those in the user's sequence
    user: factors.UserVector


def scratch(rows: int, factor_count: int) -> Scratch:
    return Scratch(
        history=np.zeros(HISTORY, np.int32),
        positions=np.zeros(HISTORY, np.int32),
        weights=np.zeros((HISTORY, SUM_COUNT), F32),
        rows=np.zeros(MAX_CANDIDATES, np.int32),
        neighbour_sums=np.zeros((SUM_COUNT, MAX_CANDIDATES), F32),
        place=np.zeros(rows, np.int32),
        seen=np.zeros(rows, bool),
        user=factors.scratch(factor_count),
    )


@view
def recent_history(scratch: Scratch, sequence: Array, limit: int, without: int) -> Array:
    """Up to `limit` of the sequence's latest distinct liked rows, latest first, other than `without`."""
    return scratch.history[: _fill_history(scratch, sequence, limit, without)]


@part
def _fill_history(scratch: Scratch, sequence: Array, limit: int, without: int) -> int:
    size, oldest = 0, max(len(sequence) - LOOK_BACK, 0)
    for k in range(len(sequence) - 1, oldest - 1, -1):
        row = sequence[k]["item"]
        if sequence[k]["strength"] > 0 and row != without and not scratch.seen[row]:
            scratch.history[size], scratch.positions[size] = row, k
            size += 1
        scratch.seen[row] = True
        if size == limit:
            oldest = k
            break
    mark_seen(scratch, sequence[oldest:], False)
    return size


@part
def mark_seen(scratch: Scratch, sequence: Array, seen: bool) -> None:
    for k in range(len(sequence)):
        scratch.seen[sequence[k]["item"]] = seen


@part
def add(scratch: Scratch, row: int, size: int) -> tuple[int, int]:
    """Make a row one of the `size` candidates, unless it is one. Returns its place and their new number."""
    known = scratch.place[np.uint32(row)]  # written without a branch, since most of ranking is spent here
    scratch.rows[np.uint32(size)] = row
    size += known == 0
    place = known if known else size
    scratch.place[np.uint32(row)] = place
    return place - 1, size


@part
def add_neighbours(scratch: Scratch, state: State, sequence: Array, history: Array, size: int) -> int:
    """Add the history and its neighbours to the `size` candidates, with their sums. Returns their new number."""
    _weigh_history(scratch, state, sequence, history)
    sums = scratch.neighbour_sums
    for k in range(len(history)):
        weights, table = scratch.weights[k], table_of(state.co_occurrence, history[k])
        _, size = add(scratch, history[k], size)
        for s in range(len(table)):  # a free slot adds nothing, to a row that is never chosen
            place, size = add(scratch, table[s]["item"], size)
            for which in range(SUM_COUNT):
                if not _PEARSON[which]:
                    sums[which, np.uint32(place)] += weights[which] * co_occurrence_term(table[s], which)
        for neighbour in state.pearson[history[k]]:
            if neighbour["score"] > 0:
                place, size = add(scratch, neighbour["item"], size)
                for which in range(SUM_COUNT):
                    sums[which, place] += weights[which] * pearson_term(neighbour, which)
    return size


@part
def co_occurrence_term(slot: Any, which: int) -> Any:
    """What a slot of co-occurrence holds for one of the sums."""
    term = F32(0)
    if _AFTER[which]:
        term += slot["after"]
    if _BEFORE[which]:
        term += slot["before"]
    if _USERS[which]:
        term += slot["users"]
    return term


@part
def pearson_term(neighbour: Any, which: int) -> Any:
    return neighbour["score"] if _PEARSON[which] else F32(0)


@part
def _weigh_history(scratch: Scratch, state: State, sequence: Array, history: Array) -> None:
    """An item's interest is the square root of its strength over the history's mean strength."""
    total = 0.0
    for k in range(len(history)):
        total += sequence[scratch.positions[k]]["strength"]
    for k in range(len(history)):
        interest = np.sqrt(sequence[scratch.positions[k]]["strength"] * len(history) / total)
        weight = interest * discount(state.popularity.users[history[k]])
        for which in range(SUM_COUNT):
            scratch.weights[k, which] = weight * _DECAYED[k, which]


@part
def clear_places(scratch: Scratch, rows: Array) -> None:
    for row in rows:
        scratch.place[np.uint32(row)] = 0


@part
def clear_sums(scratch: Scratch, size: int) -> None:
    for which in range(SUM_COUNT):
        scratch.neighbour_sums[which, :size] = 0
