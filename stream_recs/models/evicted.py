"""The items that a full profile has let go of. They are remembered so that its user never counts twice for one."""

import numpy as np

from stream_recs.models.arrays import Array


class Evicted:
    """A set of item numbers, with a bit for each.

    >>> evicted = Evicted()
    >>> evicted.add(3), evicted.add(20), evicted.take(3), evicted.take(3), evicted.items().tolist()
    (None, None, True, False, [20])
    """

    def __init__(self, bits: bytes = b"") -> None:
        self.bits = bytearray(bits)

    def add(self, item: int) -> None:
        self.bits += bytes(max(item // 8 + 1 - len(self.bits), 0))
        self.bits[item // 8] |= 1 << item % 8

    def take(self, item: int) -> bool:
        """Remove an item, and say whether it was there."""
        is_there = item // 8 < len(self.bits) and bool(self.bits[item // 8] & 1 << item % 8)
        if is_there:
            self.bits[item // 8] ^= 1 << item % 8
        return is_there

    def items(self) -> Array:
        return np.flatnonzero(np.unpackbits(np.frombuffer(bytes(self.bits), np.uint8), bitorder="little"))
