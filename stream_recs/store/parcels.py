"""What the parts of a sharded namespace tell each other. A parcel is the messages of one commit for one part.

A merged guest and its accounts may be in different shards. The guest's shard is its **home**. It has the link, and it
alone decides whose each event is. An account's shard has a copy of the link, with what the guest did to that account.
It sends home whatever it may not keep, so all that concerns one guest reaches it from one sender, in order.
"""

from collections.abc import Collection

import msgspec

from stream_recs.store.dead_letters import Reject
from stream_recs.store.experiment_sums import Visitor
from stream_recs.store.guests import Contribution, GuestEvent, Link, Login


class Message(msgspec.Struct, array_like=True, tag=True, gc=False):
    guest: str

    @property
    def users(self) -> Collection[str]:
        """Those whom its receiver must have read."""
        return [self.guest]


class LinkCopy(Message):
    """From home, whenever the link's logins change. Its `contributions` are to be added to those of the copy."""

    link: Link  # without logins if the guest is no longer linked
    has_new_login: bool
    renamed_at: float  # the time of the merge that has just given logins another account, or 0

    @property
    def users(self) -> Collection[str]:
        return [self.guest, *self.link.accounts]


class Handover(Message):
    """Something of a guest's, on its way from home to an account, or on its way home."""

    account: str | None  # None if it has left an account because of a new login
    ts: float  # of the event, or of the login that moves it

    @property
    def users(self) -> Collection[str]:
        return [self.guest, self.account] if self.account else [self.guest]


class LateEvent(Handover):
    """An event that names a guest who has been merged already."""

    arrival: int
    is_undated: bool


class LateInteraction(LateEvent):
    item: str
    kind: str
    rating: float | None
    value: float | None
    is_before_deletion: bool  # of its item, in the same batch


class LateImpression(LateEvent):
    items: list[str]
    placement: str


class MovedEvents(Handover):
    """Interactions that the models have learned."""

    events: list[GuestEvent]
    is_history: bool  # all that the guest had at its first login


class MovedActivity(Handover):
    """Showings, clicks, order lines and tallies. The outcomes already count the credits that these have."""

    records: dict[str, bytes]  # by the name of their period
    shown_at: float | None  # the time of the sender's latest impression
    visitors: dict[str, Visitor]  # by the salt of their experiment, without what `records` adds


class AccountChange(Message):
    """From an account's shard to the home of one of its guests."""

    account: str
    ts: float
    logins: list[Login]  # that the copy had. Any others came after the change


class AccountMerged(AccountChange):
    into: str
    contributions: list[Contribution]

    @property
    def users(self) -> Collection[str]:
        return [self.guest, self.into]


class AccountForgotten(AccountChange):
    latest_erased: float

    @property
    def users(self) -> Collection[str]:
        return [self.guest, self.account]


class Letters(msgspec.Struct, array_like=True):
    """The parcel for the hub, which keeps the dead letters."""

    rejects: list[Reject]
    forgotten: set[str]


encode = msgspec.msgpack.Encoder().encode
decode_letters = msgspec.msgpack.Decoder(Letters).decode
decode_messages = msgspec.msgpack.Decoder(
    list[LinkCopy | LateInteraction | LateImpression | MovedEvents | MovedActivity | AccountMerged | AccountForgotten]
).decode
