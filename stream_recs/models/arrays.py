"""The shapes that data takes between the engine and the models. Readers use them too, so no numba here."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

NO_RATING = np.iinfo(np.int32).min
RATING_UNIT = 100  # ratings are whole hundredths, so their sums are exact in any order

CLICKED, BOUGHT, DISLIKED, PAIRED = 1, 2, 4, 8

# What one user did with one item. A profile is an array of these, oldest first, and an event is one to fold in.
TOUCH = np.dtype(
    [
        ("item", "<i4"),
        ("weight", "<f4"),  # of the strongest kind of click
        ("ts", "<f8"),
        ("rating", "<i4"),
        ("rated_at", "<f8"),  # when the rating was given or withdrawn; negative if never
        ("page", "<u2"),  # ratings are paired within a page; 0 until the first rating
        ("flags", "u1"),
    ]
)

# A user's history with no name on it. An item appears again each time the user comes back to it.
TRAIL = np.dtype([("item", "<i4"), ("strength", "<f4")])

# An event that the item models learn from. Its user's trail begins at `start` and has the event at `at`.
STEP = np.dtype(
    [
        ("ts", "<f8"),
        ("start", "<i4"),
        ("earlier", "<i4"),  # where the part of the trail with an earlier time ends
        ("at", "<i4"),
        ("pause", "<f4"),  # seconds since that part ended
        ("vote", "<f4"),  # what it adds to the item's popularity
        ("pairs", "?"),  # whether it is this user's one chance to pair the item with its forerunners
        ("wanted", "?"),  # a new item that the user liked: what a list should have held
        ("joins", "?"),  # whether the item gains a user
    ]
)


def touched(touches: Array) -> Array:
    """Which touches still stand. A withdrawn rating is kept only so that a late, older one cannot return."""
    standing: Array = (touches["rating"] != NO_RATING) | (touches["flags"] & (CLICKED | DISLIKED) > 0)
    return standing


def lasting(touches: Array) -> Array:
    """Which touches keep their user and their item past the retention."""
    kept: Array = (touches["rating"] != NO_RATING) | (touches["flags"] & (BOUGHT | DISLIKED) > 0)
    return kept


def last_seen(touches: Array, starts: Array) -> Array:
    """The time of each profile's last touch, or 0."""
    times: Array = np.append(0, touches["ts"])[starts[1:]] * (np.diff(starts) > 0)
    return times


def starts_of(lengths: Any) -> Array:
    """Where each run of a ragged array begins, and last where the array ends.

    >>> starts_of([2, 0, 3])
    array([0, 2, 2, 5])
    """
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def runs_of(starts: Array) -> Array:
    """Which run each element of a ragged array is in.

    >>> runs_of(np.array([0, 2, 2, 5]))
    array([0, 0, 2, 2, 2])
    """
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def ranges(starts: Array, lengths: Array) -> Array:
    """The indices of several slices, end to end.

    >>> ranges(np.array([10, 0]), np.array([2, 3]))
    array([10, 11,  0,  1,  2])
    """
    ends = np.cumsum(lengths)
    indices: Array = np.repeat(starts - ends + lengths, lengths)
    indices += np.arange(len(indices))
    return indices


def best_first(scores: Array, n: int) -> Array:
    """The indices of the `n` highest scores. Of equal ones, the lower index wins."""
    kept = np.arange(len(scores))
    if len(scores) > n > 0:
        kept = np.flatnonzero(scores >= np.partition(scores, -n)[-n])
    return kept[np.argsort(-scores[kept], kind="stable")[:n]]


def grown(array: Array, rows: int) -> Array:
    """The array with zeros added, so that it has `rows` rows."""
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
