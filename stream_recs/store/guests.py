"""Links from merged guests to accounts.

A guest is a browser, and several people may share it. So a link keeps the guest's logins, and what the guest's latest
events did to each account, so that a visit can be taken back when it turns out to be someone else's.

With shards, the link is in the guest's shard. Each shard that has one of its accounts has a copy of the logins, and
keeps the contributions to its own accounts. parcels.py says how they stay in step.
"""

from collections.abc import Collection, Mapping, Sequence

import msgspec

from stream_recs.store.connection import Store
from stream_recs.store.transaction import Transaction

PLACES = 1 << 32  # an `arrival` is its commit's number times this, plus its place in the batch


class Login(msgspec.Struct, array_like=True, gc=False):
    """A `merge`."""

    ts: float
    arrival: int  # it orders a guest's logins and events of one time
    account: str | None  # None once the account is forgotten


class GuestEvent(msgspec.Struct, array_like=True, gc=False):
    ts: float
    arrival: int
    record: bytes  # an INTERACTION


class Contribution(msgspec.Struct, array_like=True, gc=False):
    """What some of a guest's events did to one item of an account's profile."""

    account: str
    item: int
    before: bytes  # the account's INTERACTION without them; empty if it had none
    after: bytes
    events: list[GuestEvent]


class Link(msgspec.Struct, array_like=True, gc=False):
    logins: list[Login]  # in time order
    contributions: list[Contribution] = []  # the latest to change comes last
    elsewhere: list[GuestEvent] = []  # the latest events that went to other shards, with only their times

    @property
    def account(self) -> str:
        """That of the latest login. A link goes when that account is forgotten."""
        return self.logins[-1].account or ""

    @property
    def accounts(self) -> set[str]:
        return {login.account for login in self.logins if login.account}


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Link).decode


def read(store: Store, users: Sequence[str]) -> dict[str, Link]:
    """The links of those of these users who are merged guests."""
    found = zip(users, store.fields(store.keys.accounts, users), strict=True)
    accounts = {guest: account for guest, account in found if account}
    links = zip(accounts, store.fields(store.keys.links, list(accounts)), strict=True)
    return {guest: unpacked(accounts[guest], link) for guest, link in links}


def unpacked(account: bytes, link: bytes | None) -> Link:
    """In format 1 a link was only its account."""
    return _decode(link) if link else Link([Login(0, 0, account.decode())])


def of_accounts(store: Store, accounts: Collection[str]) -> list[str]:
    """The guests whose links name any of these accounts."""
    pipeline = store.redis.pipeline(transaction=False)
    for account in accounts:
        pipeline.smembers(store.keys.guests + account)
    return [guest.decode() for own in pipeline.execute() for guest in own]


def read_all_shards(store: Store, users: Collection[str]) -> dict[str, Link]:
    """As `read`, from each guest's own shard."""
    return {guest: link for shard, own in store.by_shard(users).items() for guest, link in read(shard, own).items()}


def write(transaction: Transaction, links: Mapping[str, Link | None], named_before: Mapping[str, set[str]]) -> None:
    """Write these links, or delete them. `named_before` has the accounts that each stored link names."""
    keys, removed, added = transaction.keys, [], []
    for guest, link in links.items():
        old, new = named_before.get(guest, set()), link.accounts if link else set()
        removed += [(keys.guests + account, guest) for account in old - new]
        added += [(keys.guests + account, guest) for account in new - old]
    transaction.write_by_key("SREM", removed)
    transaction.write_by_key("SADD", added)
    for key in (keys.accounts, keys.links):
        transaction.write_all("HDEL", key, (guest for guest, link in links.items() if not link))
    transaction.write_pairs("HSET", keys.accounts, ((guest, link.account) for guest, link in links.items() if link))
    transaction.write_pairs("HSET", keys.links, ((guest, _packed(link)) for guest, link in links.items() if link))


def _packed(link: Link) -> bytes:
    """A namespace of one shard stores only the first two fields."""
    return _encode(link if link.elsewhere else (link.logins, link.contributions))
