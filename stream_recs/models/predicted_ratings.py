"""Predicts one user's ratings. Readers use it, so this file does not import numba.

A prediction is the mean of all ratings, plus the item's bias and its drift, plus what a ridge regression on the user's
own ratings says of such an item, plus three weighted means of that regression's residuals. Nothing is trained, so a
withdrawn rating leaves no trace. Ratings here are shares of the scale, from 0 to 1, so the constants suit any scale.
"""

from typing import NamedTuple

import numpy as np

from stream_recs.models import co_ratings as sums
from stream_recs.models.arrays import Array

USER_RATINGS, ITEM_RATINGS = 200, 40  # how many of a user's latest ratings count, and of an item's for its drift

# A prior is a weight of imaginary ratings that say nothing. It draws a mean of thin evidence toward 0.
BIAS_PRIOR = 4.0
DRIFT_DECAY, DRIFT_PRIOR = 0.95, 35.0
HALF_WEIGHT_AFTER = 20  # later ratings, in the user's regression
RIDGE = np.diag([3.7, 0.11, 70.0])  # for the intercept, the item's bias and its popularity
RECENCY_POWER, RECENCY_SECONDS, RECENCY_PRIOR = 0.75, 100.0, 5.6
PEARSON_SHRINK, PEARSON_POWER, PEARSON_PRIOR = 12.0, 4, 0.2
OVERLAP_POWER, OVERLAP_PRIOR, OVERLAP_WEIGHT = 3, 0.08, 0.5


class Totals(NamedTuple):
    """The number and the sum of the ratings of each of some items, or of all items together."""

    n: Array
    sum: Array


class Rated(NamedTuple):
    """A user's latest ratings, latest first."""

    ratings: Array
    ages: Array  # in seconds
    totals: Totals  # of their items, these ratings included


class Asked(NamedTuple):
    """The items to predict."""

    totals: Totals
    latest: Array  # [item, ITEM_RATINGS] its latest ratings, latest first, and NaN where it has fewer
    co_ratings: Array  # [7, item, rated item] a table of sums, with zeros for a pair that shares no rating


def predict(overall: Totals, rated: Rated, asked: Asked) -> Array:
    mean = 0.5 + _bias(overall, 0.5)
    bias = _bias(asked.totals, mean)
    predicted: Array = mean + bias + _drift(asked.latest, mean + bias)
    if len(rated.ratings):
        by_others = Totals(rated.totals.n - 1, rated.totals.sum - rated.ratings)
        rated_bias = _bias(by_others, mean)
        taste, residuals = _regression(
            _features(rated_bias, by_others.n), rated.ratings - mean - rated_bias, _features(bias, asked.totals.n)
        )
        predicted += taste + _by_recency(residuals, rated.ages)
        predicted += _by_pearson(residuals, asked) + _by_overlap(residuals, rated, asked)
    return predicted.clip(0, 1)


def _bias(totals: Totals, mean: Array | float) -> Array:
    bias: Array = (totals.sum - totals.n * mean) / (totals.n + BIAS_PRIOR)
    return bias


def _drift(latest: Array, expected: Array) -> Array:
    """How far each item's latest ratings lie from those of all time."""
    is_given = ~np.isnan(latest)
    weights = is_given * DRIFT_DECAY ** np.arange(ITEM_RATINGS)
    return _shrunk_mean(np.where(is_given, latest - expected[:, None], 0), weights, DRIFT_PRIOR)


def _features(bias: Array, counts: Array) -> Array:
    return np.array([np.ones(len(bias)), bias, np.log1p(counts)]).T


def _regression(features: Array, targets: Array, asked_features: Array) -> tuple[Array, Array]:
    """How generous the user is, and how far they follow the crowd and favour hits.

    Returns its prediction for each asked item, and its residual for each rated one.
    """
    weights = 1 / (1 + np.arange(len(targets)) / HALF_WEIGHT_AFTER)
    centre = weights @ features / weights.sum() * (0, 1, 1)
    centred = features - centre
    weighted = centred.T * weights
    coefficients = np.linalg.solve(weighted @ centred + RIDGE, weighted @ targets)
    return (asked_features - centre) @ coefficients, targets - centred @ coefficients


def _by_recency(residuals: Array, ages: Array) -> Array:
    """Ratings that are given in one sitting are alike."""
    weights = np.arange(1, len(ages) + 1) ** -RECENCY_POWER / np.sqrt(1 + ages / RECENCY_SECONDS)
    return _shrunk_mean(residuals, weights, RECENCY_PRIOR)


def _by_pearson(residuals: Array, asked: Asked) -> Array:
    correlations = sums.similarity(asked.co_ratings, "pearson", PEARSON_SHRINK)
    return _shrunk_mean(residuals, np.maximum(correlations, 0) ** PEARSON_POWER, PEARSON_PRIOR)


def _by_overlap(residuals: Array, rated: Rated, asked: Asked) -> Array:
    """Items that have the same raters are alike, whatever the ratings were."""
    cosines = asked.co_ratings[sums.N] / np.sqrt(np.outer(asked.totals.n + 0.5, rated.totals.n + 0.5))
    return OVERLAP_WEIGHT * _shrunk_mean(residuals, np.minimum(cosines, 1) ** OVERLAP_POWER, OVERLAP_PRIOR)


def _shrunk_mean(values: Array, weights: Array, prior: float) -> Array:
    means: Array = (values * weights).sum(axis=-1) / (weights.sum(axis=-1) + prior)
    return means
