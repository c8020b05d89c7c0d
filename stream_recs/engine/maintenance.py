"""The work that can wait for the lists: migration, expired items, snapshots, and compacting the co-rating sums."""

import heapq
import time
from collections.abc import Callable
from contextlib import suppress

from stream_recs.engine import compaction
from stream_recs.engine.compaction import Compaction
from stream_recs.engine.saving import SnapshotSaver
from stream_recs.engine.sync import Sync
from stream_recs.store import bitmaps, catalogue, purchases
from stream_recs.store.connection import HUB
from stream_recs.store.head import Head, current_head
from stream_recs.store.layout import FORMAT
from stream_recs.store.transaction import TryAgain

COMPACTION_SLICE = 0.04  # seconds of compaction between two refreshes
EXPIRIES_AT_ONCE = SELLERS_AT_ONCE = 500
INTO_BITMAPS_AT_ONCE = 2000  # items


class Maintenance:
    def __init__(self, sync: Sync, gather: Callable[[], None]) -> None:
        self._sync, self._gather, self._saver = sync, gather, SnapshotSaver(sync, gather)
        self._compactions: dict[int, Compaction] = {}  # by the index of their shard
        self._sellers_aged_at = 0  # an hour of the stream's clock

    def do_some(self, heads: list[Head], hurried: bool) -> bool:
        """True if there is more to do. What another writer gets in the way of is left for the next call."""
        head = heads[HUB]
        with suppress(TryAgain):
            if self._migrate(head):
                return True
            self._unindex_expired()
            if self._fill_bitmaps(head):
                return True
            self._saver.save_if_due(head)
            has_more = self._age_best_sellers()
            due = [index for index, own in enumerate(heads) if compaction.is_due(own, hurried)]
            if not due:
                return has_more
            until = time.monotonic() + COMPACTION_SLICE
            for index in sorted(due, key=lambda index: -heads[index].logged_bytes):
                self._gather()  # one gathering takes shards by number, and the latest Pearson neighbours must win
                while self._compact(index) and (hurried or time.monotonic() < until):
                    pass
                if not hurried and time.monotonic() >= until:
                    break
        return True

    def _migrate(self, head: Head) -> bool:
        """Every transaction begins by upgrading the namespace. This one is for a writer with nothing else to write."""
        if is_due := bool(head.commit and head.format < FORMAT):
            with self._sync.transaction():
                pass
        return is_due

    def _fill_bitmaps(self, head: Head) -> bool:
        """Put some of the items of format 1 into the bitmaps, and say whether there were any.

        Lookups that use the bitmaps also expect the items' standings, which come with their next neighbours.
        """
        if head.in_bitmaps >= len(self._sync.replica.registry.names) or not head.similar:
            return False
        with self._sync.shared_transaction() as transaction:
            registry, bits, first = self._sync.replica.registry, bitmaps.Changes(), transaction.head.in_bitmaps
            transaction.head.in_bitmaps = end = min(first + INTO_BITMAPS_AT_ONCE, len(registry.names))
            for item in range(first, end):
                metadata = registry.metadata.get(item)
                bits.change(item, set(), catalogue.terms(metadata))
                bits.set(item, bitmaps.VISIBLE, metadata.is_visible if metadata else bool(registry.exists[item]))
            bits.write(transaction)
            if end == len(registry.names):
                bitmaps.mark_complete(transaction, end)
        return True

    def _unindex_expired(self) -> None:
        """Lookups pass over items that are past their `expires` anyway, but only over so many."""
        registry = self._sync.replica.registry
        expiries = registry.expiries
        while expiries and expiries[0][0] < time.time():
            due: list[tuple[float, int]] = []
            try:
                with self._sync.shared_transaction() as transaction:
                    while expiries and expiries[0][0] < time.time() and len(due) < EXPIRIES_AT_ONCE:
                        due.append(heapq.heappop(expiries))
                    current = {item: registry.metadata[item] for _, item in due if item in registry.metadata}
                    hidden = {item: metadata for item, metadata in current.items() if not metadata.is_visible}
                    catalogue.remove_from_indexes(transaction, hidden)
                    bits = bitmaps.Changes()
                    for item in hidden:
                        bits.set(item, bitmaps.VISIBLE, False)
                    bits.write(transaction)
            except Exception:
                for expiry in due:
                    heapq.heappush(expiries, expiry)
                raise

    def _age_best_sellers(self) -> bool:
        """Write some of the items again whose buyers have left a window, and say whether there may be more."""
        sellers = self._sync.replica.models.best_sellers
        if not sellers or sellers.hour == self._sellers_aged_at:
            return False
        has_more, due_at = False, sellers.hour
        for part in self._sync.session.parts:
            if len(due := purchases.due_items(part, due_at, SELLERS_AT_ONCE)):
                with self._sync.transaction(part.index) as transaction:
                    self._sync.replica.train()
                    purchases.write_buyers(transaction, due, sellers.buyers_of(due), sellers.hour)
            has_more |= len(due) == SELLERS_AT_ONCE
        if not has_more:
            self._sellers_aged_at = due_at
        return has_more

    def _compact(self, index: int) -> bool:
        """Take one step of a shard's compaction, and say whether it has more."""
        head = current_head(self._sync.session.part(index))
        self._sync.trained()
        current = self._compactions.pop(index, None)  # it is kept only if this step succeeds
        if not head.logged_records:
            return False
        if not (current and current.is_current(head)):
            current = Compaction(self._sync, head, index)
        if has_more := current.take_step(head.compacted_below):
            self._compactions[index] = current
        return has_more
