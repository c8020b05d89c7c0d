"""The head of a namespace: where its history stands. Every commit changes it."""

from collections.abc import Mapping

import msgspec

from stream_recs.store.connection import Store


class Head(msgspec.Struct):
    commit: int = 0  # the number of the last journal entry,
    token: str = ""  # and its random name, since a Redis that lost its last second gives numbers out again
    receipt: str = ""  # of the last commit, with or without a journal entry
    events: int = 0
    rejected: int = 0
    snapshot: int = 0  # the commit that the snapshot was taken at
    snapshot_bytes: int = 0
    journal_bytes: int = 0  # since then
    fingerprint: str = ""  # of one writer's copy of the item models, for the others to compare with theirs
    trending: int = 0  # the commit that the lists of what is popular now reflect
    similar: int = 0  # the same for the cached neighbours,
    similar_begun: int = 0  # and the latest commit from which any has been written
    co_rated: int = 0  # pairs in the stored rows of sums
    logged_records: int = 0  # what the log of co-ratings holds for them
    logged_pairs: int = 0
    logged_bytes: int = 0
    folds: int = 0  # how often it has been folded into them
    folding: int = 0  # how many of its records are being folded in,
    folded_below: int = 0  # and the first item whose row still lacks them


def read_head(fields: Mapping[bytes, bytes]) -> Head:
    return msgspec.convert({name.decode(): value.decode() for name, value in fields.items()}, Head, strict=False)


def current_head(store: Store) -> Head:
    return read_head(store.redis.hgetall(store.keys.head))
