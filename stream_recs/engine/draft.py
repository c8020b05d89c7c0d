"""Works out everything that one batch changes, touching neither Redis nor the replica until it is written."""

import hashlib
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from stream_recs.batch import Batch, Report, Valid
from stream_recs.engine.entry import ITEM, Entry
from stream_recs.engine.interactions import as_touches
from stream_recs.engine.replica import Replica
from stream_recs.events import ItemEvent
from stream_recs.models import co_ratings as sums
from stream_recs.models import profiles
from stream_recs.models.arrays import NO_RATING, TOUCH, Array, lasting, touched
from stream_recs.store import catalogue, co_ratings, dead_letters, encoding
from stream_recs.store.catalogue import Listing
from stream_recs.store.people import People
from stream_recs.store.turn import Turn

LISTING_FIELDS = {"title", "tags", "hidden", "expires", "boost"}
MAX_EXPIRIES = 2500
# A silence counts for at most this share of the retention, so an old backfill survives the first live click.
LONGEST_SILENCE = 1 / 3


class Draft:
    def __init__(self, turn: Turn, replica: Replica, batch: Batch, token: str) -> None:
        self.turn, self.replica, self.registry = turn, replica, replica.registry
        self.retention = replica.settings.retention_days * 86_400
        self.entry = Entry(self.registry.token, token, self.registry.clock, self.registry.age)
        self.report = Report(0, batch.rejects, [])
        self.new_items: dict[str, int] = {}
        self.forgotten: set[str] = set()
        self._item_changes: list[Array] = [np.zeros(0, ITEM)]  # their `users` are differences

        events = self._without_duplicates(batch.events)
        users = {event[2]: None for event in events if event[1] != "item"}
        self.people = People(turn, users | {event[7].into: None for event in events if event[1] == "merge"})
        self._update_catalogue([event for event in events if event[1] == "item"])
        for about_a_user, run in groupby((e for e in events if e[1] != "item"), lambda e: e[1] in ("merge", "forget")):
            if not about_a_user:
                self._interact(list(run))
                continue
            for event in run:
                (self._merge if event[1] == "merge" else self._forget)(event)
        self.report.accepted = len(batch.events) - len(self.report.ignored)

    def _without_duplicates(self, events: list[Valid]) -> list[Valid]:
        if not any(event[6] for event in events):
            return events
        kept, ids = [], dict[int, None]()
        for event in events:
            if event[6]:
                key = int.from_bytes(hashlib.blake2b(event[6].encode(), digest_size=8).digest(), signed=True)
                if key in ids or key in self.registry.event_ids:
                    self.report.ignored.append(event[0])
                    continue
                ids[key] = None
            kept.append(event)
        self.entry.event_ids = np.array(list(ids), np.int64).tobytes()
        return kept

    def _number(self, item: str) -> int:
        if (number := self.registry.numbers.get(item)) is None:
            number = self.new_items.setdefault(item, len(self.registry.names) + len(self.new_items))
        return number

    def _update_catalogue(self, events: list[Valid]) -> None:
        listings = self.entry.listings
        for event in events:
            update: ItemEvent = event[7]
            item = self._number(event[3])
            current = listings.get(item) or self.registry.listings.get(item) or Listing()
            listings[item] = current.updated(update.model_dump(include=LISTING_FIELDS, exclude_unset=True), event[5])
        self._count(np.array(list(listings), np.int32), 0)

    def _interact(self, events: list[Valid]) -> None:
        accounts = self.people.accounts
        if self.people.forgotten_at:
            events = [event for event in events if not self._predates_forgetting(event, event[2])]
        if not events:
            return
        _, kinds, users, names, ratings, times, _, _ = zip(*events, strict=True)
        items = list(map(self.registry.numbers.get, names))
        if None in items:
            items = [self._number(name) if item is None else item for item, name in zip(items, names, strict=True)]
        touches = as_touches(kinds, items, ratings, times, self.replica.settings.kind_weights)
        order = np.argsort(touches["ts"], kind="stable")
        touches = touches[order]
        folded = self._fold(list(map(accounts.get, users, users)) if accounts else users, order, touches)
        self.entry.runs.append((folded.trail.tobytes(), folded.steps.tobytes()))

        times_now = np.maximum(touches["ts"][touched(touches)], self.entry.clock)
        self.turn.head.events += len(times_now)
        if len(times_now):
            gaps = np.diff(times_now, prepend=self.entry.clock or times_now[0])
            self.entry.age += float(np.minimum(gaps, self.retention * LONGEST_SILENCE).sum())
            self.entry.clock = float(times_now[-1])

    def _fold(self, users: Sequence[str], order: Array, touches: Array) -> profiles.Folded:
        """Fold `touches` into profiles. `users[order]` are their owners."""
        owners = {user: owner for owner, user in enumerate(dict.fromkeys(users))}
        before, starts = encoding.joined(self.people.profiles(owners), TOUCH)
        owner_of = np.fromiter(map(owners.__getitem__, users), np.int64, len(users))[order]
        folded = profiles.fold(before, starts, touches, owner_of, self.replica.scale)
        self.people.changed.update(zip(owners, encoding.split(folded.touches, np.diff(folded.starts)), strict=True))
        self._count(touches["item"], folded.joined, active=True, lasting=lasting(touches))
        return folded

    def _predates_forgetting(self, event: Valid, user: str) -> bool:
        forgotten_at, account = self.people.forgotten_at, self.people.accounts.get(user, user)
        if old := event[5] < max(forgotten_at.get(user, 0), forgotten_at.get(account, 0)):
            self.report.ignored.append(event[0])
        return old

    def _merge(self, event: Valid) -> None:
        guest, into = event[2], event[7].into
        account = self.people.accounts.get(into, into)
        if guest == account or self._predates_forgetting(event, guest) or self._predates_forgetting(event, into):
            return
        for each in (guest, *self.people.guests_of(guest)):
            self.people.link(each, account)
        if len(history := self._take_profile(guest)):
            self._fold([account], np.zeros(len(history), np.int64), history.copy())

    def _forget(self, event: Valid) -> None:
        user, ts = event[2], event[5]
        for each in (user, *self.people.guests_of(user)):
            self.people.link(each, None)
            self.people.mark_forgotten(each, ts)
            self.forgotten.add(each)
        self._take_profile(user)

    def _take_profile(self, user: str) -> Array:
        """Empty a user's profile, and return what it held of items that still exist."""
        history = np.frombuffer(self.people.profiles([user])[0], TOUCH)
        names = self.registry.names
        history = history[[item >= len(names) or names[item] is not None for item in history["item"].tolist()]]
        self.people.changed[user] = b""
        self._count(history["item"][touched(history)], -1)
        return history

    def _count(self, items: Array, users: Array | int, active: bool = False, lasting: Array | bool = False) -> None:
        change = np.empty(len(items), ITEM)
        change["item"], change["users"], change["active"], change["lasting"] = items, users, active, lasting
        self._item_changes.append(change)

    def write(self) -> Entry:
        """Queue all of it on the turn, and return the entry for the journal."""
        turn, entry, people, registry = self.turn, self.entry, self.people, self.registry
        entry.names = list(self.new_items)
        items = self._item_totals()
        catalogue.name_items(turn, self.new_items)
        catalogue.count_users(turn, items["item"].tolist(), items["users"].tolist())
        if entry.listings:
            self._write_listings()

        before = encoding.joined([people.stored[user] for user in people.changed], TOUCH)
        after = encoding.joined(list(people.changed.values()), TOUCH)
        if (before[0]["rating"] != NO_RATING).any() or (after[0]["rating"] != NO_RATING).any():
            owners = [np.repeat(np.arange(len(starts) - 1), np.diff(starts)) for _, starts in (before, after)]
            changes = sums.changes(before[0], owners[0], after[0], owners[1])
            users = items["users"][np.searchsorted(items["item"], changes.touches["item"]).clip(max=len(items) - 1)]
            co_ratings.log(turn, changes, list(people.changed), users)

        if entry.age > self.retention:
            people.expire(entry.age - self.retention, min(2 * len(people.changed) + 100, MAX_EXPIRIES))
            idle = np.setdiff1d(registry.idle_since(entry.age - self.retention), items["item"])[:MAX_EXPIRIES]
            items = np.concatenate([items, self._retire(idle.tolist())])
        people.write(entry.age, before, after)
        entry.items = items.tobytes()

        rejects = self.report.rejects
        if self.forgotten:
            dead_letters.remove(turn, dead_letters.naming(turn.store, self.forgotten))
            rejects = [reject for reject in rejects if not dead_letters.names_any(reject.payload, self.forgotten)]
        dead_letters.add(turn, rejects)
        turn.head.rejected += self.report.rejected
        return entry

    def _item_totals(self) -> Array:
        changes = np.concatenate(self._item_changes)
        numbers, which = np.unique(changes["item"], return_inverse=True)
        items = np.zeros(len(numbers), ITEM)
        items["item"] = numbers
        for field in ("users", "active", "lasting"):
            items[field] = np.bincount(which, changes[field], len(numbers))
        known = numbers < len(self.registry.names)
        items["users"][known] += self.registry.standing["users"][numbers[known]]
        return items

    def _write_listings(self) -> None:
        registry, listings, new_names = self.registry, self.entry.listings, self.entry.names
        names = [registry.names[k] if k < len(registry.names) else new_names[k - len(registry.names)] for k in listings]
        olds = map(registry.listings.get, listings)
        catalogue.list_items(self.turn, list(zip(listings, names, olds, listings.values(), strict=True)))
        boosted = registry.boosts.keys() - listings.keys() or any(each.boosted for each in listings.values())
        self.turn.write("HSET", self.turn.keys.now, "boosted", int(bool(boosted)))

    def _retire(self, idle: list[int]) -> Array:
        registry, self.entry.idle = self.registry, idle
        gone = {name: item for item in idle if item not in registry.listings and (name := registry.names[item])}
        catalogue.retire(self.turn, gone)
        self.turn.write_all("HDEL", self.turn.keys.similar, encoding.codes(idle))
        items = np.zeros(len(gone), ITEM)
        items["item"] = self.entry.gone = list(gone.values())
        return items
