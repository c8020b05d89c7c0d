"""Keeps a writer's replica in step with Redis, and gives it turns to write."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stream_recs.engine.replica import Replica
from stream_recs.errors import Incompatible
from stream_recs.store import journal
from stream_recs.store.connection import Store
from stream_recs.store.turn import Conflict, Head, Turn, current_head, take_turn


class Sync:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.replica = Replica(store.settings)  # another object after each reload

    def trained(self, head: Head | None = None) -> Replica:
        """The replica, with everything learned up to `head` or to now."""
        self._catch_up(head or current_head(self.store))
        self.replica.train()
        return self.replica

    @contextmanager
    def turn(self) -> Iterator[Turn]:
        with take_turn(self.store) as turn:
            self._catch_up(turn.head)
            yield turn

    @contextmanager
    def turn_for_derived_data(self) -> Iterator[Turn]:
        """A turn for writing what was made from the replica, which is void if Redis has lost that history since."""
        replica = self.replica
        with self.turn() as turn:
            if self.replica is not replica:
                raise Conflict
            yield turn
            turn.finish()

    def _catch_up(self, head: Head) -> None:
        blank = not self.replica.registry.commit
        if (blank and head.commit) or not self.replica.follow(self.store, head):
            self._reload(head)
        elif blank and self.replica.settings is not self.store.settings:
            self.replica = Replica(self.store.settings)

    def _reload(self, head: Head) -> None:
        for _ in range(10):  # a new snapshot may take the place of the one being read
            self.store.adopt_settings()
            replica = Replica(self.store.settings)
            with suppress(Conflict):
                if head.snapshot:
                    replica.restore(journal.read_snapshot(self.store, head))
                if replica.follow(self.store, head):
                    self.replica = replica
                    return
            head = current_head(self.store)
        raise Incompatible(f"the journal of namespace {self.store.settings.namespace!r} is damaged: restore a backup")
