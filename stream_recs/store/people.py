"""What Redis holds about users: profiles, merged guests, tombstones, and who is due to expire."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

import numpy as np

from stream_recs.models.arrays import TOUCH, Array, last_seen, lasting, starts_of, touched
from stream_recs.store import tombstones
from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction


def profile(store: Store, user: str) -> Array:
    """The touches of one user that stand, oldest first."""
    touches = np.frombuffer(store.redis.hget(store.keys.profiles, user) or b"", TOUCH)
    return touches[touched(touches)]


def earliest_events(store: Store) -> Iterator[dict[str, float]]:
    """Every user, a page at a time, with the time of the oldest event that is known to be stored of them."""
    profiles = store.redis.hscan_iter(store.keys.profiles, count=tombstones.PAGE)
    while page := list(islice(profiles, tombstones.PAGE)):
        yield {user.decode(): _earliest(np.frombuffer(touches, TOUCH)) for user, touches in page}
    links = store.redis.hscan_iter(store.keys.accounts, count=tombstones.PAGE)
    while accounts := [account.decode() for _, account in islice(links, tombstones.PAGE)]:
        found = zip(accounts, store.fields(store.keys.profiles, accounts), strict=True)
        yield {account: -math.inf for account, touches in found if not touches}  # only undated links from guests


def _earliest(touches: Array) -> float:
    return float(touches["rated_at"].min(initial=touches["ts"].min(), where=touches["rated_at"] >= 0))


class People:
    """The users of one commit: read at its start, changed here, and written at its end."""

    def __init__(self, turn: Transaction, users: Collection[str], leaving: Collection[str]) -> None:
        """`leaving` are those of the users who are merged or forgotten, and so take their guests with them."""
        self._turn, self._store, self._keys = turn, turn.store, turn.keys
        self.stored: dict[str, bytes] = {}
        self.changed: dict[str, bytes] = {}  # an empty profile is one to delete
        self.accounts: dict[str, str] = {}  # of merged guests
        self.forgotten_at: dict[str, float] = {}
        self.expired: list[str] = []
        self._guests = defaultdict[str, dict[str, None]](dict)  # of each account, in full for those who are leaving
        self._relinked: dict[str, str | None] = {}  # each guest whose account changed, and the stored one
        self._newly_forgotten: set[str] = set()
        self._erased_until: dict[str, float] = {}

        sizes = self._store.redis.pipeline(transaction=False).hlen(self._keys.accounts).hlen(self._keys.forgotten)
        self._any_accounts, any_forgotten, ancestors = sizes.smembers(self._keys.ancestors).execute()
        self._read_accounts(list(users))
        names = list({*users, *self.accounts.values()}) if self.accounts else list(users)
        self.stored = {
            user: found or b""
            for user, found in zip(names, self._store.fields(self._keys.profiles, names), strict=True)
        }
        guests = self._read_guests(leaving)
        if any_forgotten:
            namespaces = {self._store.settings.namespace, *map(bytes.decode, ancestors)}
            self.forgotten_at = tombstones.read(self._store, names + guests, namespaces)

    def _read_accounts(self, guests: list[str]) -> None:
        if self._any_accounts:
            found = zip(guests, self._store.fields(self._keys.accounts, guests), strict=True)
            self.accounts |= {guest: account.decode() for guest, account in found if account}

    def _read_guests(self, accounts: Collection[str]) -> list[str]:
        if not (self._any_accounts and accounts):
            return []
        pipeline = self._store.redis.pipeline(transaction=False)
        for account in accounts:
            pipeline.smembers(self._keys.guests + account)
        for account, guests in zip(accounts, pipeline.execute(), strict=True):
            self._guests[account] = dict.fromkeys(map(bytes.decode, guests))
            self.accounts |= dict.fromkeys(self._guests[account], account)
        return [guest for guests in self._guests.values() for guest in guests]

    def profiles(self, users: Iterable[str]) -> list[bytes]:
        return [self.changed.get(user, self.stored[user]) for user in users]

    def guests_of(self, account: str) -> list[str]:
        return [guest for guest in self._guests[account] if self.accounts.get(guest) == account]

    def link(self, guest: str, account: str | None) -> None:
        """Send the guest's events to `account` from now on, or with None to no one."""
        self._relinked.setdefault(guest, self.accounts.pop(guest, None))
        if account is not None:
            self.accounts[guest], self._guests[account][guest] = account, None

    def mark_forgotten(self, user: str, ts: float, latest_erased: float) -> None:
        self.forgotten_at[user] = max(ts, self.forgotten_at.get(user, 0))
        self._newly_forgotten.add(user)
        if latest_erased >= self.forgotten_at[user]:
            self._erased_until[user] = max(math.nextafter(latest_erased, math.inf), self._erased_until.get(user, 0))

    def expire(self, idle_since: float, limit: int) -> None:
        """Delete some of the visitors, and the links of guests, last seen before the stream had this age."""
        due = self._store.redis.zrangebyscore(self._keys.visitors, "-inf", idle_since, 0, limit)
        idle = [user for user in map(bytes.decode, due) if user not in self.stored and user not in self._relinked]
        self._read_accounts(idle)
        for guest in self.accounts.keys() & idle:
            self.link(guest, None)
        self._delete(idle)
        self.expired = idle

    def write(self, age: float, before: tuple[Array, Array], after: tuple[Array, Array]) -> None:
        """Queue every change. `before` and `after` are the changed profiles as ragged arrays."""
        turn, keys, users = self._turn, self._keys, np.array(list(self.changed), object)
        turn.write_pairs("HSET", keys.profiles, (pair for pair in self.changed.items() if pair[1]))
        self._delete([user for user, touches in self.changed.items() if not touches])

        # A visitor's stamp is renewed once in each hundredth of the retention, not at every click.
        grain = self._store.settings.retention_days * 864
        (was_visitor, was_seen), (is_visitor, is_seen) = _standing(*before), _standing(*after)
        stamped = users[is_visitor & ~(was_visitor & (was_seen // grain == is_seen // grain))].tolist()
        turn.write_all("ZREM", keys.visitors, users[was_visitor & ~is_visitor])

        by_account = defaultdict(list)
        for guest, old in self._relinked.items():
            if old is not None:
                turn.write("SREM", keys.guests + old, guest)
            if guest in self.accounts:
                by_account[self.accounts[guest]].append(guest)
            else:
                turn.write("HDEL", keys.accounts, guest)
                turn.write_all("ZREM", keys.visitors, [] if self.changed.get(guest) else [guest])
        for account, guests in by_account.items():
            turn.write("SADD", keys.guests + account, *guests)
            turn.write_pairs("HSET", keys.accounts, ((guest, account) for guest in guests))
        stamp = repr(age + grain)
        turn.write_pairs("ZADD", keys.visitors, ((stamp, user) for user in [*stamped, *self._active_guests()]))
        tombstones.write(turn, {user: self.forgotten_at[user] for user in self._newly_forgotten}, self._erased_until)

    def _active_guests(self) -> list[str]:
        return [guest for guest in self.accounts if guest in self.stored]

    def _delete(self, users: list[str]) -> None:
        for command, key in (("HDEL", self._keys.profiles), ("HDEL", self._keys.lists), ("ZREM", self._keys.visitors)):
            self._turn.write_all(command, key, users)


def _standing(touches: Array, starts: Array) -> tuple[Array, Array]:
    """Which profiles hold nothing but clicks, and the time of each one's last touch."""
    clicks_only = np.diff(starts_of(lasting(touches))[starts]) == 0
    return clicks_only & (np.diff(starts) > 0), last_seen(touches, starts)
