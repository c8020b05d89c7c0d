"""Saves a snapshot of the replica when the journal has grown, so that the journal can be trimmed."""

import logging
import time
from collections.abc import Callable

from stream_recs.engine.sync import Sync
from stream_recs.engine.threads import ahead
from stream_recs.store import next_snapshot, snapshots
from stream_recs.store.connection import HUB
from stream_recs.store.head import Head
from stream_recs.store.layout import FORMAT
from stream_recs.store.next_snapshot import NextSnapshot

# A snapshot is due after this much journal, and more in proportion to its own size, so its cost per event is constant.
SNAPSHOT_AFTER_BYTES, SNAPSHOT_AFTER_COMMITS = 16 << 20, 4000
SNAPSHOT_BYTES_PER_BYTE, SNAPSHOT_BYTES_PER_COMMIT = 4, 2000

log = logging.getLogger(__name__)


class SnapshotSaver:
    def __init__(self, sync: Sync, gather: Callable[[], None]) -> None:
        self._sync, self._gather = sync, gather
        self._not_until = 0.0

    def save_if_due(self, head: Head) -> None:
        if head.next_snapshot:
            self._install_next(head)
        elif _is_due(head) and time.monotonic() > self._not_until:
            upload = snapshots.Upload(self._sync.session)
            if upload.has_lease:
                self._not_until = time.monotonic() + snapshots.LEASE  # one that fails would fail again at once
                self._save(upload, head)

    def _save(self, upload: snapshots.Upload, head: Head) -> None:
        while self._sync.replica.gathering.waiting:  # the registry has their events' ids already
            self._gather()
        replica = self._sync.replica
        position, of_shards = replica.position(HUB), replica.gathering.positions
        with ahead(snapshots.compressed, snapshots.chunks(replica.snapshot())) as chunks:
            upload.send(chunks)
        if of_shards:
            self._sync.writer.copy_to_shards()
        try:
            with self._sync.transaction() as transaction:
                if of_shards:
                    taken = NextSnapshot(
                        [position, *of_shards], head.copies, upload.size, head.journal_bytes, time.time()
                    )
                    next_snapshot.propose(transaction, upload, taken)
                else:
                    upload.install(transaction, position.commit, head.journal_bytes)
            self._not_until = 0
        except snapshots.UploadLost:
            log.warning("Redis at %s evicted a snapshot on its way in: raise its maxmemory", upload.store.address)

    def _install_next(self, head: Head) -> None:
        if next_snapshot.is_due(head):
            with self._sync.shared_transaction() as transaction:
                if next_snapshot.is_due(transaction.head):
                    next_snapshot.install_or_drop(transaction)
            self._sync.writer.copy_to_shards()


def _is_due(head: Head) -> bool:
    size = head.snapshot_bytes
    is_long = head.commit - head.snapshot > SNAPSHOT_AFTER_COMMITS + size // SNAPSHOT_BYTES_PER_COMMIT
    is_large = head.journal_bytes > SNAPSHOT_AFTER_BYTES + size // SNAPSHOT_BYTES_PER_BYTE
    return is_long or is_large or bool(head.snapshot and head.snapshot_format < FORMAT)
