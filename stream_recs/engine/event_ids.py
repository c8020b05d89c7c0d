"""Tells an event that was sent again from a different event that has the same `id`.

Two events are the same if they agree in their id and all other fields, and their times are close: a sender may stamp an
event anew when it retries. An event's key is a hash of its id, a hash of the other fields, and its period, added up.
Format 1 stored the hash of the id alone.
"""

from collections.abc import Mapping, Set
from hashlib import blake2b
from zlib import crc32

import msgspec
import numpy as np

from stream_recs.ingest.batch import Identity

PERIOD = 7200  # seconds. An event is looked for in its own period and the nearer one beside it

_encode = msgspec.msgpack.Encoder().encode


def find_repeats(identities: Mapping[int, Identity], known: Set[int]) -> tuple[set[int], list[int]]:
    """The places of the events that have been seen before, and the keys of the others, as signed 64-bit integers."""
    if not identities:
        return set(), []
    ids, times, contents = zip(*identities.values(), strict=True)
    of_ids = np.frombuffer(b"".join([blake2b(each.encode(), digest_size=8).digest() for each in ids]), ">i8")
    of_contents = np.fromiter(map(crc32, map(_encode, contents)), np.int64, len(ids))
    halves = (np.nan_to_num(np.array(times, float)) // (PERIOD / 2)).astype(np.int64)
    # The id's hash is halved so that the sum cannot overflow, and the other is shifted clear of the periods.
    own = (of_ids >> 1) + (of_contents << 24) + halves // 2
    keys, beside, in_format_1 = own.tolist(), (own + halves % 2 * 2 - 1).tolist(), of_ids.tolist()

    new = set(keys)
    if len(new) == len(keys) and new.isdisjoint(beside) and known.isdisjoint(keys + beside + in_format_1):
        return set(), keys
    repeats, kept = set(), dict[int, None]()
    for place, content, *near in zip(identities, contents, keys, beside, in_format_1, strict=True):
        if isinstance(content, dict):  # an instruction does no harm twice, and must not be lost to an old click's id
            near.pop()
        if known.isdisjoint(near) and kept.keys().isdisjoint(near):
            kept[near[0]] = None
        else:
            repeats.add(place)
    return repeats, list(kept)
