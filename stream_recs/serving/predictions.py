"""Reads what a predicted rating depends on. It needs no item models, and writes nothing."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stream_recs.models import co_ratings as sums
from stream_recs.models import predicted_ratings
from stream_recs.models.arrays import Array, ranges, runs_of, starts_of
from stream_recs.models.predicted_ratings import ITEM_RATINGS, USER_RATINGS, Asked, Rated, Totals
from stream_recs.models.records import NO_RATING, RATING_UNIT
from stream_recs.store import catalogue, co_ratings, profiles, raters, rating_totals, reports
from stream_recs.store.connection import Store

ITEMS_AT_ONCE = co_ratings.ROWS_PER_READ
UNKNOWN = 2**31 - 1  # a number that no item has, and so no ratings
DECIMALS = 4


class Predictor:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._logs = defaultdict[int, co_ratings.LogCopy](co_ratings.LogCopy)

    def predict(self, user: str, names: Sequence[str]) -> list[float]:
        """The user's own rating of each item, or else a prediction of it."""
        store = self.store
        with store.explained():
            if not store.settings.has_scale:  # a writer may have saved one since the store was opened
                store.adopt_settings()
            profile = profiles.read_one(store, user)
            own = profile[["item", "rating", "rated_at"]][profile["rating"] != NO_RATING]
            numbers = [UNKNOWN if item is None else item for item in catalogue.item_numbers(store, names)]
            ratings = dict(zip(own["item"].tolist(), (own["rating"] / RATING_UNIT).tolist(), strict=True))
            unrated = sorted({item for item in numbers if item not in ratings})
            if unrated:
                ratings |= zip(unrated, self._predicted(own, np.array(unrated)).tolist(), strict=True)
        return [ratings[item] for item in numbers]

    def _predicted(self, own: Array, items: Array) -> Array:
        own = own[np.argsort(own["rated_at"], kind="stable")[::-1][:USER_RATINGS]]
        overall, totals = rating_totals.read(self.store, np.append(items, own["item"]))
        asked_totals, own_totals = totals[: len(items)], totals[len(items) :]
        exists = own_totals[:, 0] > 0  # a profile keeps a deleted item until it is next written
        own, own_totals = own[exists], own_totals[exists]
        ages = np.maximum(reports.clock(self.store) - own["rated_at"], 0)
        rated = Rated(self._shares(own["rating"]), ages, self._totals(own_totals))

        shares = np.empty(len(items))
        for first in range(0, len(items), ITEMS_AT_ONCE):
            some = slice(first, first + ITEMS_AT_ONCE)
            co_rated = self._co_ratings(items[some], own["item"])
            asked = Asked(self._totals(asked_totals[some]), self._latest_ratings(items[some]), co_rated)
            shares[some] = predicted_ratings.predict(self._totals(overall), rated, asked)
        low, high = self.store.settings.scale
        return np.round(low + (high - low) * shares, DECIMALS)

    def _latest_ratings(self, items: Array) -> Array:
        _, ratings, counts = raters.read_all_shards(self.store, items, ITEM_RATINGS)
        latest = np.full((len(items), ITEM_RATINGS), np.nan)
        latest[runs_of(starts_of(counts)), -ranges(1 - counts, counts)] = self._shares(ratings)
        return latest

    def _co_ratings(self, items: Array, rated: Array) -> Array:
        """The sums of each of these items, which are in order, with each rated item."""
        dense = np.zeros((7, len(items), len(rated)), np.int64)
        if len(rated):
            (table,) = co_ratings.read_all_shards(self.store, items, self._logs)
            keys = items[:, None] << 32 | rated
            if table.size:
                found = table.take(np.searchsorted(table[sums.KEY], keys), axis=1, mode="clip")
                dense = found * (found[sums.KEY] == keys)
        return dense

    def _totals(self, totals: Array) -> Totals:
        count, total = totals.T
        return Totals(count, self._shares(total, count))

    def _shares(self, hundredths: Array, count: Array | int = 1) -> Array:
        """Ratings, or sums of `count` of them, as shares of the scale."""
        low, high = self.store.settings.scale
        shares: Array = (hundredths / RATING_UNIT - count * low) / (high - low)
        return shares
