"""Changes users' profiles within one commit, and keeps the items' numbers of users in step. It does no I/O."""

import numpy as np

from stream_recs.engine import purchases
from stream_recs.engine.items import PendingItems
from stream_recs.engine.users import PendingUsers
from stream_recs.models import profiles
from stream_recs.models.arrays import Array, starts_of
from stream_recs.models.records import INTERACTION, in_effect, lasting, without_change
from stream_recs.store import encoding


class PendingProfiles:
    def __init__(self, users: PendingUsers, items: PendingItems, scale: profiles.Scale) -> None:
        self._users, self.items, self._scale = users, items, scale
        self.withdrawals: list[Array] = []
        self.order_lines: list[Array] = []

    def add(self, users: list[str], records: Array, owners: Array, are_new: bool = False) -> profiles.Updated:
        """Add each record to the profile of `users[owner]`. Unless they `are_new`, the models have learned them."""
        before = self._read(users)
        if are_new:
            self.order_lines.append(purchases.order_lines(before, records, owners))
        updated = profiles.update(
            *before, records, owners, self._scale, lambda owner: self._users.evicted(users[owner])
        )
        packed = encoding.split(updated.profiles, np.diff(updated.starts))
        self._users.profiles.update(zip(users, packed, strict=True))
        self.items.count_users(records["item"], updated.user_changes, is_active=True, is_lasting=lasting(records))
        return updated

    def take(self, user: str) -> Array:
        """Empty a user's profile, and return what it held."""
        history, _ = self._read([user])
        evicted = self._users.evicted(user).items()
        self._users.rewrite(user, b"")
        self._count(np.append(history["item"][in_effect(history)], evicted[self.items.exist(evicted)]), -1)
        return history

    def withdraw(self, history: Array) -> None:
        """Take the weight of a history that is erased out of the decayed counts."""
        read_only = np.frombuffer(history.tobytes(), INTERACTION)  # or the kernel would be compiled twice
        self.withdrawals.append(profiles.withdrawals_of(read_only, self._scale))

    def withdraw_shared(self, account: str, history: Array) -> None:
        """Before a guest's history joins an account: of an item that both have, only the stronger is to count."""
        own, _ = self._read([account])
        _, in_own, in_history = np.intersect1d(own["item"], history["item"], return_indices=True)
        if len(in_own):
            pair = [np.frombuffer(each.tobytes(), INTERACTION) for each in (own[in_own], history[in_history])]
            strengths = [profiles.as_sequence(each, self._scale)["strength"] for each in pair]
            weaker = np.sort(np.where(strengths[0] < strengths[1], *pair), order="ts")
            self.withdraw(weaker)

    def record(self, user: str, item: int) -> bytes:
        """The user's INTERACTION with an item, or nothing."""
        profile, size, wanted = self._users.profile(user), INTERACTION.itemsize, item.to_bytes(4, "little")
        at = profile.rfind(wanted)  # a record begins with its item, but the same bytes may occur within one
        while at > 0 and at % size:
            at = profile.rfind(wanted, 0, at + len(wanted) - 1)
        return profile[at : at + size] if at >= 0 else b""

    def take_back(self, user: str, item: int, before: bytes, after: bytes) -> None:
        """Undo what once changed the user's INTERACTION with an item from `before`, which may be empty, to `after`."""
        history, _ = self._read([user])
        present = history[history["item"] == item]
        if len(present):
            earlier, changed = np.frombuffer(before, INTERACTION), np.frombuffer(after, INTERACTION)
            left = earlier if present.tobytes() == after else without_change(present, earlier, changed)
            restored = np.concatenate([history[history["item"] != item], left])
            self._users.rewrite(user, restored[np.argsort(restored["ts"], kind="stable")].tobytes())
            self._count(np.array([item]), int(in_effect(left).sum() - in_effect(present).sum()))

    def _count(self, items: Array, change: int) -> None:
        self.items.count_users(items, change, is_active=False, is_lasting=False)

    def _read(self, users: list[str]) -> tuple[Array, Array]:
        """These users' profiles so far, without the items that have been removed."""
        interactions, starts = self._users.read_profiles(users)
        if self.items.any_removed and not (exist := self.items.exist(interactions["item"])).all():
            interactions, starts = interactions.compress(exist), starts_of(exist)[starts]
            interactions.flags.writeable = False  # as the others are, or the kernel would be compiled twice
        return interactions, starts
