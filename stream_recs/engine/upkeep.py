"""What a refresh does after the users' lists: neighbours, expired items, snapshots, and folding the co-rating sums."""

import heapq
import logging
import time
from contextlib import suppress
from functools import partial

from stream_recs.engine import folding, publishing
from stream_recs.engine.entry import Entry, encode
from stream_recs.engine.owed import LISTS_PER_TURN
from stream_recs.engine.sync import Sync
from stream_recs.engine.threads import ahead
from stream_recs.store import catalogue, journal
from stream_recs.store.head import Head, current_head
from stream_recs.store.transaction import Conflict

HURRIED_NEIGHBOURS_EVERY = 2.0
SNAPSHOT_AFTER_BYTES, SNAPSHOT_AFTER_COMMITS = 16 << 20, 4000
FOLD_SLICE = 0.04  # seconds of folding between two refreshes

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, sync: Sync) -> None:
        self._sync = sync
        self._fold: folding.Fold | None = None
        self._neighbours_due = self._snapshot_due = 0.0

    def do_some(self, head: Head, hurried: bool) -> bool:
        """True if there is more to do. What meets a conflict is left for the next call."""
        with suppress(Conflict):
            if head.similar < head.commit and not (hurried and time.monotonic() < self._neighbours_due):
                self._publish_neighbours(head.similar)
            self._unshelve_expired()
            self._snapshot_if_due(head)
            if not folding.is_due(head, hurried):
                return False
            until = time.monotonic() + FOLD_SLICE
            while self._fold_co_ratings() and (hurried or time.monotonic() < until):
                pass
        return True

    def _publish_neighbours(self, since: int) -> None:
        replica, started = self._sync.replica, time.monotonic()
        replica.train()
        commit, changed = replica.registry.commit, replica.models.changed_since(since)
        shares = [changed[first : first + LISTS_PER_TURN] for first in range(0, len(changed) or 1, LISTS_PER_TURN)]
        with ahead(partial(publishing.NeighbourLists, self._sync.session, replica), shares) as made:
            for lists in made:
                with self._sync.turn_for_derived_data() as turn:
                    if turn.head.similar_begun > commit:  # another writer is at it, with newer ones
                        break
                    lists.write(turn)
                    turn.head.similar_begun = commit
                    if lists.items is shares[-1]:
                        turn.head.similar = commit
        now = time.monotonic()
        self._neighbours_due = now + max(HURRIED_NEIGHBOURS_EVERY, 20 * (now - started))

    def _unshelve_expired(self) -> None:
        """Lookups pass over expired items anyway, but only over so many."""
        registry = self._sync.replica.registry
        while registry.expiries and registry.expiries[0][0] < time.time():
            due: list[tuple[float, int]] = []
            try:
                with self._sync.turn_for_derived_data() as turn:
                    while registry.expiries and registry.expiries[0][0] < time.time() and len(due) < LISTS_PER_TURN:
                        due.append(heapq.heappop(registry.expiries))
                    listings = {item: registry.listings[item] for _, item in due}
                    catalogue.unshelve(turn, {item: each for item, each in listings.items() if not each.visible})
            except Exception:
                for expiry in due:
                    heapq.heappush(registry.expiries, expiry)
                raise

    def _snapshot_if_due(self, head: Head) -> None:
        """A snapshot waits for a journal in proportion to its own size, so its cost per event is constant."""
        long = head.commit - head.snapshot > SNAPSHOT_AFTER_COMMITS + head.snapshot_bytes // 20_000
        large = head.journal_bytes > SNAPSHOT_AFTER_BYTES + head.snapshot_bytes // 4
        if (long or large) and time.monotonic() > self._snapshot_due:
            upload = journal.Upload(self._sync.session)
            if upload.leased:
                self._snapshot_due = time.monotonic() + journal.LEASE  # one that fails would fail again at once
                self._save_snapshot(upload, head)

    def _save_snapshot(self, upload: journal.Upload, head: Head) -> None:
        replica = self._sync.replica
        commit = replica.registry.commit
        with ahead(journal.compressed, journal.chunks(replica.snapshot())) as chunks:
            upload.send(chunks)
        try:
            with self._sync.turn_for_derived_data() as turn:
                upload.install(turn, commit, head.journal_bytes)
            self._snapshot_due = 0
        except journal.UploadLost:
            log.warning("Redis at %s evicted a snapshot on its way in: raise its maxmemory", upload.store.address)

    def _fold_co_ratings(self) -> bool:
        """Take one step of a fold, and say whether it has more."""
        head = current_head(self._sync.session)
        replica = self._sync.trained(head)
        if not head.logged_records:
            return False
        if not (self._fold and self._fold.basis == self._sync.basis and self._fold.is_current(head)):
            self._fold = folding.Fold(self._sync.basis, head)
        fold, self._fold = self._fold, None  # it is kept only if this step succeeds
        step = fold.step_from(head.folded_below)
        with self._sync.turn_for_derived_data() as turn:
            step.write(turn)
            registry, pearson = replica.registry, (step.items.tobytes(), step.pearson.tobytes())
            entry = Entry(registry.token, turn.token, registry.clock, registry.age, pearson=pearson)
            journal.append(turn, encode(entry))
        replica.accept(entry)
        self._fold = fold if turn.head.folding else None
        return self._fold is not None
