"""Kafka, HTTP, files and evaluation all write here: they hand batches to `commit`, and then call `refresh`."""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice

from stream_recs.engine.agreement import Agreement
from stream_recs.engine.committer import Committer
from stream_recs.engine.maintenance import Maintenance
from stream_recs.engine.refresh import Refresher
from stream_recs.engine.replica import Replica
from stream_recs.engine.sync import Sync
from stream_recs.engine.warm_up import warm_up
from stream_recs.errors import StreamRecsError, Unavailable
from stream_recs.ingest import bulk
from stream_recs.ingest.batch import MAX_BATCH_EVENTS, Batch, Report
from stream_recs.ingest.frames.rows import with_advice
from stream_recs.settings import Settings
from stream_recs.store.connection import HUB, Store
from stream_recs.store.head import current_heads

COMMIT_BYTES = 1 << 20  # no transaction may hold Redis for long, so each is kept to about this much
MAX_COMMITS_PER_BATCH = 16  # of full size; with more shards than that, each gets a smaller one
IMPRESSION_WORK = 0.25  # as a share of an interaction's
TRAIN_ON_A_THREAD_FROM = 200  # events in a batch; a smaller one is learned when the models are next needed
MAX_STALE_BYTES = 32 << 20  # of the profiles whose lists a bulk load puts off
CHECK_LOOKUPS_EVERY = 1.0

log = logging.getLogger(__name__)


class Engine:
    """Safe to share among threads. Any number of engines may write to one namespace."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._batch_size = MAX_BATCH_EVENTS  # how many events the next batch should have at most
        self._sync = Sync(store)
        self._writer, self.setbacks = self._sync.writer, self._sync.writer.setbacks
        self._refresher = Refresher(self._sync)
        self._committer = Committer(self._sync, self._refresher)
        self._maintenance = Maintenance(self._sync, self._committer.gather)
        self._agreement = Agreement(self._sync)
        self._lock = threading.RLock()
        self._lookups_due = 0.0

    def start(self) -> None:
        """Do now what the first commit would: check the server, compile the kernels and load the models."""
        with self._working():
            self._writer.persist(self._writer.check_server)
            warm_up(self.store.settings)
            self._writer.persist(self._sync.trained)

    def batch(self) -> Batch:
        """An empty batch that checks events by the namespace's settings."""
        if not self._sync.replica.registry.commit:
            with self.store.explained():
                self.store.adopt_settings()
        return Batch(self.store.settings, self._batch_size, self._current_settings)

    def _current_settings(self) -> Settings:
        """Until the namespace has a rating scale, another writer may give it one at any time."""
        if not self._sync.replica.has_saved_scale:
            with self.store.explained():
                self.store.adopt_settings()
        return self.store.settings

    @contextmanager
    def replica(self) -> Iterator[Replica]:
        """The item models as they stand now, for reading."""
        with self._working():
            yield self._writer.persist(self._sync.trained)

    def learn(self, batches: Iterable[Batch]) -> Iterator[Report]:
        """Commit batch after batch, putting off the lists while that saves work. All are fresh when it ends."""
        try:
            for count, batch in enumerate(batches, 1):
                yield self.commit(batch)
                if count % 256 == 0 or (count % 16 == 0 and self._stale_bytes() > MAX_STALE_BYTES):
                    self.refresh(hurried=True)
        except Unavailable:
            raise
        except BaseException:  # the input broke off, and what came before it must still reach the lists
            with suppress(StreamRecsError):
                self.refresh()
            raise
        while self.refresh():
            pass

    def learn_events(self, events: Iterable[object]) -> Report:
        return self.learn_batches(self._batches(events))

    def learn_batches(self, batches: Iterable[Batch]) -> Report:
        """As `learn`, with one report for all."""
        total, done = Report(0, [], []), 0
        for report in self.learn(batches):
            total.accepted += report.accepted
            total.rejects += [reject._replace(place=done + reject.place) for reject in report.rejects]
            total.ignored += [done + place for place in report.ignored]
            done += report.accepted + report.rejected + len(report.ignored)
        return total

    def _batches(self, events: Iterable[object]) -> Iterator[Batch]:
        left, done = iter(events), 0
        while True:
            batch = self.batch()
            # Copies, since a generator may give one dict again and again with other values.
            if not (records := [each.copy() if type(each) is dict else each for each in islice(left, batch.room)]):
                return
            _fill(batch, records, done)
            done += len(records)
            yield batch

    def commit(self, batch: Batch, wait_for_replicas: bool = True) -> Report:
        """Count a batch and move its sources' offsets: in each shard all of it, exactly once, or none of it.

        A caller that reads again whatever a failover loses need not `wait_for_replicas`.
        """
        with self._working():
            report, cost, _ = self._committer.commit(batch, wait_for_replicas)
            if len(batch) >= TRAIN_ON_A_THREAD_FROM:
                self._sync.replica.train_meanwhile()
            if cost:
                self._batch_size = _next_batch_size(batch, cost)
            return report

    def refresh(self, hurried: bool = False, in_a_group: bool = False) -> bool:
        """Bring the lists up to date, and do a little maintenance. True if there is more of that to do.

        Call it after committing and, in a long-running writer, a few times a second when idle.
        Pass `hurried` under a backlog: users' lists and trending are still made, and the rest is put off.
        Workers `in_a_group` take turns to write many items' neighbours to several shards.
        """
        with self._working():
            return self._writer.persist(partial(self._refresh, hurried, in_a_group))

    def _refresh(self, hurried: bool, in_a_group: bool) -> bool:
        self._restore_lookups()
        self._committer.deliver()
        heads = current_heads(self._sync.session)
        self._sync.trained(heads[HUB])
        self._agreement.check(heads[HUB])
        self._committer.gather()
        if any(head.copies < heads[HUB].copies for head in heads):
            self._writer.copy_to_shards()
        self._refresher.refresh(heads, hurried, in_a_group)
        return self._maintenance.do_some(heads, hurried)

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock, self._sync.discarding_on_failure(), self.store.explained():
            self._sync.reset_if_forked()
            yield

    def _stale_bytes(self) -> int:
        with self._lock:
            return self._refresher.stale_bytes()

    def _restore_lookups(self) -> None:
        """Front-ends call the functions directly, so they cannot put them back after a FUNCTION FLUSH."""
        if time.monotonic() > self._lookups_due:
            if self._sync.session.install_lookups():
                log.warning("Redis at %s had lost the lookup functions, and has them again", self.store.address)
            self._lookups_due = time.monotonic() + CHECK_LOOKUPS_EVERY


def _next_batch_size(last: Batch, cost: int) -> int:
    """That of a batch like the last one which is neither too much work for Redis nor for its writer."""
    work = len(last) - len(last.impressions) * (1 - IMPRESSION_WORK)
    most = int(MAX_BATCH_EVENTS * min(last.settings.shards, MAX_COMMITS_PER_BATCH) * max(len(last) / max(work, 1), 1))
    return min(max(len(last) * COMMIT_BYTES // cost, 100), most)


def _fill(batch: Batch, records: list[object], first: int) -> None:
    """Add records that were given to `learn`. `first` is how many came before them."""

    def add_one(k: int) -> None:
        rejected = len(batch.rejects)
        if not batch.add(records[k], f"learn()[{first + k}]") and len(batch.rejects) > rejected:
            batch.rejects[-1] = with_advice(batch.rejects[-1], records[k])

    if not bulk.add_records(batch, records, add_one):
        for k in range(len(records)):
            add_one(k)
