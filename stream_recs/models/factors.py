"""Latent factors: a user's preference for an item is the dot product of their vectors.

A user's vector is the decayed mean of what their recent items say about taste, so a new user needs no training.
Clicks give only positives. Negatives are drawn on the fly from popular items that the user has not touched:
ignoring an obscure item says nothing, and ignoring a famous one does.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.kernel import F32, part, uniform
from stream_recs.models.popularity import Popularity, hot_item

DECAY = 0.85
LEARNING_RATE = 0.3
WEIGHT_DECAY = 0.01
MEMORY = 0.999  # of past gradients, so that an old item can still change
DRAWS = 8  # tries at each negative: a user may have touched every popular item

APPEAL, TASTE = 0, 1  # an item's vector as something to recommend, and as part of a history


class Factors(NamedTuple):
    vectors: Array  # [item, APPEAL or TASTE, factor]
    effort: Array  # [item, APPEAL or TASTE] recent squared gradients; 0 until the vector is first used
    user: Array  # [factor] scratch: the user's vector
    pull: Array  # [factor] scratch: its gradient
    negative_ratio: float


PER_ITEM = ("vectors", "effort")


def empty(size: int, negative_ratio: float) -> Factors:
    vectors, effort = np.zeros((0, 2, size), F32), np.zeros((0, 2), F32)
    return Factors(vectors, effort, np.zeros(size, F32), np.zeros(size, F32), float(negative_ratio))


@part
def share(k: int, size: int) -> Any:
    """How much the k-th latest of `size` items counts in the user's vector."""
    return F32(DECAY**k * np.sqrt((1 - DECAY) / (1 - DECAY**size)))


@part
def adopt(factors: Factors, history: Array) -> None:
    """Set `factors.user` to the vector of someone with this history, latest first."""
    user, weight = factors.user, share(0, max(len(history), 1))
    user[:] = 0
    for item in history:
        taste = factors.vectors[item, TASTE]
        for f in range(len(user)):
            user[f] += weight * taste[f]
        weight *= F32(DECAY)


@part
def dot(a: Array, b: Array) -> Any:
    total = F32(0)
    for f in range(len(a)):
        total += a[f] * b[f]
    return total


@part
def preference(factors: Factors, item: int) -> Any:
    return dot(factors.user, factors.vectors[item, APPEAL])


@part
def hot_negative(popularity: Popularity, touched: Array, dice: Array) -> Any:
    """A popular item that is not in the trail `touched`, or -1."""
    for _ in range(DRAWS):
        item, matches = hot_item(popularity, dice), 0
        for k in range(len(touched)):
            matches += touched[k]["item"] == item
        if not matches:
            return item
    return -1


@part
def train(
    factors: Factors, history: Array, item: int, liked: bool, touched: Array, popularity: Popularity, dice: Array
) -> None:
    """One step of SGD on the logistic loss: after `history` the user liked `item`, or did not."""
    for earlier in history:
        _wake(factors, earlier, dice)
    adopt(factors, history)
    factors.pull[:] = 0
    _judge(factors, item, F32(liked), dice)
    for _ in range(int(factors.negative_ratio + uniform(dice)) if liked else 0):
        negative = hot_negative(popularity, touched, dice)
        if negative >= 0:
            _judge(factors, negative, F32(0), dice)
    weight, steepness = share(0, len(history)), dot(factors.pull, factors.pull)
    for earlier in history:
        _descend(factors, earlier, TASTE, factors.pull, weight, steepness)
        weight *= F32(DECAY)


@part
def _wake(factors: Factors, item: int, dice: Array) -> None:
    if factors.effort[item, APPEAL] == 0:
        factors.effort[item, APPEAL] = factors.effort[item, TASTE] = 0.1
        for f in range(len(factors.user)):
            # Alike at first, so that items of one history start out recommending each other.
            factors.vectors[item, APPEAL, f] = factors.vectors[item, TASTE, f] = (uniform(dice) - 0.5) * 0.1


@part
def _judge(factors: Factors, item: int, label: Any, dice: Array) -> None:
    _wake(factors, item, dice)
    error = label - F32(1) / (F32(1) + np.exp(-max(preference(factors, item), F32(-30))))
    appeal, pull = factors.vectors[item, APPEAL], factors.pull
    for f in range(len(pull)):
        pull[f] += error * appeal[f]
    _descend(factors, item, APPEAL, factors.user, error, dot(factors.user, factors.user))


@part
def _descend(factors: Factors, item: int, role: int, direction: Array, amount: Any, steepness: Any) -> None:
    effort = F32(MEMORY) * factors.effort[item, role] + amount * amount * steepness + F32(1e-4)
    factors.effort[item, role] = effort
    rate, vector = F32(LEARNING_RATE) / np.sqrt(effort), factors.vectors[item, role]
    keep, move = F32(1) - rate * F32(WEIGHT_DECAY) * abs(amount), rate * amount
    for f in range(len(vector)):
        vector[f] = keep * vector[f] + move * direction[f]
