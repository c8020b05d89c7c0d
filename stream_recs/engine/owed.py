"""The users whose lists are out of date, from the commit that changed them until their lists are written."""

from collections.abc import Iterable

import numpy as np

from stream_recs.engine import publishing
from stream_recs.engine.renewals import Renewals
from stream_recs.engine.sync import Basis, Sync
from stream_recs.engine.threads import ahead
from stream_recs.models.arrays import TOUCH
from stream_recs.store import offsets

LISTS_PER_TURN, PROFILE_BYTES_PER_TURN = 500, 1 << 20

Profiles = dict[str, bytes]


class OwedLists:
    def __init__(self, sync: Sync) -> None:
        self.sync = sync
        self.profiles: Profiles = {}  # what each list is to be made from; empty if the user is gone
        self._notes: list[str] = []  # in Redis, so that another writer takes over if this one dies
        self._basis: Basis | None = None  # that the profiles were read on
        self._foreign_commits = 0  # the replica's count when the first of the profiles was read
        self._renewals = Renewals()
        self._starting = True  # then the writer that died may well be this one

    def add(self, profiles: Profiles, notes: Iterable[str], current: bool = True) -> None:
        """Profiles are `current` if the replica has followed no other writer's commit since they were known."""
        self._drop_if_outdated()
        if not self.profiles:
            self._foreign_commits = self.sync.replica.foreign_commits
        if not current:
            self._foreign_commits = -1
        self.profiles |= profiles
        self._notes += notes

    def adopt_abandoned(self, after: float) -> None:
        """Take on the lists that other writers have owed for `after` seconds."""
        self._drop_if_outdated()
        while notes := offsets.abandoned(self.sync.session, set(self._notes), 0 if self._starting else after):
            users = list({user: None for users in notes.values() for user in users})
            self.add(self._read(users), notes, current=False)
            self.sync.trained()  # so that it knows every item in these profiles
        self._starting = False

    def add_renewals(self, events: int, limit: int) -> None:
        """Take on the lists of some users who have been away for a while. The namespace has this many `events`."""
        if users := self._renewals.take_due(self.sync.replica.registry.clock, events, limit):
            self.add(self._read(users), ())
            self.sync.trained()

    def _read(self, users: list[str]) -> Profiles:
        profiles = self.sync.session.fields(self.sync.session.keys.profiles, users)
        return {user: profile or b"" for user, profile in zip(users, profiles, strict=True)}

    def publish(self, hot_at: int) -> None:
        """Write every owed list, and what is hot if the replica is past commit `hot_at`."""
        self._drop_if_outdated()
        session, replica = self.sync.basis
        if not (self.profiles or self._notes) and hot_at >= replica.registry.commit:
            return
        replica.train()
        commit, hot, shares = replica.registry.commit, publishing.what_is_hot(replica), self._shares()
        with ahead(lambda some: publishing.user_lists(session, replica, some) if some else [], shares) as ranked:
            for some, lists in zip(shares, ranked, strict=True):
                with self.sync.turn_for_derived_data() as turn:
                    turn.write_pairs("HSET", turn.keys.lists, self._still_current(some, lists))
                    if turn.head.trending < commit:
                        turn.head.trending = commit
                        turn.write_pairs("HSET", turn.keys.now, hot.items())
                    if some is shares[-1]:
                        offsets.settle(turn, self._notes)
                self._schedule_renewals(some, turn.head.events)
                for user in some:
                    del self.profiles[user]
        self.profiles, self._notes = {}, []

    def _schedule_renewals(self, profiles: Profiles, events: int) -> None:
        if self.sync.store.settings.model == "blend":
            latest = np.frombuffer(b"".join(profile[-TOUCH.itemsize :] for profile in profiles.values()), TOUCH)
            self._renewals.schedule(profiles, latest["ts"], self.sync.replica.registry.clock, events)

    def _still_current(self, profiles: Profiles, lists: list[bytes]) -> Iterable[tuple[str, bytes]]:
        """Whoever has changed a profile since it was read owes that list, and may have written it already."""
        if self.sync.replica.foreign_commits == self._foreign_commits:
            return zip(profiles, lists, strict=True)
        now = self._read(list(profiles))
        return [(user, made) for user, made in zip(profiles, lists, strict=True) if now[user] == profiles[user]]

    def _shares(self) -> list[Profiles]:
        shares, size = [Profiles()], 0
        for user, profile in self.profiles.items():
            if len(shares[-1]) == LISTS_PER_TURN or size > PROFILE_BYTES_PER_TURN:
                shares, size = [*shares, {}], 0
            if profile:
                shares[-1][user], size = profile, size + len(profile)
        return shares

    def _drop_if_outdated(self) -> None:
        """On another basis, the profiles may be from commits that Redis has lost. Its notes say what is still owed."""
        if self._basis != self.sync.basis:
            self.profiles, self._notes, self._basis, self._starting = {}, [], self.sync.basis, True
