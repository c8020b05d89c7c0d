"""A writer's copy of the item models: the snapshot in Redis, with the journal played over it.

Every writer plays the same entries in the same order with the same seed, so all copies agree.
"""

import zlib
from collections import Counter, OrderedDict, deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from stream_recs.engine.clock import HOUR, QUORUM
from stream_recs.engine.gathering import Gathering
from stream_recs.engine.interactions import as_records
from stream_recs.engine.registry import Registry
from stream_recs.engine.threads import background
from stream_recs.ingest.kinds import kinds_under
from stream_recs.models import profiles
from stream_recs.models.activity import DAY, ITEM_SHOWINGS
from stream_recs.models.arrays import Array
from stream_recs.models.audiences import VISIT_GAP
from stream_recs.models.ensemble import LABELS, Ensemble
from stream_recs.models.records import (
    BUYERS,
    EXAMPLE,
    HABIT,
    INTERACTION,
    ORDER_LINE,
    PEARSON_NEIGHBOUR,
    PEARSON_NEIGHBOURS,
    RATING_UNIT,
    REPEAT_SAMPLE,
    RETURN,
    SEQUENCE,
    WITHDRAWAL,
    last_seen,
)
from stream_recs.settings import SCALE, Settings
from stream_recs.store import encoding, journal
from stream_recs.store.catalogue import Metadata
from stream_recs.store.connection import HUB, Store
from stream_recs.store.head import Head, current_head
from stream_recs.store.journal import ITEM_CHANGE, JournalEntry, Position
from stream_recs.store.snapshots import Snapshot

MAX_TRAINING_QUEUE = 8  # commits
FINGERPRINTS_KEPT = 4096


class Fingerprint(NamedTuple):
    """What two sound copies have in common after the same commit."""

    commit: int
    checksum: int  # of the counters and the random state, which are exact on any processor
    loss: float  # the blend's running loss, which depends on every model's floats


class _Untrained(NamedTuple):
    commit: int
    entry: JournalEntry
    registry_sizes: bytes


