"""Computes what a batch's events do to the users and items that were read for it. It does no I/O.

Interactions are applied in runs, as arrays. Every other kind is carried out by its function in `INSTRUCTIONS`.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stream_recs.engine.clock import TICK
from stream_recs.engine.interactions import as_records
from stream_recs.engine.items import PendingItems
from stream_recs.engine.replica import Replica
from stream_recs.engine.users import PendingUsers
from stream_recs.ingest.batch import Instruction, Interactions
from stream_recs.ingest.events import BaseEvent, ForgetEvent, ItemEvent, MergeEvent
from stream_recs.models import profiles
from stream_recs.models.arrays import Array, starts_of
from stream_recs.models.records import in_effect, lasting
from stream_recs.store import encoding
from stream_recs.store.catalogue import Metadata
from stream_recs.store.users import StoredUsers

MAX_EXPIRIES = 2500  # of users, and of items, in one commit
METADATA_FIELDS = set(Metadata.__struct_fields__) & set(ItemEvent.model_fields)


class PendingCommit:
    def __init__(self, replica: Replica, stored: StoredUsers) -> None:
        self._replica = replica
        self.users, self.items = PendingUsers(stored), PendingItems(replica.registry)
        self.clock = replica.registry.clock
        self.training: list[tuple[bytes, bytes]] = []  # sequences and their examples
        self.interaction_count = 0
        self.ignored: list[int] = []  # the places of events that came too late to count

    def apply(self, interactions: Interactions, instructions: Sequence[Instruction]) -> None:
        """Apply events in the order of their arrival."""
        applied = 0
        for place, event, ts in instructions:
            if not isinstance(event, ItemEvent) or event.deleted:  # a change of metadata need not break up a run
                self._interact(interactions[applied : (applied := bisect_left(interactions.places, place))])
            if not INSTRUCTIONS[type(event)](self, event, ts):
                self.ignored.append(place)
        self._interact(interactions[applied:] if applied else interactions)

    def expire(self) -> None:
        """Let go of the visitors and items that have been idle for the retention period."""
        registry, retention = self._replica.registry, self._replica.retention
        idle_since, tick = self.clock.age - retention, retention * TICK
        self.users.expire(idle_since)
        is_new_tick = self.clock.age // tick != registry.clock.age // tick  # the search takes in every item
        if idle_since > 0 and (is_new_tick or registry.last_idle_count >= MAX_EXPIRIES):
            self.items.expire(registry.idle_since(idle_since), MAX_EXPIRIES)

    def _interact(self, events: Interactions) -> None:
        users, items = self.users, self.items
        if users.forgotten_at or items.any_deleted:
            too_late = [
                place
                for place, user, item, ts in zip(events.places, events.users, events.items, events.times, strict=True)
                if users.predates_forgetting(user, ts) or ts < items.deletion_time(item)
            ]
            self.ignored += too_late
            events = events.without(too_late)
        if not len(events):
            return
        records = as_records(
            items.numbers(events.items), events.kinds, events.ratings, events.times, self._replica.kinds
        )
        by_time = np.argsort(records["ts"], kind="stable")
        records = records.take(by_time)
        accounts = list(map(users.accounts.get, events.users, events.users)) if users.accounts else events.users
        owners = {user: owner for owner, user in enumerate(dict.fromkeys(accounts))}
        owner_of = np.fromiter(map(owners.__getitem__, accounts), np.int64, len(accounts))[by_time]

        updated = self.add_to_profiles(list(owners), records, owner_of)
        self.training.append((updated.sequences.tobytes(), updated.examples.tobytes()))
        times = records["ts"][in_effect(records)]
        self.interaction_count += len(times)
        self.clock = self.clock.after(times, self._replica.retention)

    def add_to_profiles(self, users: list[str], records: Array, owners: Array) -> profiles.Updated:
        """Add each record to the profile of `users[owner]`."""
        updated = profiles.update(*self._profiles(users), records, owners, self._replica.scale)
        self.users.profiles.update(zip(users, encoding.split(updated.profiles, np.diff(updated.starts)), strict=True))
        self.items.count_users(records["item"], updated.user_changes, is_active=True, is_lasting=lasting(records))
        return updated

    def take_profile(self, user: str) -> Array:
        """Empty a user's profile, and return what it held."""
        history, _ = self._profiles([user])
        self.users.empty_profile(user)
        self.items.count_users(history["item"][in_effect(history)], -1, is_active=False, is_lasting=False)
        return history

    def _profiles(self, users: list[str]) -> tuple[Array, Array]:
        """These users' profiles so far, without the items that have been removed."""
        interactions, starts = self.users.read_profiles(users)
        if self.items.any_removed and not (exist := self.items.exist(interactions["item"])).all():
            interactions, starts = interactions.compress(exist), starts_of(exist)[starts]
            interactions.flags.writeable = False  # as the others are, or the kernel would be compiled twice
        return interactions, starts


def _merge(pending: PendingCommit, event: MergeEvent, ts: float) -> bool:
    users, guest = pending.users, event.user
    account = users.account_of(event.into)
    if guest == account:
        return True
    if users.predates_forgetting(guest, ts) or users.predates_forgetting(event.into, ts):
        return False
    for each in users.with_guests(guest):
        users.link(each, account)
    if len(history := pending.take_profile(guest)):
        pending.add_to_profiles([account], history.copy(), np.zeros(len(history), np.int64))
    return True


def _forget(pending: PendingCommit, event: ForgetEvent, ts: float) -> bool:
    erased = pending.take_profile(event.user)
    latest_erased = float(np.maximum(erased["ts"], erased["rated_at"]).max(initial=-1))
    for each in pending.users.with_guests(event.user):
        pending.users.forget(each, ts, latest_erased)
    return True


def _catalogue(pending: PendingCommit, event: ItemEvent, ts: float) -> bool:
    if ts < pending.items.deletion_time(event.item):
        return False
    if event.deleted:
        is_repeated = ts == pending.items.deletion_time(event.item) < pending.clock.now  # it must spare what came since
        return not is_repeated and pending.items.delete(event.item, ts)
    pending.items.update(
        event.item, {name: getattr(event, name) for name in event.model_fields_set & METADATA_FIELDS}, ts
    )
    return True


# What carries out each kind that is no interaction. It returns False if the event came too late to count.
INSTRUCTIONS: dict[type[BaseEvent], Callable[[PendingCommit, Any, float], bool]] = {
    MergeEvent: _merge,
    ForgetEvent: _forget,
    ItemEvent: _catalogue,
}
