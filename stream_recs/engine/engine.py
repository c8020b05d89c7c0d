"""The one way in. Kafka, HTTP, files and evaluation all hand batches to `commit`, and then call `refresh`."""

import secrets
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

import numpy as np

from stream_recs.batch import Batch, Report
from stream_recs.engine import folding, publishing
from stream_recs.engine.draft import Draft
from stream_recs.engine.entry import Entry, encode
from stream_recs.engine.replica import Replica
from stream_recs.engine.warm_up import warm_up
from stream_recs.errors import Incompatible, Unavailable
from stream_recs.store import journal, progress
from stream_recs.store.connection import Store
from stream_recs.store.turn import Conflict, Head, Turn, current_head, open_queue, take_turn

# No transaction may hold Redis for long, so each is kept to about this much.
MAX_COMMIT_EVENTS, COMMIT_BYTES, LISTS_PER_TURN = 2000, 1 << 20, 1000

MAX_OWED_BYTES = 32 << 20  # of profiles whose lists a bulk load puts off
ABANDONED_AFTER = 3.0
HURRIED_NEIGHBOURS_EVERY = 2.0
SNAPSHOT_AFTER_BYTES, SNAPSHOT_AFTER_COMMITS = 16 << 20, 4000
FOLD_SLICE = 0.04  # seconds of folding between two refreshes
VERDICT_PATIENCE = 15.0  # seconds to keep asking whether a commit landed, after the connection broke


