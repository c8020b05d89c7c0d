"""Users' profiles in Redis.

A short profile is one value: a marker and its INTERACTION records. A long one is split, so that a click rewrites little
of it. Its older part has a key of its own, and is seldom written. The usual key then holds another marker, which
records of the older part no longer apply, and the recent records. The items of the older part are also kept for lookups
to leave out.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import cramjam
import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.records import INTERACTION, in_effect
from stream_recs.store import encoding
from stream_recs.store.connection import Store
from stream_recs.store.migrations import format_1
from stream_recs.store.transaction import Transaction

# A profile of format 1 has no marker. It begins with an item's number, which is never negative.
WHOLE, SPLIT = b"\xfe\xff\xff\xff", b"\xff\xff\xff\xff"
RECORD = f"V{INTERACTION.itemsize}"  # NumPy copies these much faster than records with fields
SPLIT_AT_ONCE = 32  # profiles in one read


class Profiles(NamedTuple):
    """Packed records, by user."""

    whole: dict[str, bytes]  # empty for a user who has none
    older: dict[str, bytes]  # the older parts of those that are split
    evicted: dict[str, bytes]  # the bits of `Evicted`, for those of them that have been full


class Split(NamedTuple):
    """How to store a long profile."""

    new_older: bytes | None  # None to keep the stored older part
    outdated: Array  # the places in the older part that no longer apply
    recent: bytes


def read(store: Store, users: Sequence[str]) -> Profiles:
    return completed(store, dict(zip(users, store.fields(store.keys.profiles, users), strict=True)))


def read_all_shards(store: Store, users: Sequence[str]) -> list[bytes]:
    """Each user's packed records, from whichever shard has them."""
    found: dict[str, bytes] = {}
    for shard, own in store.by_shard(users).items():
        found |= read(shard, own).whole
    return [found[user] for user in users]


def completed(store: Store, found: Mapping[str, bytes | None]) -> Profiles:
    """The profiles of the users for whom these values were found under the usual key."""
    keys, whole, older, evicted, split = store.keys, dict.fromkeys(found, b""), {}, {}, []
    for user, value in found.items():
        if value and value.startswith(WHOLE):
            whole[user] = value[4:]
        elif value and value.startswith(SPLIT):
            split.append(user)
        elif value:
            whole[user] = format_1.profile(value, store.settings)
    for first in range(0, len(split), SPLIT_AT_ONCE):
        some = split[first : first + SPLIT_AT_ONCE]
        pipeline = store.redis.pipeline()  # one transaction, since another writer may have changed the parts by now
        for key in (keys.profiles, keys.older_profiles, keys.evicted):
            pipeline.hmget(key, some)
        for user, value, packed, bits in zip(some, *pipeline.execute(), strict=True):
            whole[user] = value[4:] if value else b""
            if bits:
                evicted[user] = bytes(cramjam.lz4.decompress_block(bits))
            if packed:
                older[user] = bytes(cramjam.lz4.decompress_block(packed))
                whole[user] = _joined(older[user], value)
    return Profiles(whole, older, evicted)


def read_one(store: Store, user: str) -> Array:
    """The user's interactions that are in effect, oldest first, from whichever shard has them."""
    interactions = np.frombuffer(read(store.shard_of(user), [user]).whole[user], INTERACTION)
    return interactions[in_effect(interactions)]


def write(transaction: Transaction, whole: Mapping[str, bytes], splits: Mapping[str, Split]) -> None:
    """Write these profiles, those in `splits` as it says."""
    keys, values = transaction.keys, {user: WHOLE + records for user, records in whole.items()}
    for user, (new_older, outdated, recent) in splits.items():
        values[user] = SPLIT + np.append(len(outdated), outdated).astype("<u2").tobytes() + recent
        if new_older is not None:
            interactions = np.frombuffer(new_older, INTERACTION)
            seen = encoding.seen_entries(
                interactions, np.flatnonzero(in_effect(interactions))[::-1], transaction.store.settings.scale
            )
            transaction.write("HSET", keys.older_profiles, user, bytes(cramjam.lz4.compress_block(new_older)))
            transaction.write("HSET", keys.older_seen, user, seen.tobytes())
    transaction.write_pairs("HSET", keys.profiles, values.items())


def write_evicted(transaction: Transaction, evicted: Mapping[str, bytes]) -> None:
    packed = ((user, bytes(cramjam.lz4.compress_block(bits))) for user, bits in evicted.items())
    transaction.write_pairs("HSET", transaction.keys.evicted, packed)


def delete(transaction: Transaction, users: Collection[str]) -> None:
    """Delete these users' profiles, and the lists that were made from them."""
    keys = transaction.keys
    for key in (keys.profiles, keys.older_profiles, keys.evicted, keys.lists, keys.older_seen):
        transaction.write_all("HDEL", key, users)
    transaction.write_all("SREM", keys.blank_profiles, users)


def _joined(older: bytes, value: bytes) -> bytes:
    count = int.from_bytes(value[4:6], "little")
    if count:
        older = np.delete(np.frombuffer(older, RECORD), np.frombuffer(value, "<u2", count, 6)).tobytes()
    return older + value[6 + 2 * count :]
