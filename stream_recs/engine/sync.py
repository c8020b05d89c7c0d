"""Keeps a writer's replica in step with Redis, and gives it turns to write."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stream_recs.engine.replica import Replica
from stream_recs.errors import StreamRecsError
from stream_recs.store import journal
from stream_recs.store.connection import Store
from stream_recs.store.head import Head, current_head
from stream_recs.store.session import Session
from stream_recs.store.transaction import Conflict, Transaction
from stream_recs.store.writer import Writer

FAR_BEHIND = 64  # commits

Basis = tuple[Session, Replica]

log = logging.getLogger(__name__)


class Sync:
    """Use it within its writer's `persist`."""

    def __init__(self, store: Store) -> None:
        self.store, self.writer = store, Writer(store)
        self.replica = Replica(store.settings)  # another object after each reload
        self._just_caught_up = False
        self._process = os.getpid()

    @property
    def session(self) -> Session:
        return self.writer.session

    @property
    def basis(self) -> Basis:
        """Once this has changed, whatever was read or worked out before may belong to a history that Redis has lost."""
        return self.session, self.replica

    def trained(self, head: Head | None = None) -> Replica:
        """The replica, with everything learned up to `head` or to now."""
        self._catch_up(head or current_head(self.session))
        self.replica.train()
        return self.replica

    def follow(self, turn: Transaction) -> None:
        """Bring the replica level with a turn's head. If that is long work, do it out of turn and raise `Conflict`."""
        is_near = self._just_caught_up or turn.head.commit <= self.replica.registry.commit + FAR_BEHIND
        self._just_caught_up = False
        if not (is_near and self._follow(turn.head)):
            turn.give_up()
            self._catch_up(turn.head)
            self._just_caught_up = True  # next time it keeps the turn, or busy writers could stay ahead for ever
            raise Conflict

    @contextmanager
    def turn_for_derived_data(self) -> Iterator[Transaction]:
        """A turn for writing what was made from the replica. It raises `Conflict` if Redis has lost that history."""
        with self.writer.turn() as turn:
            self.follow(turn)
            yield turn
            turn.finish()

    @contextmanager
    def discarding_on_failure(self) -> Iterator[None]:
        """A MemoryError, a Ctrl-C or a bug can strike in mid-update, and leave the replica half changed."""
        if self._process != os.getpid():  # a forked child lacks the thread that trains it, and so its last updates
            self._process, self.replica = os.getpid(), Replica(self.store.settings)
        try:
            yield
        except StreamRecsError:
            raise
        except BaseException as error:
            self.discard(f"was interrupted by {type(error).__name__}")
            self.writer.close()
            raise

    def discard(self, reason: str) -> None:
        """Throw the replica away. The next use loads it again from Redis."""
        self.replica = Replica(self.store.settings)
        self.writer.setbacks.reloads += 1
        log.warning("this writer's copy of the models %s: it will be loaded again from Redis", reason)

    def _catch_up(self, head: Head) -> None:
        if not self._follow(head):
            if self.replica.registry.commit:
                self.discard("is ahead of what Redis holds, or too far behind it")
            self._load(head)

    def _follow(self, head: Head) -> bool:
        if self.replica.registry.commit:
            return self.replica.follow(self.session, head)
        if self.replica.settings is not self.store.settings:
            self.replica = Replica(self.store.settings)
        return not head.commit

    def _load(self, head: Head) -> None:
        for _ in range(10):  # a new snapshot may take the place of the one being read
            self.session.adopt_settings()
            replica = Replica(self.store.settings)
            with suppress(Conflict):
                if head.snapshot:
                    replica.restore(journal.read_snapshot(self.session, head))
                if replica.follow(self.session, head):
                    self.replica = replica
                    return
            head = current_head(self.session)
        raise journal.damaged(self.store)