class Replica:
    """The registry follows each entry at once. The models follow in `train`, which need not hold up other writers."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.kinds = settings, kinds_under(settings)
        self.has_saved_scale = False  # whether `settings` has the namespace's rating scale, which may be saved late
        self.retention = settings.retention_days * DAY  # seconds
        self.registry = Registry()
        self.models = Ensemble(settings.factors, settings.negative_ratio, settings.seed)
        self.gathering = Gathering([Position()] * settings.shards if settings.shards > 1 else [])
        self.foreign_commits = Counter[int]()  # of events, by other writers, in each part
        self.corrected_at = 0  # the last commit that the models have learned which changed a boost or withdrew weight
        self.fingerprints = OrderedDict[int, Fingerprint]()  # of the latest commits that the models have learned
        self._trained_to = 0
        self._untrained: list[_Untrained] = []
        self._trainer = background(1, "training")
        self._training: deque[Future[None]] = deque()

    @property
    def scale(self) -> profiles.Scale:
        low, high = (round(rating * RATING_UNIT) for rating in self.settings.scale)
        return profiles.Scale(low, high, float(self.kinds["purchase"].weight))

    def saved_settings(self, with_scale: bool) -> dict[str, object]:
        """What a namespace saves. It has every kind's weight, so a release with other defaults changes none."""
        weights = {name: kind.weight for name, kind in self.kinds.items() if kind.weight}
        shaping = self.settings.shaping() | {"kind_weights": weights}
        return {name: value for name, value in shaping.items() if with_scale or name not in SCALE}

    def position(self, index: int) -> Position:
        """How far it has read the journal of this part."""
        if index == HUB:
            return Position(self.registry.commit, self.registry.token)
        return self.gathering.journals[index - 1].position

    def accept(self, entry: JournalEntry, index: int = HUB) -> None:
        """Take the next entry of a part's journal. A shard's waits until one of the hub's gathers it."""
        if index != HUB:
            self.gathering.journals[index - 1].accept(entry)
            self.registry.add_ids(entry)
            return
        if entry.gathers:
            entry = self.gathering.merged(entry, self.registry)
        self.registry.apply(entry)
        self._untrained.append(_Untrained(self.registry.commit, entry, self.registry.sizes()))

    def follow(self, hub: Store, head: Head) -> bool:
        """Accept other writers' entries up to the hub's `head`. False if the journals do not lead there from here."""
        shards = hub.parts[1:] if self.gathering.journals else []
        return all(self.follow_part(shard, current_head(shard)) for shard in shards) and self.follow_part(hub, head)

    def follow_part(self, part: Store, head: Head) -> bool:
        for entry in journal.entries(part, self.position(part.index).commit, head):
            if entry.parent != self.position(part.index).token:
                return False
            self.accept(entry, part.index)
            self.foreign_commits[part.index] += not entry.pearson
        return self.position(part.index).token == head.token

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
            checksum = zlib.crc32(registry_sizes + self.models.counters())
            self.fingerprints[commit] = Fingerprint(commit, checksum, float(self.models.blend.metrics["loss"].sum()))
            if len(self.fingerprints) > FINGERPRINTS_KEPT:
                self.fingerprints.popitem(last=False)

    def _learn_entry(self, commit: int, entry: JournalEntry) -> None:
        models, items = self.models, np.frombuffer(entry.items, ITEM_CHANGE)
        models.add_items(len(entry.names), items["item"][items["is_active"]])
        catalogued = entry.metadata | dict.fromkeys(entry.removed, Metadata())
        if catalogued:
            models.describe(catalogued, commit)
            self._set_boosts(catalogued, commit)
        for samples, habits in entry.repeat_samples:
            models.learn_repeats(np.frombuffer(samples, REPEAT_SAMPLE), np.frombuffer(habits, HABIT))
        if entry.returns:
            models.count_returns(np.frombuffer(entry.returns, RETURN))
        for sequences, packed in entry.training:
            if len(examples := np.frombuffer(packed, EXAMPLE)):
                models.turn_back(entry.settled or entry.clock, examples[0]["ts"])
                models.learn(np.frombuffer(sequences, SEQUENCE), examples, commit)
        if entry.order_lines:
            models.learn_orders(np.frombuffer(entry.order_lines, ORDER_LINE), commit)
        self._set_hour(entry.settled, entry.support or 0)
        if entry.buyers:
            models.count_buyers(np.frombuffer(entry.buyers, BUYERS), commit)
        if entry.withdrawals:
            models.withdraw(np.frombuffer(entry.withdrawals, WITHDRAWAL), commit)
            self.corrected_at = commit
        if entry.items:
            models.set_users(items["item"], items["users"], commit)
        if entry.deleted_at:
            models.mark_neighbours(np.array(entry.removed, np.int64), commit)
        if entry.idle:
            models.release(np.array(entry.idle), commit)
        if entry.pearson:
            neighbours = np.frombuffer(entry.pearson[1], PEARSON_NEIGHBOUR).reshape(-1, PEARSON_NEIGHBOURS)
            models.set_pearson(np.frombuffer(entry.pearson[0], np.int64), neighbours, commit)
        if entry.arrivals or len(models.trials.all):
            self._run_trials(entry)

    def _set_hour(self, settled: float, support: int) -> None:
        """Old purchases are let go of by this hour, so it stays at 0 while the clock may still go back."""
        if support >= QUORUM:
            self.models.best_sellers.hour = int(settled // HOUR)

    def _run_trials(self, entry: JournalEntry) -> None:
        trials, interactions = self.models.trials, sum(len(packed) for _, packed in entry.training) // EXAMPLE.itemsize
        if entry.removed:
            trials.end(np.array(entry.removed))
        shown = None if entry.shown is None else np.frombuffer(entry.shown, ITEM_SHOWINGS)
        trials.advance(self.models.state, interactions, shown, entry.arrivals, entry.settled)

    def _set_boosts(self, metadata: Mapping[int, Metadata], commit: int) -> None:
        boosts = [1 if each.boost is None else each.boost for each in metadata.values()]
        self.models.set_boosts(np.array(list(metadata), np.int64), np.array(boosts, float))
        self.corrected_at = commit

    def sequence_of(self, interactions: Array) -> Array:
        return profiles.as_sequence(_read_only(interactions), self.scale)

    def after_clicks(self, profile: Array, names: Sequence[str]) -> Array:
        """A profile as it would be after clicks, now, on those of these items that exist."""
        items = [self.registry.numbers[name] for name in names if name in self.registry.numbers]
        n, now = len(items), self.registry.clock.now
        clicks = as_records(items, ["click"] * n, [None] * n, [now] * n, self.kinds, self.scale)
        before = encoding.joined([profile.tobytes()], INTERACTION)
        return profiles.update(*before, clicks, np.zeros(n, np.int64), self.scale).profiles

    def blend_picks(self, interactions: Array, starts: Array, is_away: Array) -> tuple[Array, Array, Array]:
        read_only = _read_only(interactions)
        return self.models.blend_lists(read_only, profiles.as_sequence(read_only, self.scale), starts, is_away)

    def blend_lists(self, interactions: Array, starts: Array, is_split: Array | bool = False) -> list[bytes]:
        """The packed list of each of these profiles."""
        is_away = self.registry.clock.now - last_seen(interactions, starts) >= VISIT_GAP
        picks, lengths, vectors = self.blend_picks(interactions, starts, is_away)
        entries = encoding.blend_entries(picks)
        return encoding.user_lists(interactions, starts, entries, lengths, vectors, self.settings.scale, is_split)

    def snapshot(self) -> Snapshot:
        self.train()
        return Snapshot(self.registry.arrays() | self.models.arrays(), LABELS)

    def restore(self, snapshot: Snapshot, shards: Sequence[Position] = ()) -> None:
        """`shards` says how far the snapshot has learned their journals, unless that is not at all."""
        self.registry.restore(snapshot.arrays)
        self.gathering = Gathering(shards or self.gathering.positions, self.registry.commit, len(self.registry.names))
        self.models.restore(*snapshot)
        self._set_hour(self.registry.clock.settled, self.registry.clock.support)
        self._set_boosts({item: self.registry.metadata[item] for item in self.registry.boosted}, self.registry.commit)
        if not self.models.state.content.totals[0]["described"]:  # a snapshot of format 1 has no descriptions
            self.models.describe(self.registry.metadata, self.registry.commit + 1)
        self._trained_to = self.registry.commit


def _read_only(interactions: Array) -> Array:
    """The kernels are compiled for this type alone."""
    view = np.ascontiguousarray(interactions).view()
    view.flags.writeable = False
    return view
