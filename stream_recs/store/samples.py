"""Some users to look at."""

from stream_recs.store.connection import Store

DRAWS_PER_SAMPLE = 25


def sample_users(store: Store, n: int) -> list[str]:
    """Those with the longest histories among a random few, since most visitors have clicked only once."""
    with store.explained(), store.redis.pipeline(transaction=False) as pipeline:
        drawn = store.redis.hrandfield(store.keys.profiles, n * DRAWS_PER_SAMPLE)
        for user in drawn:
            pipeline.hstrlen(store.keys.older_profiles, user).hstrlen(store.keys.profiles, user)
        sizes = pipeline.execute()
        return [user.decode() for *_, user in sorted(zip(sizes[::2], sizes[1::2], drawn, strict=True))[::-1][:n]]
