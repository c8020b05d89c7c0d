"""Gets a writer's work into Redis: it keeps a session open, queues for turns, and tries again what did not land."""

import logging
import time
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import redis

from stream_recs.errors import Unavailable
from stream_recs.store import copies
from stream_recs.store.connection import HUB, Store
from stream_recs.store.refusals import Disconnected, Moving
from stream_recs.store.session import Session
from stream_recs.store.transaction import Overtaken, Transaction, TryAgain, open_queue

# All in seconds. A turn is leased, so that a writer that dies in its turn holds up the others only for so long.
SHORTEST_LEASE, LONGEST_LEASE = 1.0, 60.0
WAITS = (1, 2, 4, 4, 4)  # for the turn; they grow because each one starts at the back of the queue
GIVE_UP_AFTER = 90.0
IN_DOUBT_PATIENCE = 15.0  # to keep asking whether a commit landed, after the connection broke


log = logging.getLogger(__name__)


@dataclass
class Setbacks:
    conflicts: int = 0  # turns that another writer overtook
    retries: int = 0  # work that was started again, after a conflict or on a new connection
    reloads: int = 0  # copies of the item models that were thrown away


class Writer:
    """For one thread at a time. `session` and `turn` are for use within `persist`."""

    def __init__(self, store: Store) -> None:
        self.store, self.setbacks = store, Setbacks()
        self._session: Session | None = None
        self._is_checked = False  # whether the session's server has been found fit to write to
        self._has_restored_hub = False  # whether the session has made sure that no shard is ahead of its hub
        self._queued = set[int]()  # the parts whose queues it has opened
        self._lease = SHORTEST_LEASE
        store.resources.callback(self.close)

    @property
    def session(self) -> Session:
        assert self._session, "only `persist` opens a session"
        return self._session

    def commit[Result](
        self, prepare: Callable[[Transaction], Result], wait_for_replicas: bool = True, index: int = HUB
    ) -> Result:
        """Write once to a part what `prepare` queues. It may be called several times: return the result that landed."""
        in_doubt: dict[str, Result] = {}  # by token, the runs that Redis may have applied

        def attempt() -> Result:
            with self.turn(index) as transaction:
                landed = next(filter(transaction.has_receipt, in_doubt), None)  # then only the reply was lost
                if landed is None:
                    in_doubt[transaction.token] = prepare(transaction)
                    transaction.leave_receipt()
                    copies.record(transaction)
                    try:
                        transaction.finish()
                    except TryAgain:
                        del in_doubt[transaction.token]
                        raise
            if wait_for_replicas:
                transaction.store.wait_for_replicas()
            return in_doubt[landed or transaction.token]

        return self.persist(attempt, in_doubt)

    def persist[Result](self, attempt: Callable[[], Result], in_doubt: Sized = ()) -> Result:
        """Call `attempt` until it gets through.

        A session from an earlier call that turns out to be broken is replaced. If Redis cannot be reached afresh
        either, it raises at once, unless some writes are `in_doubt`, or a cluster is moving a slot.
        """
        started, inherited, broke_at = time.monotonic(), self._session, 0.0
        while time.monotonic() < started + GIVE_UP_AFTER:
            try:
                with self.store.explained():
                    self._connect()
                    return attempt()
            except Overtaken:
                self.setbacks.retries += 1
            except TryAgain:
                continue
            except Disconnected as error:
                broken, broke_at = self._session, broke_at or time.monotonic()
                self._reset()
                if broken is None or broken is not inherited:  # a new connection has failed too
                    is_worth_waiting = len(in_doubt) or isinstance(error, Moving)
                    if not is_worth_waiting or time.monotonic() > broke_at + IN_DOUBT_PATIENCE:
                        raise
                    time.sleep(0.1)
                if broken:
                    self.setbacks.retries += 1
                    log.warning("%s; trying a new connection", error)
        raise Unavailable(
            f"Redis at {self.store.address} took no write from this writer for {GIVE_UP_AFTER:g} seconds: "
            "other writers to the namespace keep the turn, or keep overtaking it"
        )

    def copy_to_shards(self) -> None:
        """Give each shard now all that the hub has written, which it would otherwise get with its next transaction."""

        def copy() -> None:
            for shard in self.session.parts[1:]:
                if copies.latest(shard) < copies.latest(self.session):
                    with self.turn(shard.index) as transaction:
                        transaction.finish()

        self.persist(copy)

    @contextmanager
    def turn(self, index: int = HUB) -> Iterator[Transaction]:
        """Wait for the turn to write to a part, and begin a transaction. One that is not finished is given up.

        A shard first copies what the hub has written so far.
        """
        self._restore_hub()
        until = 0 if index == HUB else None  # the last of the hub's records that the part is to have
        while True:
            with self._turn(index) as transaction:
                until = copies.latest_for(transaction) if until is None else until
                if transaction.head.copies < until:
                    must_finish_first = copies.apply(transaction, until)
                    if must_finish_first:
                        transaction.finish()
                        continue
                yield transaction
                return

    def doubt_hub(self) -> None:
        """Have the next turn make sure again that the hub has lost nothing."""
        self._has_restored_hub = False

    def _restore_hub(self) -> None:
        """Give the hub back any records that it has lost and a shard has, before this session writes anything.

        Changing each shard's head stops a writer that is still about to copy a lost record there.
        """
        if self._has_restored_hub:
            return
        for shard in self.session.parts[1:]:
            with self._turn(shard.index) as transaction:
                transaction.leave_receipt()
                transaction.finish()
            until = transaction.head.copies
            while copies.latest(self.session) < until:
                log.warning("Redis at %s has lost writes to the hub: copying them from a shard", self.store.address)
                with self._turn(HUB) as transaction:
                    if transaction.head.copies < until:
                        copies.restore(transaction, shard, until)
                        transaction.finish()
        self._has_restored_hub = True

    @contextmanager
    def _turn(self, index: int) -> Iterator[Transaction]:
        transaction, taken_at = self._take_turn(index), time.monotonic()
        try:
            yield transaction
        except Overtaken:
            self.setbacks.conflicts += 1
            took = time.monotonic() - taken_at
            log.warning("another writer overtook this one after %.1f seconds in Redis at %s", took, self.store.address)
            raise
        finally:
            self._adjust_lease(time.monotonic() - taken_at)
            if not transaction.is_over:
                with suppress(redis.RedisError):
                    transaction.give_up()

    def check_server(self) -> None:
        """Once for each session, since a new primary may be set up differently."""
        if not self._is_checked:
            self.session.refuse_eviction()
            self._is_checked = True

    def close(self) -> None:
        """The next use opens a new session."""
        if self._session:
            self._session.close()
        self._session, self._is_checked, self._has_restored_hub = None, False, False

    def _reset(self) -> None:
        """Close a session that has failed, and the store's other connections, which may lead to the same server."""
        if self._session:
            self.store.reset_connections()
        self.close()

    def _connect(self) -> None:
        if self._session and not self._session.is_usable():
            log.info("connecting again to Redis at %s", self.store.address)
            self._reset()
        self._session = self._session or Session(self.store)

    def _take_turn(self, index: int) -> Transaction:
        self.check_server()
        session = self.session.part(index)
        if index not in self._queued:
            open_queue(session)
            self._queued.add(index)
        for wait in WAITS:
            if transaction := Transaction.take(session, wait, self._lease):
                return transaction
        log.warning("waited %d seconds for the turn to write to Redis at %s", sum(WAITS), self.store.address)
        raise TryAgain

    def _adjust_lease(self, took: float) -> None:
        """A slow writer asks for more and more time, until no other overtakes it. A quick one slowly gives it back."""
        needed = min(3 * took, 4 * self._lease, LONGEST_LEASE)
        self._lease = max(needed, 0.9 * self._lease, SHORTEST_LEASE)
