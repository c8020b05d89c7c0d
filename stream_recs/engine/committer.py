"""Takes a batch to the parts of its namespace that it concerns, with one commit in each."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from stream_recs.engine.commit import Commit, UnknownItems, prepare_commit
from stream_recs.engine.parcels.accounts import with_accounts
from stream_recs.engine.parcels.courier import Courier
from stream_recs.engine.refresh import Refresher
from stream_recs.engine.splitting import part_of, places_in, split
from stream_recs.engine.sync import Sync
from stream_recs.errors import Incompatible, OffsetsMoved
from stream_recs.ingest.batch import Batch, Interactions, Report
from stream_recs.store import copies, early_writes, offsets
from stream_recs.store.connection import HUB, Store
from stream_recs.store.migrations import upgrading
from stream_recs.store.transaction import Transaction

NO_INTERACTIONS = Interactions()


class Outcome(NamedTuple):
    report: Report
    cost: int  # that of the largest commit. It is 0 if there was none, since the events had been counted before
    has_sent: bool = False  # any parcels


class Committer:
    def __init__(self, sync: Sync, refresher: Refresher) -> None:
        self._sync, self._refresher = sync, refresher
        self._store, self._writer = sync.store, sync.writer
        self._courier = Courier(sync, self._commit_delivery)
        self._delivery_cost = 0  # of the largest since a batch's own commits, since it too must limit the next batch

    def commit(self, batch: Batch, wait_for_replicas: bool) -> Outcome:
        if len(self._store.parts) == 1:
            return self._commit(HUB, batch, wait_for_replicas)
        reports, costs, _ = zip(*self._commit_to_each_part(batch, wait_for_replicas), strict=True)
        rejects = sorted(reject for report in reports for reject in report.rejects)
        ignored = sorted(place for report in reports for place in report.ignored)
        return Outcome(Report(len(batch) - len(rejects) - len(ignored), rejects, ignored), max(costs))

    def gather(self) -> None:
        """Have the replicas learn the shards' commits that this one has read, if no other writer has done that yet."""
        if self._sync.replica.gathering.waiting:
            self._commit(HUB, Batch(self._sync.replica.settings), wait_for_replicas=False)

    def deliver(self) -> None:
        """Deliver all parcels, also those of a writer that has died. Call it within `Writer.persist`."""
        if len(self._store.parts) > 1:
            self._courier.deliver_all()

    def _commit_to_each_part(self, batch: Batch, wait_for_replicas: bool) -> Iterator[Outcome]:
        """The hub goes first if the shards need anything of it, and last to gather their commits.

        A writer may die between any two commits. The batch is then read again, and each part skips what it has.
        """
        catch_up = partial(self._writer.persist, self._sync.catch_up)
        catch_up()
        parts = split(self._writer.persist(lambda: with_accounts(batch, self._sync.session)), len(self._store.shards))
        catalogue = parts.catalogue
        if (catalogue or parts.last.instructions) and any(_has(shard, batch) for shard in self._store.shards):
            for part in (*catalogue, parts.last):
                part.is_read_again = True
        if catalogue and _has(self._store, batch):
            yield from map(_skipped, catalogue)
            catalogue = []
        if not catalogue and self._needs_the_hub(batch):
            catalogue = [part_of(batch)]
        for part in catalogue:
            yield self._commit(HUB, part, False, batch.interactions if part is catalogue[-1] else NO_INTERACTIONS)

        outcomes = [
            self._commit_unless_past(index, part, wait_for_replicas)
            for index, part in enumerate(parts.shards, 1)
            if part.spans or part.interactions or part.impressions or part.instructions
        ]
        yield from outcomes
        if any(outcome.has_sent for outcome in outcomes):
            self._delivery_cost = 0
            self._writer.persist(self._courier.deliver_to_shards)
            yield Outcome(Report(0, [], []), self._delivery_cost)

        catch_up()  # so that little is left to read in the hub's turn
        yield self._commit_unless_past(HUB, parts.last, wait_for_replicas)
        if parts.catalogue or parts.last.instructions:
            self._writer.copy_to_shards()
        self.gather()

    def _needs_the_hub(self, batch: Batch) -> bool:
        """Whether it has settings to save, or items to give numbers to."""
        replica, interactions = self._sync.replica, batch.interactions
        if not replica.registry.commit or (not replica.has_saved_scale and _has_ratings(interactions)):
            return True
        return not all(map(replica.registry.numbers.__contains__, interactions.items))

    def _commit_unless_past(self, index: int, batch: Batch, wait_for_replicas: bool) -> Outcome:
        try:
            return self._commit(index, batch, wait_for_replicas)
        except OffsetsMoved as moved:
            if offsets.are_past(moved.stored, batch.spans):
                return _skipped(batch)
            raise

    def _commit_delivery(self, index: int, open_parcels: Callable[[Transaction], Batch]) -> bool:
        """It waits for no replica, since parcels that a shard loses are delivered again."""

        def prepare(transaction: Transaction) -> Commit:
            return self._prepare(open_parcels(transaction), NO_INTERACTIONS, transaction)

        _, cost, has_sent = self._land(index, prepare, wait_for_replicas=False)
        self._delivery_cost = max(self._delivery_cost, cost)
        return has_sent

    def _commit(
        self, index: int, batch: Batch, wait_for_replicas: bool, coming: Interactions = NO_INTERACTIONS
    ) -> Outcome:
        """One commit to one part. A hub is told which interactions are `coming` to its shards."""
        return self._land(index, partial(self._prepare, batch, coming), wait_for_replicas)

    def _land(self, index: int, prepare: Callable[[Transaction], Commit], wait_for_replicas: bool) -> Outcome:
        while True:
            try:
                commit = self._writer.commit(prepare, wait_for_replicas, index)
                break
            except UnknownItems as unknown:
                self._commit(HUB, Batch(self._sync.replica.settings), False, unknown.interactions)
        replica, users = self._sync.replica, commit.users
        is_next = commit.entry.parent == replica.position(index).token  # if not, it has come by way of the journal
        if is_next:
            replica.accept(commit.entry, index)
        if index == HUB and not commit.entry.parent:
            self._store.settings = self._store.settings.adopt(replica.saved_settings(with_scale=False))
        if commit.stale_note:
            changed = users.profiles | dict.fromkeys(users.deleted, b"")
            self._refresher.stale(index).add(changed, users.splits, [commit.stale_note], are_current=is_next)
        return Outcome(commit.report, commit.cost, commit.has_sent)

    def _prepare(self, batch: Batch, coming: Interactions, transaction: Transaction) -> Commit:
        self._sync.begin(transaction)
        replica, store, head = self._sync.replica, transaction.store, transaction.head
        is_unsplit = not store.keeps_users and (batch.interactions or batch.impressions)
        if is_unsplit or batch.kinds != replica.kinds or batch.scale not in (None, replica.settings.scale):
            raise Incompatible("another writer has just saved other settings for this namespace: try again")
        if store.keeps_items and (not head.commit or head.lacks_scale):
            with_scale = replica.settings.has_scale or _has_ratings(batch.interactions) or _has_ratings(coming)
            if with_scale or not head.commit:
                upgrading.save_settings(transaction, replica.saved_settings(with_scale))
        if not (store.keeps_users or head.commit):
            early_writes.share(transaction)
        if store.keeps_users and store.keeps_items and not head.commit:
            copies.refuse_lost_hub(self._store)
        return prepare_commit(transaction, replica, batch, coming)


def _has(part: Store, batch: Batch) -> bool:
    return offsets.are_past(offsets.of_part(part, batch.spans), batch.spans)


def _has_ratings(interactions: Interactions) -> bool:
    return interactions.ratings.count(None) < len(interactions)


def _skipped(batch: Batch) -> Outcome:
    return Outcome(Report(0, [], places_in(batch)), cost=0)
