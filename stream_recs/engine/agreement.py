"""Checks that the writers' copies of the item models agree.

Every few seconds a writer leaves its copy's fingerprint in the head, and the others compare it with their own at the
same commit. Neither side of a difference can tell which is right. So the writer that notices loads its copy again from
the snapshot and the journal, and answers with a fingerprint that makes the other do the same if it is the wrong one.
"""

import json
import math
import time

from stream_recs.engine.replica import Fingerprint
from stream_recs.engine.sync import Sync
from stream_recs.store.head import Head

PUBLISH_EVERY = 5.0
RELOAD_AT_MOST_EVERY = 60.0  # writers of two releases may never agree
LOSS_TOLERANCE = 0.001  # two kinds of processor round differently


class Agreement:
    def __init__(self, sync: Sync) -> None:
        self._sync = sync
        self._published_at = self._reloaded_at = -math.inf

    def check(self, head: Head) -> None:
        """Call it with the replica trained up to `head`. If it is reloaded, it is trained up to there again."""
        theirs = Fingerprint(*json.loads(head.fingerprint)) if head.fingerprint else None
        differs = theirs is not None and self._differs(theirs)
        if differs and time.monotonic() > self._reloaded_at + RELOAD_AT_MOST_EVERY:
            self._sync.discard("differs from another writer's")
            self._sync.trained(head)
            self._reloaded_at, self._published_at = time.monotonic(), -math.inf
        own = self._sync.replica.fingerprints.get(head.commit)
        is_news = differs or not theirs or theirs.commit < head.commit
        if own and is_news and time.monotonic() >= self._published_at + PUBLISH_EVERY:
            with self._sync.transaction() as transaction:
                if transaction.head.fingerprint == head.fingerprint:  # a newer one has yet to be compared
                    transaction.head.fingerprint = json.dumps(own)
            self._published_at = time.monotonic()

    def _differs(self, theirs: Fingerprint) -> bool:
        own = self._sync.replica.fingerprints.get(theirs.commit)
        return own is not None and not (
            own.checksum == theirs.checksum and math.isclose(own.loss, theirs.loss, rel_tol=LOSS_TOLERANCE)
        )
