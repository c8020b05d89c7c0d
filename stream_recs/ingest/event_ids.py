"""Tells an event that was sent again from a different event that has the same `id`.

Two events are the same if they agree in their id and all other fields, and their times are close: a sender may stamp an
event anew when it retries. An event's key is a hash of its id, plus a hash of the other fields, plus its hour.
"""

import hashlib
import zlib
from collections.abc import Mapping, Set

HOUR = 3600

# The id, the stated time, and whatever else the event says.
Identity = tuple[str, float | None, object]


def find_repeats(identities: Mapping[int, Identity], known: Set[int]) -> tuple[set[int], list[int]]:
    """The places of the events that have been seen before, and the keys of the others, as signed 64-bit integers."""
    repeats, new = set(), dict[int, None]()
    for place, (event_id, ts, content) in sorted(identities.items()):
        of_id = int.from_bytes(hashlib.blake2b(event_id.encode(), digest_size=8).digest(), signed=True)
        key = (of_id >> 1) + (zlib.crc32(ascii(content).encode()) << 24) + int(ts or 0) // HOUR
        near = key - 1, key, key + 1
        if of_id in known or not (known.isdisjoint(near) and new.keys().isdisjoint(near)):  # format 1 stored `of_id`
            repeats.add(place)
        else:
            new[key] = None
    return repeats, list(new)
