"""Computes what a batch's events do to the users and items that were read for it. It does no I/O.

Interactions and impressions are applied in runs, as arrays. Every other kind has its function in instructions.py.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from stream_recs.engine import arrivals, repeat_samples
from stream_recs.engine.activity.pending import PendingActivity
from stream_recs.engine.activity.reading import StoredActivity
from stream_recs.engine.clock import TICK
from stream_recs.engine.guests import Contributed, PendingGuests
from stream_recs.engine.interactions import as_records
from stream_recs.engine.items import PendingItems
from stream_recs.engine.parcels import late_events
from stream_recs.engine.parcels.delivery import Delivery
from stream_recs.engine.parcels.post import Post
from stream_recs.engine.profiles import PendingProfiles
from stream_recs.engine.replica import Replica
from stream_recs.engine.users import PendingUsers
from stream_recs.ingest.batch import Batch, Impressions, Instruction, Interactions
from stream_recs.ingest.events import ItemEvent, MergeEvent
from stream_recs.models.arrays import Array, indexed
from stream_recs.models.records import in_effect
from stream_recs.store.attributes import Attributes
from stream_recs.store.dead_letters import Reject
from stream_recs.store.guests import Login
from stream_recs.store.head import Head
from stream_recs.store.journal import ITEM_CHANGE
from stream_recs.store.parcels import AccountForgotten
from stream_recs.store.users import StoredUsers

MAX_EXPIRIES = 2500  # of users, and of items, in one commit

# Carries out an instruction, given its place, event and time. It returns False if the event came too late to count.
type CarryOut = Callable[[PendingCommit, int, Any, float], bool]


class PendingCommit:
    def __init__(
        self,
        replica: Replica,
        stored: StoredUsers,
        attributes: Mapping[int, Attributes],
        activity: StoredActivity,
        batch: Batch,
        head: Head,
        post: Post,
    ) -> None:
        self._batch, self.post, self.delivery = batch, post, batch if isinstance(batch, Delivery) else None
        self._replica, self._history, self.scale = replica, head.history, replica.scale
        self.users, self.items = PendingUsers(stored), PendingItems(replica.registry, attributes)
        self.profiles = PendingProfiles(self.users, self.items, self.scale)
        self.guests = PendingGuests(
            dict(stored.links),
            self.profiles,
            post,
            head.commit,
            self.delivery.late if self.delivery is not None else {},
        )
        self.activity = PendingActivity(activity, batch, post)
        self.clock, self.latest = replica.registry.clock, replica.registry.clock.now
        self.training: list[tuple[Array, Array]] = []  # sequences and their examples
        self.returns: list[Array] = []
        self.repeat_samples: list[tuple[Array, Array]] = []
        self.ignored: list[int] = []  # the places of events that came too late to count
        self.rejects: list[Reject] = []  # events that would take what is stored past a limit

        self.counted_only = 0  # interactions that are not learned here: of deleted items, or forwarded

        # The interactions that count: all but withdrawals and refunds.
        self.counted_users: list[str] = []
        self.counted_items, self.counted_times = [np.zeros(0, np.int32)], [np.zeros(0)]
        self._coming_items, self._coming_times = np.zeros(0, np.int32), np.zeros(0)

    def apply(
        self,
        interactions: Interactions,
        impressions: Impressions,
        instructions: Sequence[Instruction],
        functions: Mapping[type, CarryOut],
    ) -> None:
        """Apply events in the order of their arrival. Each type of instruction has one of these `functions`."""
        applied, shown, kinds = 0, 0, self._replica.kinds
        may_tie = bool(instructions) and (
            interactions.ratings.count(None) < len(interactions)
            or not all(kinds[k].weight for k in set(interactions.kinds))
        )
        for instruction in instructions:
            if self._breaks_a_run(instruction.place, instruction.event, may_tie):
                before = bisect_left(interactions.places, instruction.place)
                self._interact(interactions[applied:before])
                self._show(impressions[shown : (shown_before := bisect_left(impressions.places, instruction.place))])
                applied, shown = before, shown_before
            if not functions[type(instruction.event)](self, *instruction):
                self.ignored.append(instruction.place)
        self._interact(interactions[applied:] if applied else interactions)
        self._show(impressions[shown:] if shown else impressions)
        self.activity.settle()

    def log_in(self, guest: str, account: str | None, ts: float, place: int) -> None:
        link = self.guests.links.get(guest)
        earlier_accounts = link.accounts if link else None
        self.guests.log_in(guest, account, ts, place)
        if earlier_accounts is None:
            self.activity.merge(guest, into := self.guests.account_of(guest), ts)
            for its_guest in self.guests.of(guest):
                self.guests.rename(its_guest, guest, into, ts)
        elif earlier_accounts != {account}:
            self.activity.reassign(guest, earlier_accounts, self.guests.links[guest], ts)

    def forget_account(self, notice: AccountForgotten, later: Collection[Login] = ()) -> None:
        """Take it out of one guest's link, except for `later` logins. Its present guest is forgotten with it."""
        if self.guests.forget(notice, later):
            self.users.forget(notice.guest, notice.ts, notice.latest_erased)

    def expect(self, coming: Interactions) -> None:
        """Give numbers to the items of interactions that are coming to a hub's shards."""
        names, times, items = coming.items, coming.times, self.items
        if items.any_deleted:
            is_in_time = [ts >= items.deletion_time(name) for name, ts in zip(names, times, strict=True)]
            names, times = list(compress(names, is_in_time)), list(compress(times, is_in_time))
        self._coming_items, self._coming_times = np.array(items.numbers(names), np.int32), np.array(times)
        new = self._coming_items[self._coming_items >= len(self._replica.registry.names)]
        items.count_users(new, 0, is_active=True, is_lasting=False)  # so that they expire if nothing does come

    def advance_clock(self, gathered_times: Array) -> None:
        times = np.sort(np.concatenate([*self.counted_times, gathered_times]))
        self.clock = self.clock.after(times, self._history, self._replica.retention)

    def learn_strays_as_of_the_clock(self) -> None:
        for _, examples in self.training:
            np.minimum(examples["ts"], self.clock.settled, out=examples["ts"])

    def arrivals(self) -> dict[int, float]:
        """The items that are to have a trial."""
        if not self.items.listed_at:
            return {}
        items = np.concatenate([*self.counted_items, self._coming_items])
        times = np.concatenate([*self.counted_times, self._coming_times])
        return arrivals.among(self.items.listed_at, self._replica.registry, items, times, self._history)

    def expire_users(self) -> None:
        """Let go of the visitors and guests that have been idle for the retention period, and of unused copies."""
        self.users.expire(self.clock.age - self._replica.retention)
        for user in self.users.expired:
            self.guests.unlink(user)
        self.guests.drop_unused_copies()

    def expire_items(self) -> None:
        """The same for items. Those that shards are using or have just used are not idle."""
        registry, retention = self._replica.registry, self._replica.retention
        idle_since, tick = self.clock.age - retention, retention * TICK
        is_new_tick = self.clock.age // tick != registry.clock.age // tick  # the search takes in every item
        if idle_since > 0 and (is_new_tick or registry.last_idle_count >= MAX_EXPIRIES):
            used = [np.frombuffer(entry.items, ITEM_CHANGE)["item"] for entry in self._replica.gathering.waiting]
            idle = np.setdiff1d(registry.idle_since(idle_since), np.concatenate([self._coming_items, *used]))
            self.items.expire(idle, MAX_EXPIRIES)

    def _breaks_a_run(self, place: int, event: Any, may_tie: bool) -> bool:
        """Whether the interactions before it must be applied first. Most item events and logins need no break.

        After a first login those reach the account as late events. That ends the same, unless they `may_tie` with the
        guest's ratings or opinions, are older than a tombstone, or are those of the guest's own guests.
        """
        if self.delivery is not None:
            return self.delivery.has_late_events_before(place, event.guest)
        if not isinstance(event, MergeEvent):
            return not isinstance(event, ItemEvent) or bool(event.deleted)
        if link := self.guests.links.get(event.user):
            return link.accounts != {event.into}
        account = self.guests.account_of(event.into)
        return may_tie or account in self.users.forgotten_at or bool(self.guests.of(event.user))

    def _show(self, events: Impressions) -> None:
        events, senders = self._as_owners(events)
        events, _ = self._forward(events, senders)
        if len(events):
            self.rejects += self.activity.show(events, senders, self.items.known_numbers)

    def _interact(self, events: Interactions) -> None:
        events, senders = self._as_owners(events)
        events, forwarded = self._forward(events, senders)
        if forwarded:
            self._count_only(forwarded, self._of_deleted_items(forwarded))
        if gone := self._of_deleted_items(events):  # the models ignore them, but a sale was still made
            own, events = events.without({*events.places} - gone), events.without(gone)
            self.activity.act(own, senders, np.full(len(own), -1))
            self._count_only(own, gone)
        for run in _with_one_sender_each(events, senders) if senders else [events]:
            if len(run):
                self._learn(run, senders)

    def _as_owners[Events: (Interactions, Impressions)](self, events: Events) -> tuple[Events, dict[int, str]]:
        """The events with accounts in place of merged guests, and without those that a `forget` has erased.

        It also returns the guests who sent them, by place.
        """
        senders = {}
        if self.delivery is not None:
            events = late_events.without_misdirected(events, self.delivery.late, self.guests, self.users, self.post)
        if owners := self.guests.owners(events):
            senders = {events.places[k]: events.users[k] for k in owners}
            # An event of a forgotten account gets no user, and is left out below.
            events = replace(events, users=[owners.get(k, user) or "" for k, user in enumerate(events.users)])
        if self.users.forgotten_at or None in owners.values():
            predates = self.users.predates_forgetting
            too_late = [
                place
                for place, user, ts in zip(events.places, events.users, events.times, strict=True)
                if not user or predates(user, ts) or predates(senders.get(place, user), ts)
            ]
            events = self._ignoring(events, too_late)
        return events, senders

    def _forward[Events: (Interactions, Impressions)](
        self, events: Events, senders: dict[int, str]
    ) -> tuple[Events, Events | None]:
        """Returns the events that stay, and any that it has sent to accounts in other shards."""
        if not (senders and self.post.other_shards(set(events.users))):
            return events, None
        return late_events.forward(events, senders, self._batch, self.guests, self.post)

    def _of_deleted_items(self, events: Interactions) -> set[int]:
        """The places of those that are older than their items' deletions."""
        deleted_at, came_first = self.items.deletion_time, self._batch.before_deletion
        of_items = zip(events.places, events.items, events.times, strict=True) if self.items.any_deleted else ()
        return {
            place
            for place, item, ts in of_items
            if ts < deleted_at(item) or (place in came_first and ts == deleted_at(item))
        }

    def _count_only(self, events: Interactions, of_deleted_items: set[int]) -> None:
        """An event of a deleted item counts only if it arrived before the deletion, which the hub committed first."""
        own = self._ignoring(events, list(of_deleted_items - self._batch.before_deletion))
        records = as_records([0] * len(own), own.kinds, own.ratings, own.times, self._replica.kinds, self.scale)
        self.counted_only += int(in_effect(records).sum())

    def _ignoring[Events: (Interactions, Impressions)](self, events: Events, places: list[int]) -> Events:
        self.ignored += places
        return events.without(places)

    def _learn(self, events: Interactions, senders: dict[int, str]) -> None:
        items = self.items.numbers(events.items)
        records = as_records(items, events.kinds, events.ratings, events.times, self._replica.kinds, self.scale)
        by_time = np.argsort(records["ts"], kind="stable")
        users, owners = indexed(events.users)
        owner_of, in_order = owners[by_time], records.take(by_time)
        if not self.repeat_samples and (histories := repeat_samples.draw(users, self.users.profile, self._history)):
            self.repeat_samples.append(repeat_samples.with_next(histories, in_order, owner_of, self.scale))
        with self.guests.contributing(self._contributed(events, records, senders)):
            updated = self.profiles.add(users, in_order, owner_of, are_new=True)
        self.activity.act(events, senders, records["item"])
        self.returns.append(updated.returns)
        self.training.append((updated.sequences, updated.examples))
        self.profiles.withdrawals.append(updated.withdrawals)

        is_counted = in_effect(records)
        self.counted_users += events.users if is_counted.all() else compress(events.users, is_counted)
        self.counted_items.append(records["item"][is_counted])
        self.counted_times.append(times := records["ts"][is_counted])
        self.latest = times.max(initial=self.latest)

    def _contributed(self, events: Interactions, records: Array, senders: dict[int, str]) -> Contributed:
        contributed = defaultdict(list)
        for k, place in enumerate(events.places if senders else ()):
            if place in senders:
                event = self.guests.event(events.times[k], place, records[k : k + 1].tobytes())
                contributed[senders[place], events.users[k], int(records["item"][k])].append(event)
        return contributed


def _with_one_sender_each(events: Interactions, senders: dict[int, str]) -> Iterator[Interactions]:
    """Runs in which no account has one item from two senders, so that a guest's share can be told from the rest."""
    start, sender_of = 0, dict[tuple[str, str], str | None]()
    for k, (place, user, item) in enumerate(zip(events.places, events.users, events.items, strict=True)):
        if sender_of.setdefault((user, item), sender := senders.get(place)) != sender:
            yield events[start:k]
            start, sender_of = k, {(user, item): sender}
    yield events[start:]
