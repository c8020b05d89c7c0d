"""One user's list by a named model, packed as a cached list is, so that the same Lua applies the rules to it."""

from typing import TYPE_CHECKING

import numpy as np

from stream_recs.engine import neighbourhood
from stream_recs.models.arrays import Array, best_first
from stream_recs.store import encoding
from stream_recs.store.connection import Store

if TYPE_CHECKING:
    from stream_recs.engine.replica import Replica

DEPTH = 400
LEARNED_MODELS = ("blend", "co-occurrence", "lfm")  # these need the item models, and so numba


def rated_list(store: Store, user: str, touches: Array, model: str) -> bytes:
    """The list of a model that Redis holds all the makings of."""
    by, _, metric = model.partition("-")
    if by == "user":
        items, scores = neighbourhood.user_based(store, user, touches, metric)
        return _packed(touches, items, scores)
    if by == "item":
        return _packed(touches, *neighbourhood.item_based(store, touches, metric))
    return _packed(touches, np.zeros(0, np.int64), np.zeros(0))  # trending and popular need only what is touched


def learned_list(replica: "Replica", touches: Array, model: str) -> bytes:
    if model == "blend":
        return replica.blend_lists(touches, np.array([0, len(touches)]))[0]
    trail = replica.trail_of(touches)
    if model == "lfm":
        return _packed(touches, *replica.models.factor_scores(trail, replica.settings.lfm_popularity))
    picks = replica.models.co_occurrence_list(trail)
    because = np.append(-1, trail["item"][::-1])[picks["because"]]
    return _packed(touches, picks["item"], picks["score"], because)


def _packed(touches: Array, items: Array, scores: Array, because: Array | None = None) -> bytes:
    fresh = np.flatnonzero(~np.isin(items, touches["item"]))
    repeats = np.setdiff1d(best_first(scores, DEPTH // 4), fresh)
    best = np.concatenate([fresh[best_first(scores[fresh], DEPTH)], repeats])
    best = best[best_first(scores[best], len(best))]
    places = {item: len(touches) - k for k, item in enumerate(touches["item"].tolist())}
    extra = np.zeros(len(best), np.int64)
    if because is not None:
        extra[:] = [places.get(item, 0) for item in because[best].tolist()]
    entries = encoding.plain_entries(items[best], scores[best], extra)
    starts, lengths, no_vector = np.array([0, len(touches)]), np.array([[0, len(best)]]), np.zeros((1, 0))
    return encoding.user_lists(touches, starts, entries, lengths, no_vector)[0]
