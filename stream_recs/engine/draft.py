"""Works out everything that one batch changes, touching neither Redis nor the replica until it is written."""

import hashlib
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from stream_recs.engine.entry import Entry
from stream_recs.engine.interactions import as_touches
from stream_recs.engine.items import Items
from stream_recs.engine.replica import Replica
from stream_recs.ingest.batch import Batch, Report
from stream_recs.models import co_ratings as sums
from stream_recs.models import profiles
from stream_recs.models.arrays import NO_RATING, TOUCH, Array, lasting, touched
from stream_recs.store import co_ratings, dead_letters, encoding, offsets
from stream_recs.store.people import People
from stream_recs.store.transaction import Transaction

MAX_EXPIRIES = 2500
# A silence counts for at most this share of the retention, so an old backfill survives the first live click.
LONGEST_SILENCE = 1 / 3


class Valid(NamedTuple):
    place: int
    kind: str
    user: Any
    item: Any
    rating: float | None
    ts: float
    id: str | None
    whole: Any


def _events(batch: Batch) -> list[Valid]:
    c, ids = batch.interactions, batch.event_ids
    events = [
        Valid(*row, ids.get(row[0]), None)
        for row in zip(c.places, c.kinds, c.users, c.items, c.ratings, c.times, strict=True)
    ]
    events += [
        Valid(p, e.kind, getattr(e, "user", None), getattr(e, "item", None), None, ts, ids.get(p), e)
        for p, e, ts in batch.instructions
    ]
    return sorted(events)


class Draft:
    def __init__(self, turn: Transaction, replica: Replica, batch: Batch) -> None:
        self.turn, self.replica, self.registry = turn, replica, replica.registry
        self.retention = replica.settings.retention_days * 86_400
        self.entry = Entry(self.registry.token, turn.token, self.registry.clock, self.registry.age)
        self.report = Report(0, batch.rejects, [])
        self.items = Items(self.registry, self.entry)
        self.forgotten: set[str] = set()
        self.note = ""  # of the lists that it owes
        self._rated = 0  # ratings that changed, each a command for its item's raters
        self._taken = 0  # touches taken from the profiles of merged and forgotten users

        of_users = []
        for event in self._without_duplicates(_events(batch)):
            if event.kind == "item":
                self.items.update(event.item, event.whole, event.ts)
            else:
                of_users.append(event)
        departures = [event for event in of_users if event.kind in ("merge", "forget")]
        accounts = {event.whole.into: None for event in departures if event.kind == "merge"}
        users = {event.user: None for event in of_users} | accounts
        self.people = People(turn, users, leaving={event.user for event in departures})
        for about_a_user, run in groupby(of_users, lambda event: event.kind in ("merge", "forget")):
            if not about_a_user:
                self._interact(list(run))
                continue
            for event in run:
                (self._merge if event.kind == "merge" else self._forget)(event)
        self.report.accepted = len(batch) - len(batch.rejects) - len(self.report.ignored)

    def _without_duplicates(self, events: list[Valid]) -> list[Valid]:
        if not any(event.id for event in events):
            return events
        kept, ids = [], dict[int, None]()
        for event in events:
            if event.id:
                key = int.from_bytes(hashlib.blake2b(event.id.encode(), digest_size=8).digest(), signed=True)
                if key in ids or key in self.registry.event_ids:
                    self.report.ignored.append(event.place)
                    continue
                ids[key] = None
            kept.append(event)
        self.entry.event_ids = np.array(list(ids), np.int64).tobytes()
        return kept

    def _interact(self, events: list[Valid]) -> None:
        accounts = self.people.accounts
        if self.people.forgotten_at:
            events = [event for event in events if not self._predates_forgetting(event, event.user)]
        if not events:
            return
        kinds, users, names = [e.kind for e in events], [e.user for e in events], [e.item for e in events]
        ratings, times = [e.rating for e in events], [e.ts for e in events]
        touches = as_touches(kinds, self.items.numbers(names), ratings, times, self.replica.weights)
        order = np.argsort(touches["ts"], kind="stable")
        touches = touches.take(order)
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
        self.items.count(touches["item"], folded.joined, active=True, lasting=lasting(touches))
        return folded

    def _predates_forgetting(self, event: Valid, user: str) -> bool:
        forgotten_at, account = self.people.forgotten_at, self.people.accounts.get(user, user)
        if old := event.ts < max(forgotten_at.get(user, 0), forgotten_at.get(account, 0)):
            self.report.ignored.append(event.place)
        return old

    def _merge(self, event: Valid) -> None:
        guest, into = event.user, event.whole.into
        account = self.people.accounts.get(into, into)
        if guest == account or self._predates_forgetting(event, guest) or self._predates_forgetting(event, into):
            return
        for each in (guest, *self.people.guests_of(guest)):
            self.people.link(each, account)
        if len(history := self._take_profile(guest)):
            self._fold([account], np.zeros(len(history), np.int64), history.copy())

    def _forget(self, event: Valid) -> None:
        user, ts = event.user, event.ts
        erased = self._take_profile(user)
        latest_erased = float(np.maximum(erased["ts"], erased["rated_at"]).max(initial=-1))
        for each in (user, *self.people.guests_of(user)):
            self.people.link(each, None)
            self.people.mark_forgotten(each, ts, latest_erased)
            self.forgotten.add(each)

    def _take_profile(self, user: str) -> Array:
        """Empty a user's profile, and return what it held of items that still exist."""
        history = np.frombuffer(self.people.profiles([user])[0], TOUCH)
        history = history[self.items.alive(history["item"])]
        self.people.changed[user], self._taken = b"", self._taken + len(history) + 10
        self.items.count(history["item"][touched(history)], -1)
        return history

    def write(self) -> None:
        """Queue all of it on the turn, and complete the entry for the journal."""
        people, idle_since, idle = self.people, self.entry.age - self.retention, np.zeros(0, np.int64)
        if idle_since > 0:
            people.expire(idle_since, min(2 * len(people.changed) + 100, MAX_EXPIRIES))
            idle = self.registry.idle_since(idle_since)[:MAX_EXPIRIES]
        items = self.items.write(self.turn, idle)

        before = encoding.joined([people.stored[user] for user in people.changed], TOUCH)
        after = encoding.joined(list(people.changed.values()), TOUCH)
        people.write(self.entry.age, before, after)
        if any((touches["rating"] != NO_RATING).any() for touches, _ in (before, after)):
            changes = sums.changes(*before, *after)
            self._rated = len(changes.touches)
            users = items["users"][np.searchsorted(items["item"], changes.touches["item"]).clip(max=len(items) - 1)]
            co_ratings.log(self.turn, changes, list(people.changed), users)
        self._write_dead_letters()
        self.note = offsets.owe(self.turn, [user for user, kept in people.changed.items() if kept])

    def weight(self) -> int:
        """Roughly how much work the commit is for Redis, in bytes."""
        profiles = sum(map(len, self.people.changed.values()))
        return 1 + profiles + 500 * len(self.entry.listings) + 400 * (self._taken + self._rated)

    def _write_dead_letters(self) -> None:
        rejects = self.report.rejects
        if self.forgotten:
            names_one = dead_letters.naming(self.forgotten)
            letters = dead_letters.latest_first(self.turn.store)
            dead_letters.remove(self.turn, [letter.id for letter in letters if names_one(letter.payload)])
            rejects = [reject for reject in rejects if not names_one(reject.payload)]
            self.turn.head.rejected += len(self.report.rejects) - len(rejects)
        dead_letters.add(self.turn, rejects)
