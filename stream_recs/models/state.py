"""Everything that the item models have learned, as arrays that kernels change in place."""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models import co_occurrence, factors, popularity
from stream_recs.models.arrays import Array, grown

PEARSON_NEIGHBOURS = 16
NEIGHBOUR = np.dtype([("item", "<i4"), ("score", "<f4")])


class State(NamedTuple):
    popularity: popularity.Popularity
    pairs: co_occurrence.CoOccurrence
    factors: factors.Factors
    pearson: Array  # [item, rank] NEIGHBOUR, taken from the co-rating sums
    changed: Array  # [item] the last commit that changed its neighbours
    dice: Array


def empty(factor_count: int, negative_ratio: float, seed: int) -> State:
    return State(
        popularity.empty(),
        co_occurrence.empty(),
        factors.empty(factor_count, negative_ratio),
        np.zeros((0, PEARSON_NEIGHBOURS), NEIGHBOUR),
        np.zeros(0, np.int64),
        np.array([seed], np.uint64),
    )


def with_room_for(state: State, items: int) -> State:
    def larger(model: NamedTuple, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: grown(getattr(model, name), items) for name in names}

    return state._replace(
        popularity=state.popularity._replace(**larger(state.popularity, popularity.PER_ITEM)),
        pairs=state.pairs._replace(**larger(state.pairs, co_occurrence.PER_ITEM)),
        factors=state.factors._replace(**larger(state.factors, factors.PER_ITEM)),
        **larger(state, ("pearson", "changed")),
    )
