"""When to rank again the lists of users who are away.

Lookups mix a cached list with today's popularity, but only ranking shows how today's items suit its user. So a list is
renewed each time its user's absence has doubled, the briefest absences first, as far as spare effort goes.
A writer remembers only the users whom it has ranked since it started: losing this costs a little quality and no more.
"""

from collections import OrderedDict
from collections.abc import Iterable

import numpy as np

from stream_recs.models.arrays import Array

FIRST_AFTER = 3600.0
LEVELS = 9
MAX_USERS = 250_000


class Renewals:
    def __init__(self) -> None:
        self._queues = [OrderedDict[str, float]() for _ in range(LEVELS)]  # each user's due time, earliest first
        self._levels: dict[str, int] = {}

    def schedule(self, users: Iterable[str], last_seen: Array, clock: float) -> None:
        levels = np.log2(((clock - last_seen) / FIRST_AFTER + 1).clip(1, 2 ** (LEVELS - 1))).astype(int)
        due = [clock + FIRST_AFTER * 2**level for level in range(LEVELS)]
        for user, level in zip(users, levels.tolist(), strict=True):
            if user in self._levels:
                del self._queues[self._levels[user]][user]
            self._levels[user], self._queues[level][user] = level, due[level]
        for queue in reversed(self._queues):
            while queue and len(self._levels) > MAX_USERS:
                self._take(queue)

    def take_due(self, clock: float, limit: int) -> list[str]:
        users: list[str] = []
        for queue in self._queues:
            while queue and len(users) < limit and next(iter(queue.values())) <= clock:
                users.append(self._take(queue))
        return users

    def _take(self, queue: OrderedDict[str, float]) -> str:
        user, _ = queue.popitem(last=False)
        del self._levels[user]
        return user
