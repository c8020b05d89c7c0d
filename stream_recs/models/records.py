"""The records that pass between the engine and the models. Readers use them too, so this file does not import numba.

They are stored in Redis as they are, so changing their layout needs a migration.
"""

import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.flags import BOUGHT, CLICKED, DISLIKED

NO_RATING = np.iinfo(np.int32).min
RATING_UNIT = 100  # ratings are whole hundredths, so their sums are exact in any order

# What one user did with one item. A profile is an array of these, one for each item, oldest first.
INTERACTION = np.dtype(
    [
        ("item", "<i4"),
        ("weight", "<f4"),  # of the strongest kind
        ("ts", "<f8"),
        ("rating", "<i4"),
        ("rated_at", "<f8"),  # when the rating was given or withdrawn; negative if never
        ("page", "<u2"),  # ratings are paired only within a page; 0 until the first rating
        ("flags", "u1"),
    ]
)

# A sequence is a user's history without their id. An item appears again each time the user comes back to it.
# `strength` says how much they like it, on the scale of the kinds' weights, and is negative if they do not.
SEQUENCE = np.dtype([("item", "<i4"), ("strength", "<f4")])

# A training example. Its positions refer to an array that holds the sequences of a commit's users, end to end.
EXAMPLE = np.dtype(
    [
        ("ts", "<f8"),
        ("start", "<i4"),  # where its user's sequence begins
        ("past_end", "<i4"),  # where the part of the sequence with an earlier time ends
        ("position", "<i4"),  # where the example's own item is
        ("pause", "<f4"),  # seconds since the user's previous interaction
        ("weight", "<f4"),  # what it adds to the item's decayed counts
        ("co_occurs", "?"),  # whether to count the item with the user's previous ones, which happens once for a user
        ("is_target", "?"),  # whether a list should have held the item: it is new to the user, and they liked it
        ("adds_user", "?"),  # whether the item gains a user
    ]
)

# An item's best neighbours by Pearson correlation. Places that are not needed have a score of 0.
PEARSON_NEIGHBOUR = np.dtype([("item", "<i4"), ("score", "<f4")])
PEARSON_NEIGHBOURS = 16


def in_effect(interactions: Array) -> Array:
    """False for a withdrawn rating, which a profile keeps only so that a late, older rating cannot return."""
    mask: Array = (interactions["rating"] != NO_RATING) | (interactions["flags"] & (CLICKED | DISLIKED) > 0)
    return mask


def lasting(interactions: Array) -> Array:
    """True for a rating, purchase or dislike, which keeps its user and its item past the retention."""
    mask: Array = (interactions["rating"] != NO_RATING) | (interactions["flags"] & (BOUGHT | DISLIKED) > 0)
    return mask


def last_seen(profiles: Array, starts: Array) -> Array:
    """The time of each profile's last interaction, or 0 if it is empty."""
    times, filled = np.zeros(len(starts) - 1), starts[1:] > starts[:-1]
    times[filled] = profiles["ts"][starts[1:][filled] - 1]
    return times
