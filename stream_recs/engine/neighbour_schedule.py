"""Decides when a writer rewrites the changed items' neighbours. Under a backlog it rests after each time."""

import secrets
import time

from stream_recs.store import neighbour_lease
from stream_recs.store.connection import Store

SHORTEST_REST = 2.0  # seconds
REST_PER_SECOND_OF_WORK = 20


class NeighbourSchedule:
    def __init__(self) -> None:
        self._name, self._rests_until = secrets.token_hex(4), 0.0
        self._has_lease = False

    def is_resting(self) -> bool:
        return time.monotonic() < self._rests_until

    def take_lease(self, hub: Store, cuts_rest_short: bool) -> bool:
        """Whether it is this writer's turn in its group. The whole group then shares the rest that follows."""
        self._has_lease = neighbour_lease.take(hub, self._name, cuts_rest_short)
        return self._has_lease

    def renew_lease(self, hub: Store) -> None:
        if self._has_lease:
            neighbour_lease.renew(hub, self._name)

    def rest(self, hub: Store, worked_for: float) -> None:
        seconds = max(SHORTEST_REST, REST_PER_SECOND_OF_WORK * worked_for)
        self._rests_until = time.monotonic() + seconds
        if self._has_lease:
            neighbour_lease.rest(hub, seconds)
            self._has_lease = False
