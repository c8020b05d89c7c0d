"""Latent factors: a user's preference for an item is the dot product of their vectors.

A user's vector is a decayed sum of their recent items' vectors, so a new user needs no training.
Clicks give only positives. Negatives are sampled on the fly from popular items that the user has not interacted with:
ignoring an obscure item says nothing, and ignoring a popular one does.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array, aligned_zeros
from stream_recs.models.kernel import F32, part, scale_and_add, short_dot, uniform
from stream_recs.models.popularity import Popularity, draw_popular

DECAY = 0.82  # of an item's weight in the user's vector, for each step away
WINDOW = 12  # in training, an item is predicted from this many on each side of it
REHEARSALS = 3  # earlier interactions of the same user that are trained on again with each new one
LEARNING_RATE = 0.4
WEIGHT_DECAY = 0.003
GRADIENT_MEMORY = 0.999  # squared gradients decay as in RMSProp, so that an old item can still change
NEGATIVE_DRAWS = 8  # tries at each negative, since a user may have interacted with every popular item
MAX_CONTEXT = 64


class Factors(NamedTuple):
    vectors: Annotated[Array, "row", "factor"]
    squared_gradients: Annotated[Array, "row"]  # 0 until the vector is initialised
    negative_ratio: float
    popular_share: float  # of the negatives. The rest are uniform, which serves only to measure what popular ones add


class UserVector(NamedTuple):
    """Scratch space for one user."""

    vector: Array  # [factor]
    gradient: Array  # [factor]
    context: Array  # [context] the rows that the vector is made of
    weights: Array  # [context] how much each counts


def untrained(size: int, negative_ratio: float) -> Factors:
    return Factors(np.zeros((0, size), F32), np.zeros(0, F32), float(negative_ratio), popular_share=1.0)


def scratch(size: int) -> UserVector:
    context, weights = np.zeros(MAX_CONTEXT, np.int32), np.zeros(MAX_CONTEXT, F32)
    vector, gradient = aligned_zeros((2, size), np.dtype(F32))
    return UserVector(vector, gradient, context, weights)


@part
def fold_in(factors: Factors, history: Array, user: UserVector) -> None:
    """Make the vector of a user with this history, which is latest first."""
    weight = 1.0
    for k in range(len(history)):
        user.context[k], user.weights[k] = history[k], weight
        weight *= DECAY
    _sum_context(factors, user, len(history))


@part
def _sum_context(factors: Factors, user: UserVector, size: int) -> None:
    vector, total = user.vector, F32(0)
    for k in range(size):
        total += user.weights[k]
    vector[:] = 0
    for k in range(size):
        user.weights[k] /= np.sqrt(total)  # not by the whole total, so that a longer history gives a longer vector
        scale_and_add(vector, F32(1), factors.vectors[np.uint32(user.context[k])], user.weights[k])


@part
def train(factors: Factors, sequence: Array, popularity: Popularity, random_state: Array, user: UserVector) -> None:
    """Learn the last interaction of a user's sequence, and rehearse some others."""
    position = len(sequence) - 1
    for _ in range(1 + min(REHEARSALS, position)):
        size = _context_around(factors, sequence, position, random_state, user)
        if size and sequence[position]["strength"] != 0:
            _sum_context(factors, user, size)
            user.gradient[:] = 0
            liked = sequence[position]["strength"] > 0
            _learn_label(factors, sequence[position]["item"], F32(liked), random_state, user)
            for _ in range(int(factors.negative_ratio + uniform(random_state)) if liked else 0):
                negative = _sample_negative(factors, sequence, popularity, random_state)
                if negative >= 0:
                    _learn_label(factors, negative, F32(0), random_state, user)
            squared_norm = short_dot(user.gradient, user.gradient)
            for k in range(size):
                _move(factors, np.uint32(user.context[k]), user.gradient, user.weights[k], squared_norm)
        position = int(uniform(random_state) * len(sequence))


@part
def _sample_negative(factors: Factors, sequence: Array, popularity: Popularity, random_state: Array) -> Any:
    """A popular row that is not in the sequence, or -1."""
    for _ in range(NEGATIVE_DRAWS):
        if uniform(random_state) < factors.popular_share:
            row = draw_popular(popularity, random_state)
        else:
            row = int(uniform(random_state) * len(factors.vectors))
        if popularity.users[row] > 0 and not _holds(sequence, row):
            return row
    return -1


@part
def _holds(sequence: Array, row: int) -> bool:
    elements, found = sequence.view(np.int64), False  # read whole, which vectorises; the low half is the row
    for k in range(len(elements)):
        found |= elements[k] & 0xFFFFFFFF == row
    return found


@part
def _context_around(factors: Factors, sequence: Array, position: int, random_state: Array, user: UserVector) -> int:
    """Make the liked items around `sequence[position]` the user's context, and return their number."""
    size, weight = 0, 1.0
    for distance in range(1, min(WINDOW + 1, len(sequence))):
        for k in (position - distance, position + distance):
            if 0 <= k < len(sequence) and sequence[k]["strength"] > 0:
                row = sequence[k]["item"]
                if row != sequence[position]["item"]:
                    _initialise(factors, row, random_state)
                    user.context[size], user.weights[size] = row, weight
                    size += 1
        weight *= DECAY
    return size


@part
def _initialise(factors: Factors, row: int, random_state: Array) -> None:
    if factors.squared_gradients[row] == 0:
        factors.squared_gradients[row] = 0.1
        for f in range(factors.vectors.shape[1]):
            factors.vectors[row, f] = (uniform(random_state) - 0.5) * 0.1


@part
def _learn_label(factors: Factors, row: int, label: Any, random_state: Array, user: UserVector) -> None:
    """Take a gradient step on the logistic loss for the item's vector, and add its part to the user's gradient."""
    _initialise(factors, row, random_state)
    item, gradient = factors.vectors[row], user.gradient
    error = label - F32(1) / (F32(1) + np.exp(-max(short_dot(user.vector, item), F32(-30))))
    scale_and_add(gradient, F32(1), item, error)
    _move(factors, np.uint32(row), user.vector, error, short_dot(user.vector, user.vector))


@part
def _move(factors: Factors, row: Any, direction: Array, amount: Any, squared_norm: Any) -> None:
    """Move an item's vector by `amount * direction`, at a rate that falls as its squared gradients add up."""
    squares = F32(GRADIENT_MEMORY) * factors.squared_gradients[row] + amount * amount * squared_norm + F32(1e-4)
    factors.squared_gradients[row] = squares
    rate, vector = F32(LEARNING_RATE) / np.sqrt(squares), factors.vectors[row]
    scale_and_add(vector, F32(1) - rate * F32(WEIGHT_DECAY) * abs(amount), direction, rate * amount)
