"""Each item's latest raters with their ratings, from which similar users are found."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.co_ratings import RatingChanges
from stream_recs.models.records import RATING_UNIT
from stream_recs.settings import RATING_LIMIT
from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction

MAX_RATERS = 2000
ITEMS_PER_READ = 64

# A rater's score in the item's sorted set is the second of the rating, with the rating itself in the low bits.
_RATING_BITS, _RATING_OFFSET = 18, RATING_LIMIT * RATING_UNIT


def write(transaction: Transaction, changes: RatingChanges, users: Sequence[str], item_users: Array) -> None:
    """`users[owner]` is each owner's id. `item_users` is the number of users of each changed rating's item."""
    prefix, rated = transaction.keys.raters, changes.interactions
    scores = rated["rated_at"].astype(np.int64) << _RATING_BITS | rated["rating"] + _RATING_OFFSET
    given, withdrawn = defaultdict[int, list[str]](list), defaultdict[int, list[str]](list)
    columns = rated["item"], scores, changes.owners, changes.is_given
    for item, score, owner, is_given in zip(*(column.tolist() for column in columns), strict=True):
        if is_given:
            given[item] += str(score), users[owner]
        else:
            withdrawn[item].append(users[owner])
    for command, arguments_by_item in (("ZREM", withdrawn), ("ZADD", given)):
        for item, arguments in arguments_by_item.items():
            transaction.write(command, f"{prefix}{item}", *arguments)
    for item in np.unique(rated["item"][item_users > MAX_RATERS]).tolist():
        transaction.write("ZREMRANGEBYRANK", f"{prefix}{item}", 0, -MAX_RATERS - 1)


def remove(transaction: Transaction, items: Collection[int]) -> None:
    for item in items:
        transaction.write("UNLINK", f"{transaction.keys.raters}{item}")


def read(store: Store, items: Array, latest: int = 0) -> tuple[list[bytes], Array, Array]:
    """All raters of each item, or its `latest`, oldest first and end to end; their ratings; and how many each has."""
    replies = []
    for first in range(0, len(items), ITEMS_PER_READ):
        pipeline = store.redis.pipeline(transaction=False)
        for item in items[first : first + ITEMS_PER_READ].tolist():
            pipeline.execute_command("ZRANGE", f"{store.keys.raters}{item}", -latest, -1, "WITHSCORES")
        replies += pipeline.execute()
    flat = [value for reply in replies for value in reply]
    scores = np.array(list(map(float, flat[1::2]))).astype(np.int64)
    counts = np.array([len(reply) // 2 for reply in replies], np.int64)
    return flat[::2], (scores & (1 << _RATING_BITS) - 1) - _RATING_OFFSET, counts