class Engine:
    """Safe to share among threads. Any number of engines may write to one namespace."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.batch_size = MAX_COMMIT_EVENTS  # how many events the next batch should have at most
        self._replica = Replica(store.settings)
        self._lock = threading.RLock()
        self._checked = False
        self._owed: dict[str, bytes] = {}  # the profile that each list is to be made from
        self._owed_since = 0  # the replica's count of foreign commits when the first of them was read
        self._notes: list[str] = []
        self._fold: folding.Fold | None = None
        self._neighbours_due = 0.0
        self._abandoned_after = 0.0  # a writer that has just started may be the one that died

    def start(self) -> None:
        """Do now what the first commit would: check the server, compile the kernels and load the models."""
        with self._lock, self.store.explained():
            self.store.refuse_eviction()
            warm_up(self.store.settings)
            self._catch_up().train()

    def batch(self) -> Batch:
        """An empty batch that checks events by the namespace's settings."""
        if not self._replica.registry.commit:
            with self.store.explained():
                self.store.adopt_settings()
        return Batch(self.store.settings)

    @contextmanager
    def replica(self) -> Iterator[Replica]:
        """The item models as they stand now, for reading."""
        with self._lock, self.store.explained():
            self._catch_up().train()
            yield self._replica

    def learn(self, batches: Iterable[Batch]) -> Iterator[Report]:
        """Commit batch after batch, putting off the lists while that saves work. All are fresh when it ends."""
        unweighed = 0
        try:
            for batch in batches:
                yield self.commit(batch)
                if (unweighed := unweighed + 1) % 16 == 0 and (
                    unweighed % 256 == 0 or sum(map(len, self._owed.values())) > MAX_OWED_BYTES
                ):
                    self.refresh(hurried=True)
        except Unavailable:
            raise
        except BaseException:
            self.refresh()
            raise
        while self.refresh():
            pass

    def commit(self, batch: Batch) -> Report:
        """Count a batch and move its sources' offsets: all of it, exactly once, or on an error none of it."""
        token, draft, deadline = secrets.token_hex(8), None, 0.0
        with self._lock:
            self._check_server()
            while True:
                try:
                    with self._turn() as turn:
                        if draft and turn.has_receipt(token):  # it landed, and only the reply was lost
                            break
                        self._check_settings(turn, batch)
                        progress.advance(turn, batch.spans)
                        draft = Draft(turn, self._replica, batch, token)
                        entry, owed = draft.write(), draft.people.changed
                        note = progress.owe(turn, token, [user for user, profile in owed.items() if profile])
                        journal.append(turn, token, encode(entry))
                        turn.finish()
                    self._replica.accept(entry)
                    break
                except Conflict:
                    deadline = time.monotonic() + VERDICT_PATIENCE
                except Unavailable:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)
            self._owe(owed, [note])
            self._replica.train()
            written = sum(map(len, owed.values())) + 500 * len(entry.listings) + 1
            self.batch_size = min(max(len(batch) * COMMIT_BYTES // written, 200), MAX_COMMIT_EVENTS)
            return draft.report

    def refresh(self, hurried: bool = False) -> bool:
        """Bring the lists up to date, and do a little upkeep. True if there is more to do.

        Call it after committing and, in a long-running writer, a few times a second when idle.
        Pass `hurried` under a backlog: users' lists and trending are still made, and the rest waits its turn.
        """
        with self._lock, self.store.explained():
            try:
                self._adopt_abandoned_lists()
                head = current_head(self.store)
                self._catch_up(head)
                while self._owed or self._notes or head.trending < self._replica.registry.commit:
                    head = self._publish_lists()
                if head.similar < self._replica.registry.commit and not (
                    hurried and time.monotonic() < self._neighbours_due
                ):
                    self._publish_neighbours(head.similar)
                self._snapshot_if_due(head)
                if not folding.is_due(head, hurried):
                    return False
                until = time.monotonic() + FOLD_SLICE
                while self._fold_co_ratings() and (hurried or time.monotonic() < until):
                    pass
            except Conflict:
                self._fold = None
            return True

    def _check_server(self) -> None:
        if not self._checked:
            with self.store.explained():
                self.store.refuse_eviction()
                open_queue(self.store)
                self._catch_up().train()
            self._checked = True

    def _check_settings(self, turn: Turn, batch: Batch) -> None:
        if not turn.head.commit:
            self.store.install_lookups()
            turn.save_settings()
        if batch.settings is not self.store.settings and batch.settings.shaping() != self.store.settings.shaping():
            raise Incompatible("another writer has just created this namespace with other settings: try again")

    @contextmanager
    def _turn(self) -> Iterator[Turn]:
        with take_turn(self.store) as turn:
            self._catch_up(turn.head)
            yield turn

    @contextmanager
    def _turn_for_derived_data(self) -> Iterator[Turn]:
        """A turn for writing what was made from the replica, which is void if Redis has lost that history since."""
        replica = self._replica
        with self._turn() as turn:
            if self._replica is not replica:
                raise Conflict
            yield turn
            turn.finish()

    def _catch_up(self, head: Head | None = None) -> Replica:
        head = head or current_head(self.store)
        blank = not self._replica.registry.commit
        if (blank and head.commit) or not self._replica.follow(self.store, head):
            self._reload(head)
        elif blank and self._replica.settings is not self.store.settings:
            self._replica = Replica(self.store.settings)
        return self._replica

    def _reload(self, head: Head) -> None:
        self._owed, self._notes, self._fold, self._abandoned_after = {}, [], None, 0.0
        for _ in range(10):  # a new snapshot may take the place of the one being read
            self.store.adopt_settings()
            replica = Replica(self.store.settings)
            with suppress(Conflict):
                if head.snapshot:
                    replica.restore(journal.read_snapshot(self.store, head))
                if replica.follow(self.store, head):
                    self._replica = replica
                    return
            head = current_head(self.store)
        raise Incompatible(f"the journal of namespace {self.store.settings.namespace!r} is damaged: restore a backup")

    def _owe(self, profiles: dict[str, bytes], notes: list[str]) -> None:
        if not self._owed:
            self._owed_since = self._replica.foreign_commits
        self._owed |= profiles
        self._notes += notes

    def _adopt_abandoned_lists(self) -> None:
        while notes := progress.abandoned(self.store, set(self._notes), self._abandoned_after):
            users = list({user: None for users in notes.values() for user in users})
            profiles = self.store.fields(self.store.keys.profiles, users)
            self._owe({user: profile or b"" for user, profile in zip(users, profiles, strict=True)}, list(notes))
            self._owed_since = -1
        self._abandoned_after = ABANDONED_AFTER

    def _publish_lists(self) -> Head:
        """Write some of the lists that are owed, and with the last of them what is hot."""
        replica, keys = self._replica, self.store.keys
        replica.train()
        commit, some, size = replica.registry.commit, dict[str, bytes](), 0
        for user, profile in islice(self._owed.items(), LISTS_PER_TURN):
            some[user], size = profile, size + len(profile)
            if size > 4 * COMMIT_BYTES:
                break
        wanted = {user: profile for user, profile in some.items() if profile}
        lists = dict(zip(wanted, publishing.user_lists(self.store, replica, wanted), strict=True)) if wanted else {}
        last = len(some) == len(self._owed)
        hot = publishing.what_is_hot(replica) if last else {}
        with self._turn_for_derived_data() as turn:
            if replica.foreign_commits != self._owed_since:  # whoever changed a profile since owes that list
                now = self.store.fields(keys.profiles, list(lists))
                lists = {user: lists[user] for user, profile in zip(lists, now, strict=True) if profile == some[user]}
            turn.write_pairs("HSET", keys.lists, lists.items())
            if hot and turn.head.trending < commit:
                turn.head.trending = commit
                turn.write_pairs("HSET", keys.now, hot.items())
            if last:
                progress.settle(turn, self._notes)
        for user in some:
            del self._owed[user]
        if last:
            self._owed, self._notes = {}, []
            turn.head.trending = replica.registry.commit  # later commits are their own writers' to publish
        return turn.head

    def _publish_neighbours(self, since: int) -> None:
        replica, started = self._replica, time.monotonic()
        replica.train()
        commit, changed = replica.registry.commit, np.flatnonzero(replica.models.state.changed > since)
        for first in range(0, len(changed) or 1, LISTS_PER_TURN):
            lists = publishing.NeighbourLists(self.store, replica, changed[first : first + LISTS_PER_TURN])
            with self._turn_for_derived_data() as turn:
                if turn.head.similar_begun > commit:
                    break
                lists.write(turn)
                turn.head.similar_begun = commit
                if first + LISTS_PER_TURN >= len(changed):
                    turn.head.similar = commit
        now = time.monotonic()
        self._neighbours_due = now + max(HURRIED_NEIGHBOURS_EVERY, 20 * (now - started))

    def _snapshot_if_due(self, head: Head) -> None:
        """A snapshot waits for a journal in proportion to its own size, so its cost per event is constant."""
        long = head.commit - head.snapshot > SNAPSHOT_AFTER_COMMITS + head.snapshot_bytes // 20_000
        if long or head.journal_bytes > SNAPSHOT_AFTER_BYTES + head.snapshot_bytes // 4:
            upload = journal.Upload(self.store)
            if upload.leased:
                commit = self._replica.registry.commit
                upload.send(self._replica.snapshot())
                with self._turn_for_derived_data() as turn:
                    upload.install(turn, commit, head.journal_bytes)

    def _fold_co_ratings(self) -> bool:
        """Take one step of a fold, and say whether it has more."""
        head = current_head(self.store)
        self._catch_up(head)
        if not head.logged_records:
            return False
        if not (self._fold and self._fold.is_current(head)):
            self._fold = folding.Fold(self.store, head)
        step = self._fold.prepare(head.folded_below)
        with self._turn_for_derived_data() as turn:
            step.write(turn)
            registry, pearson = self._replica.registry, (step.items.tobytes(), step.pearson.tobytes())
            entry = Entry(registry.token, secrets.token_hex(8), registry.clock, registry.age, pearson=pearson)
            journal.append(turn, entry.token, encode(entry))
        self._replica.accept(entry)
        return turn.head.folding > 0
