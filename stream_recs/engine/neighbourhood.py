"""Similar items, similar users, and the user-based and item-based recommendations, on demand from the stored sums."""

from typing import NamedTuple

import numpy as np

from stream_recs.models import co_ratings as sums
from stream_recs.models.arrays import Array, best_first
from stream_recs.models.records import INTERACTION, NO_RATING, RATING_UNIT
from stream_recs.store import co_ratings, encoding, profiles, raters
from stream_recs.store.connection import Store

MAX_LIKE_MINDED = 2000


class Neighbours(NamedTuple):
    keys: Array
    scores: Array
    support: Array

    def best(self, n: int) -> Neighbours:
        """The `n` most similar of those that are similar at all."""
        chosen = best_first(self.scores, n)
        return self.only(chosen[self.scores[chosen] > 0])

    def only(self, chosen: Array) -> Neighbours:
        return Neighbours(*(column[chosen] for column in self))


def of_item(store: Store, item: int, metric: str) -> Neighbours:
    (table,) = co_ratings.read_all_shards(store, np.array([item]))
    return Neighbours(
        table[sums.KEY] & sums.OTHER, sums.similarity(table, metric, store.settings.shrink), table[sums.N]
    )


def of_user(store: Store, user: str, profile: Array, metric: str) -> Neighbours:
    """Its keys are the other users' ids, as bytes."""
    own = _latest_ratings(profile)
    others, theirs, counts = raters.read_all_shards(store, own["item"])
    numbers = {user.encode(): 0}
    keys = np.array([numbers.setdefault(other, len(numbers)) for other in others], np.int64)
    table = sums.add_up(sums.sums_of(keys, np.repeat(own["rating"], counts), theirs)[:, keys > 0])
    names = np.array(list(numbers), object)[table[sums.KEY]]
    return Neighbours(names, sums.similarity(table, metric, store.settings.shrink), table[sums.N])


def user_based(store: Store, user: str, profile: Array, metric: str) -> tuple[Array, Array]:
    """Items, and the similarity-weighted mean of other users' ratings of each."""
    others = of_user(store, user, profile, metric).best(MAX_LIKE_MINDED)
    stored = profiles.read_all_shards(store, [other.decode() for other in others.keys.tolist()])
    theirs, starts = encoding.joined(stored, INTERACTION)
    rated = theirs["rating"] != NO_RATING
    weights = np.repeat(others.scores, np.diff(starts))[rated]
    items, means, _ = _means(store, theirs["item"][rated], weights, theirs["rating"][rated])
    return items, means


def item_based(store: Store, profile: Array, metric: str) -> tuple[Array, Array, Array]:
    """Items, the similarity-weighted mean of the user's ratings of their neighbours, and the one that did most."""
    own = np.sort(_latest_ratings(profile), order="item")
    tables = co_ratings.read_all_shards(store, own["item"].astype(np.int64))
    table = np.concatenate([np.empty((7, 0), np.int64), *tables], axis=1)
    weights = sums.similarity(table, metric, store.settings.shrink)
    keys = table[sums.KEY, weights > 0]
    ratings = own["rating"][np.searchsorted(own["item"], keys >> 32)]
    items, means, strongest = _means(store, keys & sums.OTHER, weights[weights > 0], ratings)
    return items, means, keys[strongest] >> 32


def _latest_ratings(profile: Array) -> Array:
    rated: Array = profile[profile["rating"] != NO_RATING]
    return rated[-sums.PAGE :]


def _means(store: Store, items: Array, weights: Array, ratings: Array) -> tuple[Array, ...]:
    middle = (store.settings.rating_min + store.settings.rating_max) / 2 * RATING_UNIT
    return sums.weighted_means(items, weights, ratings, middle, store.settings.shrink)
