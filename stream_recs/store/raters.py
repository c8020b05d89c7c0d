"""Each item's latest raters with their ratings, from which similar users are found."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple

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

Reply = list[Any]  # of ZRANGE: raters and their scores in turn, oldest first
Run = list[tuple[float, bytes]]  # the same as scores with their raters, which sort as they do in Redis


class Raters(NamedTuple):
    """The raters of some items, end to end, and each item's oldest first."""

    users: list[bytes]
    ratings: Array
    counts: Array  # of each item's raters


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


def read(store: Store, items: Array, latest: int = MAX_RATERS) -> Raters:
    """Each item's `latest` raters among the users of one shard."""
    return _unpacked(_replies(store, items, latest))


def read_all_shards(store: Store, items: Array, latest: int = MAX_RATERS) -> Raters:
    """Each item's `latest` raters among all users."""
    shards = store.shards
    if len(shards) == 1:
        return read(shards[0], items, latest)
    # A shard is first asked for a little more than its fair share, so that many shards cost no more than a few.
    fair = latest / len(shards)
    share = min(math.ceil(fair + 4 * math.sqrt(fair)), latest)
    replies: list[Reply] = []
    for first in range(0, len(items), ITEMS_PER_READ):
        some = items[first : first + ITEMS_PER_READ]
        by_shard = [list(map(_as_run, _replies(shard, some, share))) for shard in shards]
        for k, runs in enumerate(zip(*by_shard, strict=True)):
            best = _latest(runs, latest)
            cut_short = [run for run in runs if len(run) == share]
            if any(len(best) < latest or run[0] > best[0] for run in cut_short):  # then it may have more of the latest
                best = _latest([_as_run(*_replies(shard, some[k : k + 1], latest)) for shard in shards], latest)
            replies.append([value for score, user in best for value in (user, score)])
    return _unpacked(replies)


def _replies(shard: Store, items: Array, latest: int) -> list[Reply]:
    replies = []
    for first in range(0, len(items), ITEMS_PER_READ):
        pipeline = shard.redis.pipeline(transaction=False)
        for item in items[first : first + ITEMS_PER_READ].tolist():
            pipeline.execute_command("ZRANGE", f"{shard.keys.raters}{item}", -latest, -1, "WITHSCORES")
        replies += pipeline.execute()
    return replies


def _as_run(reply: Reply) -> Run:
    return list(zip(map(float, reply[1::2]), reply[::2], strict=True))


def _latest(runs: Sequence[Run], count: int) -> Run:
    return sorted(chain.from_iterable(runs))[-count:]


def _unpacked(replies: Sequence[Reply]) -> Raters:
    flat = [value for reply in replies for value in reply]
    scores = np.array(list(map(float, flat[1::2]))).astype(np.int64)
    counts = np.array([len(reply) // 2 for reply in replies], np.int64)
    return Raters(flat[::2], (scores & (1 << _RATING_BITS) - 1) - _RATING_OFFSET, counts)
