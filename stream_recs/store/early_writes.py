"""Tombstones and experiments may be stored before the first event has fixed a namespace's number of shards."""

from stream_recs.store.transaction import Transaction


def share(transaction: Transaction) -> None:
    """Write them again in the first commit of a hub that has several shards, so that each shard gets a copy."""
    keys, redis = transaction.keys, transaction.store.redis
    for key in (keys.forgotten, keys.experiments, keys.running):
        transaction.write_pairs("HSET", key, redis.hscan_iter(key, count=1000))
    transaction.write_all("SADD", keys.ancestors, redis.smembers(keys.ancestors))
