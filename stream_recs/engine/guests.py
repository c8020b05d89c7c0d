"""What one commit changes about merged guests: their links, and the visits that move between accounts. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from operator import not_

import numpy as np
from msgspec.structs import replace

from stream_recs.engine import visits
from stream_recs.engine.parcels.post import Post
from stream_recs.engine.profiles import PendingProfiles
from stream_recs.ingest.batch import Impressions, Interactions
from stream_recs.models.arrays import Array
from stream_recs.models.records import INTERACTION
from stream_recs.store.guests import PLACES, Contribution, GuestEvent, Link, Login
from stream_recs.store.parcels import AccountForgotten, AccountMerged, LateEvent, LinkCopy, MovedEvents

# Events on their way into profiles, by guest, account and item.
Contributed = Mapping[tuple[str, str, int], list[GuestEvent]]


class PendingGuests:
    """`links` has those of the shard's own guests, and its copies of others'. store/parcels.py explains copies."""

    def __init__(
        self, links: dict[str, Link], profiles: PendingProfiles, post: Post, commit: int, late: Mapping[int, LateEvent]
    ) -> None:
        """`late` has the events that have come from other shards, by their places."""
        self.links, self._profiles, self._post, self._late = links, profiles, post, late
        self.named_before = {guest: link.accounts for guest, link in links.items()}
        self.changed: dict[str, Link | None] = {}
        self._first_arrival = commit * PLACES  # plus its place, this puts an event in order among those of all commits
        self._by_account = defaultdict[str | None, set[str]](set)  # some may no longer name the account
        for guest, accounts in self.named_before.items():
            for account in accounts:
                self._by_account[account].add(guest)

    def account_of(self, user: str) -> str:
        """A user of another shard is taken to be an account."""
        return self.links[user].account if user in self.links and self._post.is_local(user) else user

    def names(self, guest: str, account: str | None) -> bool:
        """Whether the guest has a link that has a login to this account."""
        return guest in self.links and account in self.links[guest].accounts

    def of(self, account: str) -> list[str]:
        """The guests who have logged in to this account."""
        return sorted(guest for guest in self._by_account[account] if self.names(guest, account))

    def owners(self, events: Interactions | Impressions) -> dict[int, str | None]:
        """For each event of a merged guest, by its index, the account that it belongs to. None is a forgotten one."""
        by_guest = defaultdict[str, list[int]](list)
        for k, user in enumerate(events.users if self.links else ()):
            if user in self.links:
                by_guest[user].append(k)
        found: dict[int, str | None] = {}
        for guest, indexes in by_guest.items():
            if self._post.is_local(guest):
                new = [self.event(events.times[k], events.places[k], b"") for k in indexes]
                found.update(zip(indexes, visits.owners_of_more(self.links[guest], new), strict=True))
            else:  # its home has decided
                found.update((k, self._late[events.places[k]].account) for k in indexes)
        return found

    def event(self, ts: float, place: int, record: bytes) -> GuestEvent:
        return GuestEvent(ts, self.arrival(place), record)

    def arrival(self, place: int) -> int:
        return self._late[place].arrival if self._late else self._first_arrival + place

    @contextmanager
    def contributing(self, contributed: Contributed) -> Iterator[None]:
        """Record what the block does to these items of these accounts, which no one else's event may touch in it."""
        befores = [self._profiles.record(account, item) for _, account, item in contributed]
        yield
        links = {guest: self.links[guest] for guest, _, _ in contributed}
        latest = {(guest, each.account, each.item): each for guest in links for each in links[guest].contributions}
        for ((guest, account, item), events), before in zip(contributed.items(), befores, strict=True):
            new = Contribution(account, item, before, self._profiles.record(account, item), events)
            earlier = latest.get((guest, account, item))
            if earlier and earlier.after == before:  # nothing came between the two, so one can stand for both
                new.before, new.events, earlier.events = earlier.before, earlier.events + events, []
            if new.after:  # a full profile may have let go of the item already
                links[guest].contributions.append(new)
        for link in links.values():
            link.contributions = visits.trimmed([each for each in link.contributions if each.events])
        self.changed |= links

    def note_elsewhere(self, guest: str, events: Sequence[GuestEvent]) -> None:
        link = self.changed[guest] = self.links[guest]
        visits.note_elsewhere(link, events)

    def log_in(self, guest: str, account: str | None, ts: float, place: int) -> None:
        """None is an account that has been forgotten since. The guest must then have a link already."""
        link, login = self.links.get(guest), Login(ts, self._first_arrival + place, account)
        earlier_accounts = link.accounts if link else set()
        if link:
            visits.add_login(link, login)
        self.keep(guest, link or Link([login]))
        self.announce(guest, earlier_accounts, has_new_login=True)
        if link:
            self.reassign(guest, ts)
        elif len(history := self._profiles.take(guest)):
            packed, size = history.tobytes(), INTERACTION.itemsize
            events = [  # the history arrived before the login
                self.event(at, place - 1, packed[k * size : (k + 1) * size])
                for k, at in enumerate(history["ts"].tolist())
            ]
            self.give(MovedEvents(guest, account, ts, events, is_history=True))

    def keep(self, guest: str, link: Link) -> None:
        self.links[guest] = self.changed[guest] = link
        for account in link.accounts:
            self._by_account[account].add(guest)

    def unlink(self, guest: str) -> None:
        if link := self.links.pop(guest, None):
            self.changed[guest] = None
            self.announce(guest, link.accounts)

    def rename(self, guest: str, account: str, into: str, ts: float) -> None:
        """One of the guest's accounts has itself been merged into another."""
        link = self.links[guest]
        earlier_accounts = link.accounts
        link.logins = [replace(each, account=into) if each.account == account else each for each in link.logins]
        for contribution in link.contributions:
            if contribution.account == account:
                contribution.account = into
        self.keep(guest, link)
        if self._post.is_local(guest):
            self.announce(guest, earlier_accounts, renamed_at=ts)
        else:
            leaving = self._take_contributions(link, self._post.other_shards([into]))
            self._post.send_home(AccountMerged(guest, account, ts, link.logins, into, leaving))

    def forget(self, notice: AccountForgotten, later: Collection[Login] = ()) -> bool:
        """Take an account out of a link, except for its `later` logins. True if the guest is to be forgotten too."""
        guest, link = notice.guest, self.links[notice.guest]
        earlier_accounts, earlier = link.accounts, [login for login in link.logins if login not in later]
        if not (gone := [login for login in earlier if login.account == notice.account]):
            return False
        is_home = self._post.is_local(guest)
        is_present_account = is_home and earlier[-1] in gone
        if is_present_account and not later:
            self.unlink(guest)
            return True
        nameless = [replace(login, account=None) if login in gone else login for login in link.logins]
        visits.set_logins(link, list(later) if is_present_account else nameless)
        self.keep(guest, link)
        self.announce(guest, earlier_accounts)
        if not is_home:
            self._post.send_home(notice)
        return is_present_account

    def announce(
        self, guest: str, earlier_accounts: Collection[str] = (), has_new_login: bool = False, renamed_at: float = 0
    ) -> None:
        """At its home, send a guest's link to the other shards that have its accounts, or had them."""
        link = self.links.get(guest) or Link([])
        for shard in self._post.other_shards([*earlier_accounts, *link.accounts]) if self._post.is_local(guest) else ():
            times = visits.times_of(visits.events_of(link)) if has_new_login and visits.is_shared(link) else []
            theirs = self._take_contributions(link, {shard})
            visits.note_elsewhere(link, (event for each in theirs for event in each.events))
            self._post.messages[shard].append(
                LinkCopy(guest, Link(link.logins, theirs, times), has_new_login, renamed_at)
            )

    def drop_unused_copies(self) -> None:
        """A copy goes with its last local account, and as at home with its present one."""
        for guest, link in self.changed.items():
            if link and not self._post.is_local(guest):
                link.elsewhere = []
                if not (link.account and any(map(self._post.is_local, link.accounts))):
                    self.unlink(guest)

    def reassign(self, guest: str, login_time: float) -> None:
        """Move the events that a new login has shown to be another account's."""
        link = self.links[guest]
        all_owners = iter(visits.owners(link, visits.events_of(link)))
        kept, moved, by_owner = [], [], defaultdict[str | None, list[GuestEvent]](list)
        for each in link.contributions:
            own = [next(all_owners) for _ in each.events]
            if all(owner == each.account for owner in own):
                kept.append(each)
            else:
                moved.append(each)
                for event, owner in zip(each.events, own, strict=True):
                    by_owner[owner].append(event)
        for each in reversed(moved):
            self._profiles.take_back(each.account, each.item, each.before, each.after)
        link.contributions = kept
        for owner, events in by_owner.items():
            self.give(MovedEvents(guest, owner, login_time, events, is_history=False))

    def give(self, moved: MovedEvents) -> None:
        """Add events to their account's profile, here or in its shard. Without an account they are lost."""
        guest, account = moved.guest, moved.account
        if account and not self._post.is_local(account):
            self.note_elsewhere(guest, moved.events)
            self._post.hand_over(moved)
            return
        records: Array = np.frombuffer(b"".join(event.record for event in moved.events), INTERACTION)
        exist = self._profiles.items.exist(records["item"])
        records = records.compress(exist)
        if not account:
            if moved.is_history:
                self._profiles.withdraw(records)
            return
        if moved.is_history:
            self._profiles.withdraw_shared(account, records)
        contributed = defaultdict(list)
        for event, item in zip(compress(moved.events, exist), records["item"].tolist(), strict=True):
            contributed[guest, account, item].append(event)
        with self.contributing(contributed if guest in self.links else {}):
            self._profiles.add([account], records, np.zeros(len(records), np.int64))

    def _take_contributions(self, link: Link, shards: Collection[int]) -> list[Contribution]:
        """Those to accounts in these shards."""
        are_theirs = [self._post.shard_of(each.account) in shards for each in link.contributions]
        theirs = list(compress(link.contributions, are_theirs))
        link.contributions = list(compress(link.contributions, map(not_, are_theirs)))
        return theirs
