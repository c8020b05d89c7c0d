"""What one commit changes about its users' showings, clicks and order lines. It does no I/O.

Events are added to their owners' logs as they come. `settle` then works out the credits and the fatigue of all at once.
"""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import chain, compress, filterfalse
from typing import NamedTuple

import numpy as np

from stream_recs.engine import visits
from stream_recs.engine.activity.attribution import PendingOutcomes
from stream_recs.engine.activity.fatigue import PendingFatigue
from stream_recs.engine.activity.logs import Logs
from stream_recs.engine.activity.placements import past_the_limit
from stream_recs.engine.activity.reading import StoredActivity, log_of
from stream_recs.engine.activity.records import Senders, as_actions, as_headers, as_showings
from stream_recs.engine.parcels.post import Post
from stream_recs.ingest.batch import Batch, Impressions, Interactions
from stream_recs.models.activity import NOT_SHOWN, checksums
from stream_recs.models.arrays import Array, indexed
from stream_recs.models.attribution import match_refunds
from stream_recs.store.activity import CLICKS, LINES, SHOWINGS, Log
from stream_recs.store.dead_letters import Reject
from stream_recs.store.guests import GuestEvent, Link
from stream_recs.store.parcels import MovedActivity

# An event that is not yet settled, and which concerns `length` items.
_UNSETTLED = np.dtype([("owner", "<i8"), ("ts", "<f8"), ("is_answer", "?"), ("length", "<i8")])

NO_ONE = -1  # the owner of what was a forgotten account's

NumbersOf = Callable[[Sequence[str]], Array]  # items' numbers from their ids, with -1 for an unknown one


class Shown(NamedTuple):
    """Some impressions that count."""

    events: Impressions
    senders: Senders
    times: Array
    earlier_moves: int  # how many of the commit's `moves` came before them


class Move(NamedTuple):
    """All of a user's records go to another user, or to None if they are erased. Either end may be a message."""

    source: str | MovedActivity
    target: str | MovedActivity | None


