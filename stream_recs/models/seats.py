"""Which row of the models' arrays each item has.

An item's number is never used again, because old profiles and lists may still hold it. Its seat is, so that the
models' memory follows the items that are alive.
"""

import numpy as np

from stream_recs.models.arrays import Array, grown

NOBODY = 0  # the seat of every item that is gone; it never has a user


class Seats:
    def __init__(self) -> None:
        self.of = np.zeros(0, np.int32)  # [number]
        self.number = np.zeros(1, np.int32)  # [seat]
        self.counts = np.array([0, 1])  # of numbers and of seats in use, since the arrays have room to spare
        self.vacated = np.zeros(0, np.int32)  # seats that other items' rows may still name
        self.free = np.zeros(0, np.int32)

    def __len__(self) -> int:
        return int(self.counts[1])

    def admit(self, count: int) -> None:
        """Seat the next `count` numbers."""
        numbers, reused = self.counts[0] + np.arange(count), self.free[:count]
        seats: Array = np.append(reused, len(self) + np.arange(count - len(reused)))
        self.free, self.counts = self.free[count:], self.counts + np.array([count, count - len(reused)])
        if self.counts[0] > len(self.of):
            self.of = grown(self.of, self.counts[0] * 5 // 4)
        if len(self) > len(self.number):
            self.number = grown(self.number, len(self) * 5 // 4)
        self.of[numbers], self.number[seats] = seats, numbers

    def vacate(self, numbers: Array) -> None:
        self.vacated = np.append(self.vacated, self.of[numbers])
        self.of[numbers] = NOBODY

    def release(self) -> None:
        self.free, self.vacated = np.append(self.free, self.vacated), self.vacated[:0]

    def seated(self, trail: Array) -> Array:
        """A copy of a trail with seats for numbers, in which items that are gone count for nothing."""
        seated = trail.copy()
        seated["item"] = self.of[trail["item"]]
        seated["strength"][seated["item"] == NOBODY] = 0
        return seated
