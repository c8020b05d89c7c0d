"""What one commit changes about users: profiles, tombstones and expiry. It does no I/O."""

import math
from collections.abc import Callable, Iterable, Set

import numpy as np

from stream_recs.models import profiles
from stream_recs.models.arrays import Array, starts_of
from stream_recs.models.evicted import Evicted
from stream_recs.models.records import INTERACTION, in_effect, last_seen, lasting
from stream_recs.store import encoding
from stream_recs.store.profiles import Split
from stream_recs.store.users import StoredUsers, UserChanges

SPLIT_FROM = profiles.LONG_PROFILE * INTERACTION.itemsize  # bytes of a profile
MAX_OUTDATED = 4 * encoding.RECENT_SEEN  # records of a profile's older part

Ragged = tuple[Array, Array]  # profiles end to end, and where each starts


class PendingUsers:
    def __init__(self, stored: StoredUsers) -> None:
        self._stored = stored
        self.profiles: dict[str, bytes] = {}  # those that change; an empty one is to be deleted
        self.forgotten_at = dict(stored.forgotten_at)
        self.forgotten: set[str] = set()  # by this commit
        self.expired: list[str] = []
        self._copied: set[str] = set()  # their tombstones
        self._rewritten: set[str] = set()  # nothing that was taken from their profiles may stay in the older parts
        self._evicted: dict[str, Evicted] = {}
        self._erased_until: dict[str, float] = {}

    def profile(self, user: str) -> bytes:
        return self.profiles.get(user, self._stored.profiles.whole[user])

    def read_profiles(self, users: Iterable[str]) -> Ragged:
        stored = self._stored.profiles.whole
        return encoding.joined([self.profiles.get(user, stored[user]) for user in users], INTERACTION)

    def rewrite(self, user: str, profile: bytes) -> None:
        self.profiles[user] = profile
        self._rewritten.add(user)
        if not profile:
            self._evicted[user] = Evicted()

    def evicted(self, user: str) -> Evicted:
        if user not in self._evicted:
            self._evicted[user] = Evicted(self._stored.profiles.evicted.get(user, b""))
        return self._evicted[user]

    def predates_forgetting(self, user: str, ts: float) -> bool:
        return ts < self.forgotten_at.get(user, 0)

    def was_forgotten_by(self, user: str, ts: float) -> bool:
        """For what comes from another shard, and may have been sent before the `forget`. So that also wins a tie."""
        return user in self.forgotten_at and ts <= self.forgotten_at[user]

    def forget(self, user: str, ts: float, latest_erased: float) -> None:
        self.forgotten.add(user)
        self.forgotten_at[user] = max(ts, self.forgotten_at.get(user, 0))
        if latest_erased >= self.forgotten_at[user]:
            self._erased_until[user] = max(math.nextafter(latest_erased, math.inf), self._erased_until.get(user, 0))

    def copy_tombstone(self, user: str, ts: float) -> None:
        """Keep that of an account in another shard, so that its guests' old events are ignored here already."""
        if ts > self.forgotten_at.get(user, 0):
            self._copied.add(user)
            self.forgotten_at[user] = ts

    def expire(self, idle_since: float) -> None:
        """Find the visitors and guests who were last stamped before the stream had this age."""
        idle, in_commit = self._stored.idle, self._stored.profiles.whole
        self.expired = [user for user, stamp in idle.items() if stamp <= idle_since and user not in in_commit]

    def before_and_after(self) -> tuple[Ragged, Ragged]:
        """The changed profiles, in the order of `self.profiles`."""
        before = [self._stored.profiles.whole[user] for user in self.profiles]
        return encoding.joined(before, INTERACTION), encoding.joined(list(self.profiles.values()), INTERACTION)

    def changes(self, before: Ragged, after: Ragged, linked: Set[str], age: float, tick: float) -> UserChanges:
        """`linked` has the shard's own guests who are still linked."""
        stored, older = self._stored, self._stored.profiles.older
        kept = {user: profile for user, profile in self.profiles.items() if profile}
        deleted = [*(user for user, profile in self.profiles.items() if not profile), *self.expired]
        evicted = {user: bytes(own.bits) for user, own in self._evicted.items() if user in kept}

        # A visitor has nothing lasting, and can expire. Their stamp is renewed once in each tick, not at every click.
        users = np.array(list(self.profiles), object)
        was_visitor, is_visitor = _have_none(lasting, *before), _have_none(lasting, *after)
        was_blank, is_blank = _have_none(_is_no_refund, *before), _have_none(_is_no_refund, *after)
        is_fresh = was_visitor & (last_seen(*before) // tick == last_seen(*after) // tick)
        active_guests = [guest for guest in linked if guest in stored.profiles.whole]
        unlinked = [guest for guest in stored.links if guest not in linked]
        return UserChanges(
            profiles=kept,
            splits={
                user: _split(own, None if user in self._rewritten else older.get(user))
                for user, own in kept.items()
                if len(own) > SPLIT_FROM or user in older
            },
            deleted=deleted,
            evicted={user: bits for user, bits in evicted.items() if bits != stored.profiles.evicted.get(user, b"")},
            blank=users[is_blank & ~was_blank].tolist(),
            no_longer_blank=users[was_blank & ~is_blank].tolist(),
            stamp=age + tick,
            stamped=[*users[is_visitor & ~is_fresh], *active_guests],
            unstamped=[*users[was_visitor & ~is_visitor], *deleted, *unlinked],
            forgotten_at={user: self.forgotten_at[user] for user in self.forgotten | self._copied},
            erased_until=self._erased_until,
        )


def _is_no_refund(interactions: Array) -> Array:
    """False for the record of a refund alone."""
    is_no_refund: Array = in_effect(interactions) | (interactions["rated_at"] >= 0)
    return is_no_refund


def _have_none(test: Callable[[Array], Array], interactions: Array, starts: Array) -> Array:
    """Which profiles are not empty, but have no interaction that passes the test."""
    have_none: Array = np.diff(starts) > 0
    have_none[have_none] = ~test(interactions.take(starts[1:][have_none] - 1))  # the last one usually settles it
    if have_none.any():
        have_none &= np.diff(starts_of(test(interactions))[starts]) == 0
    return have_none


def _split(profile: bytes, older: bytes | None) -> Split:
    """Keep the stored older part while little differs from it. Otherwise the whole profile becomes the older part."""
    if older is not None:
        interactions = np.frombuffer(profile, INTERACTION)
        outdated = np.flatnonzero(~profiles.unchanged(np.frombuffer(older, INTERACTION), interactions))
        recent = interactions[len(older) // INTERACTION.itemsize - len(outdated) :]
        # A withdrawn rating must leave the older part, or lookups would go on treating its item as seen.
        if len(recent) <= encoding.RECENT_SEEN and len(outdated) <= MAX_OUTDATED and in_effect(recent).all():
            return Split(None, outdated, recent.tobytes())
    return Split(profile, np.zeros(0, np.int64), b"")