class PendingActivity:
    def __init__(self, stored: StoredActivity, batch: Batch, post: Post) -> None:
        self.stored, self._batch, self._post = stored, batch, post
        self.logs = Logs(stored.records)
        self.outcomes, self.fatigue = PendingOutcomes(), PendingFatigue(stored.fatigue)
        self.impressions: list[Shown] = []
        self.moves: list[Move] = []

        self._settled = Logs(stored.records)
        self._unsettled: dict[str, int] = {}  # users, each with its index as an owner
        self._events, self._items = [np.zeros(0, _UNSETTLED)], [np.zeros(0, np.int32)]
        self._moved: set[str] = set()  # all their actions are to be credited again
        self._buyers: set[str] = set()  # their refunds are to be matched again
        self._placements = {day: set(own) for day, own in stored.placements.items()}

    def show(self, events: Impressions, senders: Senders, numbers_of: NumbersOf) -> list[Reject]:
        """Add impressions, and return those that are refused."""
        headers = as_headers(events, senders, self._batch)
        if refused := past_the_limit(events, headers, self._placements):
            headers = as_headers(events := events.without(reject.place for reject in refused), senders, self._batch)
        if len(events):
            self._add_showings(events, headers, numbers_of)
            self.impressions.append(Shown(events, senders, headers["ts"], len(self.moves)))
        return refused

    def act(self, events: Interactions, senders: Senders, items: Array) -> None:
        """Add the clicks, purchases and refunds among these interactions, whose items have these numbers."""
        kinds, which = indexed(events.kinds)
        for log in (CLICKS, LINES):
            is_own = np.array([log_of(self._batch.kinds[kind]) is log for kind in kinds])[which]
            if is_own.any():
                own = events if is_own.all() else events.without(compress(events.places, ~is_own))
                self._add_actions(log, own, senders, items[is_own])

    def merge(self, guest: str, account: str, ts: float) -> None:
        """`ts` is that of the login."""
        if guest in self._unsettled:
            self.settle()
        if self._post.is_local(account):
            self.logs.move(guest, account)
            self.moves.append(Move(guest, account))
            self._reopen([guest, account])
        else:
            self._settled.move(guest, None)  # the account's shard takes the credits as counted
            self.moves.append(Move(guest, self._hand_over(guest, account, ts, self.logs.take(guest))))

    def receive(self, moved: MovedActivity) -> None:
        """Make what has come from another shard the guest's again, to be moved on as if it had been here all along."""
        if moved.guest in self._unsettled:
            self.settle()
        for logs in (self.logs, self._settled):
            logs.put(moved.guest, moved.records)
        self.moves.append(Move(moved, moved.guest))
        if moved.shown_at is not None:
            self.fatigue.shown_at = max(self.fatigue.shown_at or 0, moved.shown_at)

    def erase(self, user: str) -> None:
        """What has been counted in the outcomes stays, since it names no one."""
        if user in self._unsettled:
            self.settle()
        for logs in (self.logs, self._settled):
            logs.move(user, None)
        self.moves.append(Move(user, None))

    def reassign(self, guest: str, accounts: Collection[str], link: Link, login_time: float) -> None:
        """Move what a guest sent in a visit that a new login has shown to be another account's."""
        users, (sender,) = sorted({*accounts, *link.accounts}), checksums([guest])
        stored = {log: self.logs.get(log, users) for log in (SHOWINGS, CLICKS, LINES)}
        times = [ts for records, _ in stored.values() for ts in records["ts"][records["sender"] == sender].tolist()]
        found = visits.owners_of_more(link, [GuestEvent(ts, 0, b"") for ts in times])
        owner_at = {ts: users.index(user) if user else NO_ONE for ts, user in zip(times, found, strict=True)}

        first_moved = math.inf
        for records, owners in stored.values():
            sent = np.flatnonzero(records["sender"] == sender)
            before, owners[sent] = owners[sent], [owner_at[ts] for ts in records["ts"][sent].tolist()]
            first_moved = records["ts"][sent[owners[sent] != before]].min(initial=first_moved)
        for log, (records, owners) in stored.items():
            if log is not SHOWINGS:  # a credit may be to a showing that is now someone else's
                records["shown_at"][records["ts"] >= first_moved] = NOT_SHOWN
            self.logs.replace(log, users, records[owners != NO_ONE], owners[owners != NO_ONE])
        self._reopen(users)
        for account in filterfalse(self._post.is_local, link.accounts):
            if theirs := self.logs.take(account):
                self._hand_over(guest, account, login_time, theirs)

    def settle(self) -> None:
        if not self._unsettled:
            return
        users, events = list(self._unsettled), np.concatenate(self._events)
        since = np.full(len(users), np.inf)
        np.minimum.at(since, events["owner"], events["ts"])
        reopened = [*self._moved, *self._match_refunds()]
        since[[self._unsettled[user] for user in reopened]] = -np.inf
        for log in (CLICKS, LINES) if reopened or self.logs.periods(SHOWINGS) else ():
            self.outcomes.recount(log, self._settled, self.logs, users, since)
        self.fatigue.update(self.logs, users, events, np.concatenate(self._items))
        self._settled = Logs(self.logs.records)
        self._unsettled, self._moved, self._buyers = {}, set(), set()
        del self._events[1:], self._items[1:]

    def _add_showings(self, events: Impressions, headers: Array, numbers_of: NumbersOf) -> None:
        lengths = np.fromiter(map(len, events.items), np.int64, len(events))
        (names, which), (users, owners) = indexed(chain.from_iterable(events.items)), indexed(events.users)
        records, sizes = as_showings(headers, checksums(names)[which], lengths)
        self.logs.add(SHOWINGS, users, records, owners.repeat(sizes))
        self.outcomes.count_impressions(headers, events.placements, lengths)
        self.fatigue.note_showings(headers["ts"], numbers := numbers_of(names)[which])
        self._note(users, owners, headers["ts"], False, lengths, numbers)

    def _add_actions(self, log: Log, events: Interactions, senders: Senders, items: Array) -> None:
        records, (users, owners) = as_actions(log, events, senders, self._batch), indexed(events.users)
        if log is LINES:
            items = np.where(records["is_refund"], -1, items)  # a refund answers no showing
            self._buyers.update(users)
        self.logs.add(log, users, records, owners)
        self._note(users, owners, records["ts"], True, 1, items)

    def _note(
        self, users: list[str], owners: Array, times: Array, is_answer: bool, lengths: Array | int, items: Array
    ) -> None:
        events, unsettled = np.empty(len(owners), _UNSETTLED), self._unsettled
        events["owner"] = np.array([unsettled.setdefault(user, len(unsettled)) for user in users])[owners]
        events["ts"], events["is_answer"], events["length"] = times, is_answer, lengths
        self._events.append(events)
        self._items.append(items.astype(np.int32))

    def _hand_over(self, guest: str, account: str, ts: float, records: dict[str, bytes]) -> MovedActivity:
        self._post.hand_over(moved := MovedActivity(guest, account, ts, records, self.fatigue.shown_at, visitors={}))
        return moved

    def _reopen(self, users: list[str]) -> None:
        for user in users:
            self._unsettled.setdefault(user, len(self._unsettled))
        self._moved.update(users)
        self._buyers.update(users)

    def _match_refunds(self) -> list[str]:
        """Returns the users whose purchases it has changed."""
        users = list(self._buyers)
        before, owners = self.logs.get(LINES, users)
        if not (before["is_refund"].any() or before["refunds"].any()):
            return []
        match_refunds(lines := before.copy(), owners)
        is_changed = (lines["refunds"] != before["refunds"]) | (lines["refunded"] != before["refunded"])
        return self.logs.replace_some(LINES, users, lines, owners, np.unique(owners[is_changed]))
