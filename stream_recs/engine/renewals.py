"""When to rank again the lists of users who are away.

Lookups mix a cached list with today's popularity, but only ranking shows how today's items suit its user. So a list is
renewed at intervals that grow with its user's absence, the briefest absences first. Each visit and each interaction
allows a few renewals, which keeps their cost in step with the traffic.
While a namespace is young each event can change much, so lists are also renewed as its events grow in number.
A writer remembers only the users whom it has ranked since it started: losing this costs a little quality and no more.
"""

from collections import OrderedDict
from collections.abc import Collection

import numpy as np

from stream_recs.models.arrays import Array

FIRST_AFTER = 3600.0  # seconds
LEVELS = 12  # of absence, each twice as long as the last
# The interval doubles too at first, and then more slowly: 1, 2, 4, 7, 9, 12, 16 and in the end 63 hours.
INTERVALS = [FIRST_AFTER * min(2**level, 3 * 2 ** (level / 2.5)) for level in range(LEVELS)]
MAX_USERS = 250_000
YOUNG, GROWTH = 20_000, 1.05  # events
PER_VISIT, PER_INTERACTION, MAX_ALLOWANCE = 8, 2, 500  # the renewals that each allows, and the most that can accumulate


class Renewals:
    def __init__(self, shards: int) -> None:
        """For one of this many shards."""
        self._max_users = MAX_USERS // shards
        self._queues = [OrderedDict[str, float]() for _ in range(LEVELS)]  # each user's due time, earliest first
        self._levels: dict[str, int] = {}
        self._early = OrderedDict[str, float]()  # the number of events at which each is due
        self._allowance, self._events = MAX_ALLOWANCE, 0

    def schedule(self, users: Collection[str], last_seen: Array, clock: float, events: int) -> None:
        levels = np.log2(((clock - last_seen) / FIRST_AFTER + 1).clip(1, 2 ** (LEVELS - 1))).astype(int)
        due = [clock + interval for interval in INTERVALS]
        for user, level in zip(users, levels.tolist(), strict=True):
            if (old_level := self._levels.get(user)) is not None:
                del self._queues[old_level][user]
            if level == 0 and old_level != 0:
                self._allowance += PER_VISIT
            self._levels[user], self._queues[level][user] = level, due[level]
        for user in users if self._early or events < YOUNG else ():
            self._early.pop(user, None)
            if events < YOUNG:
                self._early[user] = events * GROWTH
        for queue in reversed(self._queues):
            while queue and len(self._levels) > self._max_users:
                self._take(queue)

    def take_due(self, clock: float, events: int, limit: int) -> list[str]:
        earned, self._events = PER_INTERACTION * max(events - self._events, 0), events
        self._allowance = min(self._allowance + earned, MAX_ALLOWANCE)
        limit = min(limit, self._allowance)
        users: list[str] = []
        for queue in self._queues:
            while queue and len(users) < limit and next(iter(queue.values())) <= clock:
                users.append(self._take(queue))
        while self._early and len(users) < limit and next(iter(self._early.values())) < events:
            users.append(self._early.popitem(last=False)[0])
        self._allowance -= len(users)
        return users

    def _take(self, queue: OrderedDict[str, float]) -> str:
        user, _ = queue.popitem(last=False)
        del self._levels[user]
        return user
