"""Turns valid events into the touches that are folded into profiles."""

from collections.abc import Mapping, Sequence

import numpy as np

from stream_recs.models.arrays import BOUGHT, CLICKED, DISLIKED, NO_RATING, RATING_UNIT, TOUCH, Array

_FLAGS = {"rating": 0, "unrate": 0, "dislike": DISLIKED, "purchase": CLICKED | BOUGHT}


def as_touches(
    kinds: Sequence[str],
    items: Sequence[int],
    ratings: Sequence[float | None],
    times: Sequence[float],
    weights: Mapping[str, float],
) -> Array:
    touches = np.zeros(len(kinds), TOUCH)
    touches["item"], touches["ts"], touches["rating"], touches["rated_at"] = items, times, NO_RATING, -1
    if any(rating is not None for rating in set(ratings)):
        values = np.array(ratings, float)
        rated = ~np.isnan(values)
        touches["rating"][rated], touches["rated_at"][rated] = (
            np.rint(values[rated] * RATING_UNIT),
            touches["ts"][rated],
        )

    distinct = set(kinds)
    each = np.array(kinds, object) if len(distinct) > 1 else None
    for kind in distinct:
        these = slice(None) if each is None else each == kind
        touches["weight"][these], touches["flags"][these] = weights.get(kind, 0), _FLAGS.get(kind, CLICKED)
        if kind == "unrate":
            touches["rating"][these], touches["rated_at"][these] = NO_RATING, touches["ts"][these]
    return touches
