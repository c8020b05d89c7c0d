"""What a commit writes to the journal: all that the item models need to know of it, and no user's id."""

import msgspec
import numpy as np

from stream_recs.store.catalogue import Listing

# An item that the commit concerns. `active` if it had an event, `lasting` if that was a rating, purchase or dislike.
ITEM = np.dtype([("item", "<i4"), ("users", "<i4"), ("active", "?"), ("lasting", "?")])


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    parent: str  # the token of the commit before
    token: str
    clock: float
    age: float
    names: list[str] = []  # of new items, which take the next numbers
    items: bytes = b""  # ITEM
    runs: list[tuple[bytes, bytes]] = []  # TRAIL and STEP
    listings: dict[int, Listing] = {}
    event_ids: bytes = b""  # 64-bit hashes
    idle: list[int] = []  # items that lose their neighbours
    gone: list[int] = []  # those of them that are not in the catalogue, and lose everything
    pearson: tuple[bytes, bytes] | None = None  # items, and their rows of NEIGHBOUR


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Entry).decode
