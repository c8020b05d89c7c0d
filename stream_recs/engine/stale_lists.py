"""The users whose lists are stale, from the commit that changed them until their lists are written."""

import math
import time
from collections.abc import Collection, Iterable

import numpy as np

from stream_recs.engine import named_models
from stream_recs.engine.renewals import Renewals
from stream_recs.engine.sync import Basis, Sync
from stream_recs.models.arrays import starts_of
from stream_recs.models.records import INTERACTION, in_effect
from stream_recs.store import encoding, lists, profiles
from stream_recs.store.transaction import Transaction

MAX_LISTS, MAX_PROFILE_BYTES = 500, 1 << 20  # in one transaction

Profiles = dict[str, bytes]


class StaleLists:
    def __init__(self, sync: Sync, index: int, started_at: float) -> None:
        """Those of the shard that has this index among the parts, in a writer that started at this time."""
        self._sync, self._index = sync, index
        self.profiles: Profiles = {}  # what each list is to be made from; empty if the user is gone
        self._split: set[str] = set()  # those of them that Redis holds in two parts
        self.notes: list[str] = []  # in Redis, so that another writer takes over if this one dies
        self._basis: Basis | None = None  # that the profiles were read on
        self._foreign_commits = 0  # the replica's count when the first of the profiles was read
        self._renewals = Renewals(sync.store.settings.shards)
        self._takes_over_before = started_at  # such a note may be from its own last run. It is 0 once it has looked
        self._looked_for_notes_at = self._noted_at = 0.0

    def add(self, changed: Profiles, split: Collection[str], notes: Iterable[str], are_current: bool = True) -> None:
        """Profiles `are_current` if the replica has followed no other writer's commit since they were known."""
        self._drop_if_outdated()
        if not self.profiles:
            self._foreign_commits = self._sync.replica.foreign_commits[self._index]
        if not are_current:
            self._foreign_commits = -1
        self.profiles |= changed
        if self._split:
            self._split.difference_update(changed)
        self._split.update(split)
        self.notes += notes
        self._noted_at = time.monotonic()

    def stay_active(self, every: float) -> None:
        """Leave an empty note now and then, or other writers would take a long refresh for silence and repeat it."""
        if self.notes and time.monotonic() > self._noted_at + every:
            with self._sync.transaction(self._index) as transaction:
                note = lists.note_stale(transaction, [])
            self.notes.append(note)
            self._noted_at = time.monotonic()

    def add_abandoned(self, after: float) -> None:
        """Take on the lists of other writers that have been silent for `after` seconds."""
        self._drop_if_outdated()
        if not self._takes_over_before and time.monotonic() < self._looked_for_notes_at + after / 8:
            return
        while notes := lists.abandoned_notes(
            self._sync.session.part(self._index), set(self.notes), after, self._takes_over_before
        ):
            users = list({user: None for users in notes.values() for user in users})
            stored = profiles.read(self._sync.session.part(self._index), users)
            self.add(stored.whole, stored.older, notes, are_current=False)
            self._sync.trained()  # so that it knows every item in these profiles
        self._takes_over_before, self._looked_for_notes_at = 0, time.monotonic()

    def add_renewals(self, events: int, limit: int) -> None:
        """Take on the lists of some users who have been away for a while. The shard has this many `events`."""
        if users := self._renewals.take_due(self._sync.replica.registry.clock.now, events, limit):
            stored = profiles.read(self._sync.session.part(self._index), users)
            self.add(stored.whole, stored.older, ())
            self._sync.trained()

    def groups(self) -> list[Profiles]:
        """The profiles to rank, in groups of a transaction's size. There is always one, which may be empty."""
        self._drop_if_outdated()
        groups, size = [Profiles()], 0
        for user, profile in self.profiles.items():
            if len(groups[-1]) == MAX_LISTS or size > MAX_PROFILE_BYTES:
                groups.append({})
                size = 0
            if profile:
                groups[-1][user], size = profile, size + len(profile)
        return groups

    def rank(self, basis: Basis, group: Profiles) -> list[bytes]:
        """The packed list of each user of a group. Several threads may call it at once."""
        if not group:
            return []
        session, replica = basis
        interactions, starts = encoding.joined(list(group.values()), INTERACTION)
        if not (is_kept := in_effect(interactions)).all():
            interactions, starts = interactions[is_kept], starts_of(is_kept)[starts]
        model = replica.settings.model
        if model == "blend":
            return replica.blend_lists(interactions, starts, np.array([user in self._split for user in group]))
        each = zip(group, np.split(interactions, starts[1:-1]), strict=True)
        if model in named_models.LEARNED_MODELS:
            return [named_models.learned_list(replica, own, model) for _, own in each]
        return [named_models.rated_list(session, user, own, model) for user, own in each]

    def write(self, transaction: Transaction, group: Profiles, ranked: list[bytes]) -> None:
        """Write a group's lists, unless another writer has changed the profile and so makes that list itself."""
        made: Iterable[tuple[str, bytes]] = zip(group, ranked, strict=True)
        if self._sync.replica.foreign_commits[self._index] != self._foreign_commits:
            stored = profiles.read(transaction.store, list(group))
            made = [
                (user, packed)
                for user, packed in made
                if (stored.whole[user], user in stored.older) == (group[user], user in self._split)
            ]
        lists.write_user_lists(transaction, made)

    def mark_written(self, group: Profiles, events: int) -> None:
        replica = self._sync.replica
        if replica.settings.model == "blend":
            latest = b"".join(profile[-INTERACTION.itemsize :] for profile in group.values())
            self._renewals.schedule(group, np.frombuffer(latest, INTERACTION)["ts"], replica.registry.clock.now, events)
        for user in group:
            del self.profiles[user]

    def clear(self) -> None:
        self.profiles, self._split, self.notes = {}, set(), []

    def _drop_if_outdated(self) -> None:
        """On another basis, the profiles may be from commits that Redis has lost. Its notes say what is still stale."""
        if self._basis != self._sync.basis:
            self.clear()
            if self._basis:
                self._takes_over_before = math.inf
            self._basis = self._sync.basis
