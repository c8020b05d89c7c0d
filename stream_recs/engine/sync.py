"""Keeps a writer's replica in step with Redis."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from stream_recs.engine.replica import Replica
from stream_recs.errors import StreamRecsError
from stream_recs.store import copies, journal, snapshots
from stream_recs.store.connection import HUB, Store
from stream_recs.store.head import Head, current_head
from stream_recs.store.migrations import upgrading
from stream_recs.store.session import Session
from stream_recs.store.transaction import Transaction, TryAgain
from stream_recs.store.writer import Writer

FAR_BEHIND = 64  # commits
LOAD_ATTEMPTS = 10  # since a new snapshot may take the place of the one being read

Basis = tuple[Session, Replica]

log = logging.getLogger(__name__)


class Sync:
    """Its methods need a session, so call them within `Writer.persist`."""

    def __init__(self, store: Store) -> None:
        self.store, self.writer = store, Writer(store)
        self.replica = Replica(store.settings)  # another object after each reload
        self._just_caught_up = False
        self._caught_up_on: Basis | None = None
        self._process = os.getpid()

    @property
    def session(self) -> Session:
        return self.writer.session

    @property
    def basis(self) -> Basis:
        """Once this has changed, whatever was read or computed before may belong to a history that Redis has lost."""
        return self.session, self.replica

    def trained(self, head: Head | None = None) -> Replica:
        """The replica, with everything learned up to the hub's `head` or to now."""
        self.catch_up(head)
        self.replica.train()
        return self.replica

    def catch_up(self, head: Head | None = None) -> None:
        """As `trained`, for the registry alone."""
        head = head or current_head(self.session)
        if not self._follow(head):
            if self.replica.registry.commit:
                self.discard("is ahead of what Redis holds, or too far behind it")
            self._load(head)
        self._caught_up_on = self.basis

    def begin(self, transaction: Transaction) -> None:
        """Bring the replica's registry level with the transaction's head, and the namespace up to the current format.

        If catching up is long work, it gives up the turn to do it, and raises `TryAgain`.
        """
        follow = self._follow_in_hub if transaction.store.keeps_items else self._follow_in_shard
        keeps_turn, self._just_caught_up = self._just_caught_up, False
        if not follow(transaction, keeps_turn):
            transaction.give_up()
            self.catch_up()
            self._just_caught_up = True  # next time it keeps the turn, or busy writers could stay ahead for ever
            raise TryAgain
        upgrading.upgrade(transaction)

    @contextmanager
    def transaction(self, index: int = HUB) -> Iterator[Transaction]:
        """A transaction for data derived from the replica. It raises `TryAgain` if Redis has lost that history."""
        with self.writer.turn(index) as transaction:
            self.begin(transaction)
            yield transaction
            transaction.finish()

    @contextmanager
    def shared_transaction(self) -> Iterator[Transaction]:
        """The same, for what the hub writes and every shard is to have."""
        with self.transaction() as transaction:
            yield transaction
            copies.record(transaction)

    def reset_if_forked(self) -> None:
        """A forked child lacks the thread that trains the replica, and so the replica's last updates."""
        if self._process != os.getpid():
            self._process, self.replica = os.getpid(), Replica(self.store.settings)

    @contextmanager
    def discarding_on_failure(self) -> Iterator[None]:
        """A MemoryError, a Ctrl-C or a bug can strike in mid-update, and leave the replica half changed."""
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
        self.replica, self._caught_up_on = Replica(self.store.settings), None
        self.writer.doubt_hub()
        self.writer.setbacks.reloads += 1
        log.warning("this writer's copy of the models %s: it will be loaded again from Redis", reason)

    def _follow_in_hub(self, transaction: Transaction, keeps_turn: bool) -> bool:
        is_near = transaction.head.commit <= self.replica.registry.commit + FAR_BEHIND
        return (is_near or keeps_turn) and self._follow(transaction.head)

    def _follow_in_shard(self, transaction: Transaction, keeps_turn: bool) -> bool:
        """It needs all of the shard's journal, but of the hub's only what has changed the catalogue."""
        head, replica = transaction.head, self.replica
        if self._caught_up_on != self.basis or not replica.follow_part(transaction.store, head):
            return False
        if head.catalogued_at <= replica.registry.commit:
            return True
        is_near = head.hub_commit <= replica.registry.commit + FAR_BEHIND
        hub_head = Head(commit=head.hub_commit, token=head.hub_token)
        return (is_near or keeps_turn) and replica.follow(self.session, hub_head)

    def _follow(self, head: Head) -> bool:
        if self.replica.registry.commit:
            self._adopt_scale(head)
            return self.replica.follow(self.session, head)
        if self.replica.settings is not self.store.settings:
            self.replica = Replica(self.store.settings)
        return not head.commit

    def _adopt_scale(self, head: Head) -> None:
        if head.commit and not (self.replica.has_saved_scale or head.lacks_scale):
            self.session.adopt_settings()
            self.replica.settings, self.replica.has_saved_scale = self.store.settings, True

    def _load(self, head: Head) -> None:
        for _ in range(LOAD_ATTEMPTS):
            self.session.adopt_settings()
            replica = Replica(self.store.settings)
            if head.snapshot and (snapshot := snapshots.read(self.session, head)):
                replica.restore(snapshot, journal.positions(head.snapshot_shards))
            if replica.registry.commit == head.snapshot and replica.follow(self.session, head):
                self.replica = replica
                self._adopt_scale(head)
                return
            head = current_head(self.session)
        raise journal.damaged(self.store)
