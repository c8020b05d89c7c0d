"""What one commit reads and writes of its users: profiles, merged guests, tombstones, and who is due to expire."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from stream_recs.models.records import INTERACTION
from stream_recs.store import activity, busiest, guests, profiles, tombstones
from stream_recs.store.connection import Store
from stream_recs.store.guests import Link
from stream_recs.store.profiles import Profiles, Split
from stream_recs.store.transaction import Transaction


@dataclass
class StoredUsers:
    profiles: Profiles  # of the commit's users, and of the accounts that any of them were merged into
    links: dict[str, Link]  # of the merged guests among them and among the idle, and of the leaving users' guests
    forgotten_at: dict[str, float]
    idle: dict[str, float]  # some visitors and guests who may be due to expire, with their stamps


@dataclass
class UserChanges:
    profiles: dict[str, bytes]  # new or changed
    splits: dict[str, Split]  # how the long ones among them are stored
    deleted: list[str]
    evicted: dict[str, bytes]
    blank: list[str]  # whose profiles now hold only refunds, so that they count as no users,
    no_longer_blank: list[str]  # and whose did
    stamp: float  # the stream's age, to record as last activity. A user expires a retention period after it
    stamped: list[str]
    unstamped: list[str]
    forgotten_at: dict[str, float]
    erased_until: dict[str, float]


def read(
    store: Store,
    users: Sequence[str],
    leaving: Collection[str],
    viewers: Collection[str],
    idle_since: float,
    idle_limit: int,
) -> StoredUsers:
    """`leaving` are those of the users who are merged or forgotten, and so take their guests with them.

    Of `viewers`, who have had impressions, only the links and tombstones are read.
    """
    keys, pipeline = store.keys, store.redis.pipeline(transaction=False)
    pipeline.hmget(keys.profiles, users or [""]).hlen(keys.accounts).hlen(keys.forgotten)  # no user has the id ""
    if idle_since > 0:
        pipeline.zrangebyscore(keys.visitors, "-inf", idle_since, 0, idle_limit, withscores=True)
    values, any_accounts, any_forgotten, *due = pipeline.execute()
    found = dict(zip(users, values, strict=False))
    idle = {user.decode(): stamp for page in due for user, stamp in page}

    links = {}
    if any_accounts:
        links = guests.read(store, users)
        unread = list({account for link in links.values() for account in link.accounts} - found.keys())
        found |= zip(unread, store.fields(keys.profiles, unread), strict=True)
        links = guests.read(store, list({*guests.of_accounts(store, leaving), *idle, *viewers} - found.keys())) | links
    forgotten_at = {}
    if any_forgotten:
        namespace = store.settings.namespace
        named = {*found, *links, *viewers, *(account for link in links.values() for account in link.accounts)}
        forgotten_at = tombstones.read(store, list(named), {namespace, *tombstones.ancestors(store)})
    return StoredUsers(profiles.completed(store, found), links, forgotten_at, idle)


def write(transaction: Transaction, changes: UserChanges) -> None:
    keys = transaction.keys
    profiles.write(transaction, changes.profiles, changes.splits)
    profiles.write_evicted(transaction, changes.evicted)
    transaction.write_all("SADD", keys.blank_profiles, changes.blank)
    transaction.write_all("SREM", keys.blank_profiles, changes.no_longer_blank)
    profiles.delete(transaction, changes.deleted)
    busiest.remove(transaction, "user", changes.deleted)

    stamp = repr(changes.stamp)
    transaction.write_all("ZREM", keys.visitors, changes.unstamped)
    transaction.write_pairs("ZADD", keys.visitors, ((stamp, user) for user in changes.stamped))
    tombstones.write(transaction, changes.forgotten_at, changes.erased_until)


def earliest_events(store: Store) -> Iterator[dict[str, float]]:
    """Every user, a page at a time, with the time of the oldest event that is known to be stored of them."""
    stored = store.redis.hscan_iter(store.keys.profiles, count=tombstones.PAGE)
    while users := [user.decode() for user, _ in islice(stored, tombstones.PAGE)]:
        yield {user: _earliest(profile) for user, profile in profiles.read(store, users).whole.items() if profile}
    yield from activity.earliest_showings(store)
    links = store.redis.hscan_iter(store.keys.accounts, count=tombstones.PAGE)
    while accounts := [account.decode() for _, account in islice(links, tombstones.PAGE)]:
        found = zip(accounts, store.fields(store.keys.profiles, accounts), strict=True)
        yield {account: -math.inf for account, profile in found if not profile}  # a link from a guest has no time


def _earliest(profile: bytes) -> float:
    interactions = np.frombuffer(profile, INTERACTION)
    rated_at = interactions["rated_at"]
    return float(rated_at.min(initial=interactions["ts"].min(), where=rated_at >= 0))
