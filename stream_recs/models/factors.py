"""Latent factors: a user's preference for an item is the dot product of their vectors.

A user's vector is the decayed mean of their recent items' vectors, so a new user needs no training.
Clicks give only positives. Negatives are drawn on the fly from popular items that the user has not touched:
ignoring an obscure item says nothing, and ignoring a famous one does.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.kernel import F32, dot, part, uniform
from stream_recs.models.popularity import Popularity, hot_item

DECAY = 0.82
WINDOW = 12  # an event is predicted from this many on each side of it
REHEARSALS = 3  # older events of the same user that are trained on again with each new one
LEARNING_RATE = 0.4
WEIGHT_DECAY = 0.003
MEMORY = 0.999  # of past gradients, so that an old item can still change
DRAWS = 8  # tries at each negative: a user may have touched every popular item


class Factors(NamedTuple):
    vectors: Array  # [item, factor]
    effort: Array  # [item] its recent squared gradients; 0 until its vector is first used
    user: Array  # [factor] scratch: the user's vector,
    pull: Array  # [factor] its gradient,
    context: Array  # the items that it is made of,
    shares: Array  # [context] and how much each counts
    negative_ratio: float
    hot_share: float  # of the negatives; the rest are uniform, which serves only to measure what hot ones are worth


PER_ITEM = ("vectors", "effort")


def empty(size: int, negative_ratio: float) -> Factors:
    vectors, effort = np.zeros((0, size), F32), np.zeros(0, F32)
    return Factors(vectors, effort, **scratch(size), negative_ratio=float(negative_ratio), hot_share=1.0)


def scratch(size: int) -> dict[str, Array]:
    return {
        "user": np.zeros(size, F32),
        "pull": np.zeros(size, F32),
        "context": np.zeros(64, np.int32),
        "shares": np.zeros(64, F32),
    }


@part
def adopt(factors: Factors, history: Array) -> None:
    """Set `factors.user` to the vector of someone with this history, latest first."""
    share = 1.0
    for k in range(len(history)):
        factors.context[k], factors.shares[k] = history[k], share
        share *= DECAY
    _average(factors, len(history))


@part
def _average(factors: Factors, size: int) -> None:
    user, total = factors.user, F32(0)
    for k in range(size):
        total += factors.shares[k]
    user[:] = 0
    for k in range(size):
        factors.shares[k] /= np.sqrt(total)  # not the whole total: a longer history is surer
        share, vector = factors.shares[k], factors.vectors[factors.context[k]]
        for f in range(len(user)):
            user[f] += share * vector[f]


@part
def preference(factors: Factors, item: Any) -> Any:
    return dot(factors.user, factors.vectors[item])


@part
def train(factors: Factors, trail: Array, popularity: Popularity, dice: Array) -> None:
    """Learn the trail's last event, and rehearse some others."""
    at = len(trail) - 1
    for _ in range(1 + min(REHEARSALS, at)):
        size = _surround(factors, trail, at, dice)
        if size and trail[at]["strength"] != 0:
            _average(factors, size)
            factors.pull[:] = 0
            liked = trail[at]["strength"] > 0
            _judge(factors, trail[at]["item"], F32(liked), dice)
            for _ in range(int(factors.negative_ratio + uniform(dice)) if liked else 0):
                negative = hot_negative(factors, trail, popularity, dice)
                if negative >= 0:
                    _judge(factors, negative, F32(0), dice)
            steepness = dot(factors.pull, factors.pull)
            for k in range(size):
                _descend(factors, factors.context[k], factors.pull, factors.shares[k], steepness)
        at = int(uniform(dice) * len(trail))


@part
def hot_negative(factors: Factors, trail: Array, popularity: Popularity, dice: Array) -> Any:
    """A popular item that is not in the trail, or -1."""
    for _ in range(DRAWS):
        hot = uniform(dice) < factors.hot_share
        item, matches = hot_item(popularity, dice) if hot else int(uniform(dice) * len(factors.effort)), 0
        for k in range(len(trail)):
            matches += trail[k]["item"] == item
        if not matches and popularity.users[item] > 0:
            return item
    return -1


@part
def _surround(factors: Factors, trail: Array, at: int, dice: Array) -> int:
    """Make the liked items around `trail[at]` the context, and return their number."""
    size, share = 0, 1.0
    for distance in range(1, min(WINDOW + 1, len(trail))):
        for k in (at - distance, at + distance):
            if 0 <= k < len(trail) and trail[k]["strength"] > 0 and trail[k]["item"] != trail[at]["item"]:
                _wake(factors, trail[k]["item"], dice)
                factors.context[size], factors.shares[size] = trail[k]["item"], share
                size += 1
        share *= DECAY
    return size


@part
def _wake(factors: Factors, item: int, dice: Array) -> None:
    if factors.effort[item] == 0:
        factors.effort[item] = 0.1
        for f in range(len(factors.user)):
            factors.vectors[item, f] = (uniform(dice) - 0.5) * 0.1


@part
def _judge(factors: Factors, item: int, label: Any, dice: Array) -> None:
    """One step of SGD on the logistic loss for the item's vector, and its part in the user's gradient."""
    _wake(factors, item, dice)
    error = label - F32(1) / (F32(1) + np.exp(-max(preference(factors, item), F32(-30))))
    vector, pull = factors.vectors[item], factors.pull
    for f in range(len(pull)):
        pull[f] += error * vector[f]
    _descend(factors, item, factors.user, error, dot(factors.user, factors.user))


@part
def _descend(factors: Factors, item: int, direction: Array, amount: Any, steepness: Any) -> None:
    factors.effort[item] = F32(MEMORY) * factors.effort[item] + amount * amount * steepness + F32(1e-4)
    rate, vector = F32(LEARNING_RATE) / np.sqrt(factors.effort[item]), factors.vectors[item]
    keep, move = F32(1) - rate * F32(WEIGHT_DECAY) * abs(amount), rate * amount
    for f in range(len(vector)):
        vector[f] = keep * vector[f] + move * direction[f]
