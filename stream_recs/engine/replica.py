"""A writer's copy of the item models: the snapshot in Redis, with the journal played over it.

Every writer plays the same entries in the same order with the same seed, so all copies agree.
"""

import zlib
from collections import OrderedDict, deque
from collections.abc import Sequence
from concurrent.futures import Future
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_recs.engine.entry import ITEM, Entry, decode
from stream_recs.engine.interactions import as_touches
from stream_recs.engine.registry import Registry
from stream_recs.engine.threads import background
from stream_recs.ingest.kinds import kinds_under
from stream_recs.models import profiles
from stream_recs.models.arrays import RATING_UNIT, STEP, TOUCH, TRAIL, Array, last_seen, starts_of
from stream_recs.models.audiences import VISIT_GAP as VISIT
from stream_recs.models.ensemble import Ensemble
from stream_recs.models.state import NEIGHBOUR, PEARSON_NEIGHBOURS
from stream_recs.settings import Settings
from stream_recs.store import encoding, journal
from stream_recs.store.connection import Store
from stream_recs.store.head import Head

MAX_TRAINING_QUEUE = 8
FINGERPRINTS_KEPT = 4096


class Fingerprint(NamedTuple):
    """What two sound copies have in common after the same commit."""

    commit: int
    checksum: int  # of the counters and the random state, which are exact on any processor
    loss: float  # the blend's running loss, which depends on every model's floats


class _Untrained(NamedTuple):
    commit: int
    entry: Entry
    registry_sizes: bytes


class Replica:
    """The registry follows each entry at once. The models follow in `train`, which need not hold up other writers."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.scale = profiles.Scale(round(settings.rating_min * RATING_UNIT), round(settings.rating_max * RATING_UNIT))
        self.weights = {name: kind.weight for name, kind in kinds_under(settings).items()}
        self.registry = Registry()
        self.models = Ensemble(settings.factors, settings.negative_ratio, settings.seed)
        self.foreign_commits = 0
        self.fingerprints = OrderedDict[int, Fingerprint]()  # of the latest commits that the models have learned
        self._trained_to = 0
        self._untrained: list[_Untrained] = []
        self._trainer = background(1, "training")
        self._training: deque[Future[None]] = deque()

    def accept(self, entry: Entry) -> None:
        self.registry.apply(entry)
        self._untrained.append(_Untrained(self.registry.commit, entry, self.registry.sizes()))

    def follow(self, store: Store, head: Head) -> bool:
        """Accept other writers' entries up to `head`. False if the journal does not lead there from here."""
        for entry in map(decode, journal.entries(store, self.registry.commit, head)):
            if entry.parent != self.registry.token:
                return False
            self.accept(entry)
            self.foreign_commits += not entry.pearson
        return self.registry.token == head.token

    def train(self) -> None:
        """Bring the models level with the registry. Nothing may use them between `train_meanwhile` and this."""
        self._wait_for_training(0)
        while self._untrained:
            self._learn([self._untrained.pop(0)])

    def train_meanwhile(self) -> None:
        """Train on another thread while the next batches are committed, which needs only the registry."""
        self._training.append(self._trainer.submit(self._learn, self._untrained))
        self._untrained = []
        self._wait_for_training(MAX_TRAINING_QUEUE)

    def _wait_for_training(self, left: int) -> None:
        while len(self._training) > left:
            self._training.popleft().result()

    def _learn(self, untrained: list[_Untrained]) -> None:
        for commit, entry, registry_sizes in untrained:
            if commit != self._trained_to + 1:  # the kernels check no bounds, so they must not run on such models
                raise RuntimeError(f"the models have missed commit {self._trained_to + 1}")
            self._learn_entry(commit, entry)
            self._trained_to = commit
            self.fingerprints[commit] = Fingerprint(
                commit,
                zlib.crc32(registry_sizes + self.models.counters()),
                float(self.models.blend.record["loss"].sum()),
            )
            if len(self.fingerprints) > FINGERPRINTS_KEPT:
                self.fingerprints.popitem(last=False)

    def _learn_entry(self, commit: int, entry: Entry) -> None:
        models = self.models
        models.admit(len(entry.names))
        for trail, steps in entry.runs:
            models.learn(np.frombuffer(trail, TRAIL), np.frombuffer(steps, STEP), commit)
        if entry.items:
            items = np.frombuffer(entry.items, ITEM)
            models.set_users(items["item"], items["users"], commit)
        if entry.idle:
            models.retire(np.array(entry.idle), np.array(entry.gone, np.int64))
        if entry.pearson:
            neighbours = np.frombuffer(entry.pearson[1], NEIGHBOUR).reshape(-1, PEARSON_NEIGHBOURS)
            models.set_pearson(np.frombuffer(entry.pearson[0], np.int64), neighbours, commit)

    def trail_of(self, touches: Array) -> Array:
        return profiles.trail_of(np.frombuffer(touches.tobytes(), TOUCH), self.scale)

    def after_clicks(self, touches: Array, names: Sequence[str]) -> Array:
        """A profile as it would be after clicks, now, on those of these items that exist."""
        items = [self.registry.numbers[name] for name in names if name in self.registry.numbers]
        n, now = len(items), self.registry.clock
        clicks = as_touches(["click"] * n, items, [None] * n, [now] * n, self.weights)
        return profiles.fold(
            *encoding.joined([touches.tobytes()], TOUCH), clicks, np.zeros(n, np.int64), self.scale
        ).touches

    def blend_lists(self, touches: Array, starts: Array) -> list[bytes]:
        away = self.registry.clock - last_seen(touches, starts) >= VISIT
        picks, lengths, vectors = self.models.blend_lists(self.trail_of(touches), starts, away)
        return encoding.user_lists(touches, starts, encoding.blend_entries(picks), lengths, vectors)

    def snapshot(self) -> list[memoryview]:
        """The number of arrays, their sizes, then the arrays."""
        self.train()
        arrays = [*self.registry.arrays(), *self.models.arrays()]
        sizes = np.array([len(arrays), *(array.nbytes for array in arrays)], np.int64)
        return [array.reshape(-1).view(np.uint8).data for array in (sizes, *arrays)]

    def restore(self, snapshot: bytearray) -> None:
        count = int(np.frombuffer(snapshot, np.int64, 1)[0])
        bounds = starts_of(np.frombuffer(snapshot, np.int64, count, 8)) + 8 * (count + 1)
        buffers = (memoryview(snapshot)[start:stop] for start, stop in pairwise(bounds.tolist()))
        self.registry.restore(buffers)
        self.models.restore(buffers)
        self._trained_to = self.registry.commit
