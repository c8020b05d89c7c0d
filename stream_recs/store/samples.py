"""Some users to look at."""

import math

from stream_recs.store.connection import Store

DRAWS_PER_SAMPLE = 25


def sample_users(store: Store, n: int) -> list[str]:
    """Those with the longest histories among a random few, since most visitors have clicked only once."""
    with store.explained():
        draws = math.ceil(n * DRAWS_PER_SAMPLE / len(store.shards))
        drawn = [each for shard in store.shards for each in _draw(shard, draws)]
    return [user.decode() for *_, user in sorted(drawn, reverse=True)[:n]]


def _draw(shard: Store, count: int) -> list[tuple[int, int, bytes]]:
    """Random users, each after the sizes of the older and the recent part of their profile."""
    users, pipeline = shard.redis.hrandfield(shard.keys.profiles, count), shard.redis.pipeline(transaction=False)
    for user in users:
        pipeline.hstrlen(shard.keys.older_profiles, user).hstrlen(shard.keys.profiles, user)
    sizes = pipeline.execute()
    return list(zip(sizes[::2], sizes[1::2], users, strict=True))
