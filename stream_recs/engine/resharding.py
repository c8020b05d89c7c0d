"""Makes a snapshot of the item models that needs no journal, and so opens under any number of shards."""

import secrets

import numpy as np

from stream_recs.engine.sync import Sync
from stream_recs.store.backup.resharding.source import Models
from stream_recs.store.connection import HUB, Store
from stream_recs.store.head import current_head
from stream_recs.store.journal import JournalEntry


def final_models(store: Store) -> Models:
    """It writes nothing. Commits that no writer has gathered yet are gathered here, in memory."""
    sync = Sync(store)
    replica = sync.writer.persist(sync.trained)
    registry, gathering = replica.registry, replica.gathering
    if gathering.waiting:
        times = np.frombuffer(b"".join(entry.times for entry in gathering.waiting))
        clock = registry.clock.after(np.sort(times), current_head(store).history, replica.retention)
        gathers = [position.commit for position in gathering.positions]
        replica.accept(JournalEntry(registry.token, "", *clock, gathers=gathers))
    registry.token = secrets.token_hex(8)  # so that a writer that is still running cannot go on with the old shards
    exists, users = (each[: len(registry.names)] for each in (registry.exists, registry.status["users"]))
    return Models(replica.snapshot(), replica.position(HUB), registry.clock.settled, exists, users)
