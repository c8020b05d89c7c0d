"""Makes the lists that lookups read. They are derived data: written after the commit, and again if that was lost."""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_recs.engine.hot_lists import HotLists
from stream_recs.engine.neighbour_lists import NeighbourLists
from stream_recs.engine.purchase_lists import PurchaseLists
from stream_recs.engine.stale_lists import MAX_LISTS, Profiles, StaleLists
from stream_recs.engine.sync import Basis, Sync
from stream_recs.engine.threads import ahead
from stream_recs.models.arrays import Array
from stream_recs.store import catalogue, lists, neighbour_lease
from stream_recs.store.connection import HUB
from stream_recs.store.head import Head
from stream_recs.store.transaction import Transaction

ABANDONED_AFTER = 8.0  # seconds without a note, after which other writers take over the lists that a writer owes
RENEWALS = 100  # of absent users' lists, in one refresh
HURRIED_NEIGHBOURS_EVERY = 2.0  # seconds

NO_ITEMS = np.zeros(0, np.int32)


class _Step(NamedTuple):
    """The lists that are ranked together, and then written with one transaction in each part that is to have any."""

    users: dict[int, Profiles]  # by the index of their shard
    items: Array = NO_ITEMS
    recounted: Array = (
        NO_ITEMS  # the items whose numbers of users no commit has written, since several shards count them
    )
    ends_users: bool = False


class _Ranked(NamedTuple):
    users: dict[int, list[bytes]]
    items: list[NeighbourLists | PurchaseLists]


class Refresher:
    def __init__(self, sync: Sync) -> None:
        self._sync = sync
        self._stale: dict[int, StaleLists] = {}
        self._started_at, self._neighbours_due = time.time(), 0.0

    def stale(self, index: int) -> StaleLists:
        if index not in self._stale:
            self._stale[index] = StaleLists(self._sync, index, self._started_at)
        return self._stale[index]

    def stale_bytes(self) -> int:
        return sum(sum(map(len, stale.profiles.values())) for stale in self._stale.values())

    def refresh(self, heads: list[Head], hurried: bool, in_a_group: bool) -> None:
        """Write the stale users' lists, the hot lists and the changed items' neighbours, in that order."""
        stale = {index: self.stale(index) for index in range(1, len(heads)) or [HUB]}
        for index, own in stale.items():
            own.add_abandoned(ABANDONED_AFTER)
            own.add_renewals(heads[index].events, 0 if hurried else RENEWALS)
        groups, basis = {index: own.groups() for index, own in stale.items()}, self._sync.basis
        session, replica = basis
        replica.train()
        commit, since = replica.registry.commit, min(head.similar for head in heads)
        with_neighbours = since < commit and not (hurried and time.monotonic() < self._neighbours_due)
        changed = [NO_ITEMS, NO_ITEMS]
        if with_neighbours:
            changed = [replica.models.changed_since(since), replica.gathering.recounted_since(since)]
        needs_lease = in_a_group and len(heads) > 1 and max(map(len, changed)) > MAX_LISTS
        if needs_lease and not neighbour_lease.take(session, cuts_rest_short=not (hurried or self._others_are_busy())):
            with_neighbours, needs_lease, changed = False, False, [NO_ITEMS, NO_ITEMS]
        is_stale = any(own.profiles or own.notes for own in stale.values())
        if not (is_stale or with_neighbours or min(head.trending for head in heads) < commit):
            return

        hot_lists = HotLists(replica)
        steps, parts = _steps(groups, *changed), set(range(len(heads)))
        users_done_at = time.monotonic()
        with ahead(partial(self._rank, basis, since), steps) as each_ranked:
            for step, ranked in zip(steps, each_ranked, strict=True):
                is_for_all = step.ends_users or not step.users
                for index in sorted(parts if is_for_all else step.users):
                    with self._sync.transaction(index) as transaction:
                        self._write_users(transaction, step, ranked)
                        hot_lists.write(transaction)
                        if is_for_all and transaction.head.similar_begun > commit:  # another writer has newer ones
                            parts.remove(index)
                        elif is_for_all and with_neighbours:
                            self._write_items(transaction, step, ranked, commit, is_last=step is steps[-1])
                    self._mark_written(index, step, transaction.head.events)
                if step.ends_users:
                    users_done_at = time.monotonic()
                for own in stale.values():
                    own.stay_active(ABANDONED_AFTER / 3)
                if needs_lease:
                    neighbour_lease.renew(session)
                if not parts:
                    break
        if with_neighbours:
            rest = max(HURRIED_NEIGHBOURS_EVERY, 20 * (time.monotonic() - users_done_at))
            self._neighbours_due = time.monotonic() + rest
            if needs_lease:
                neighbour_lease.rest(session, rest)

    def _others_are_busy(self) -> bool:
        """Whether other writers have commits whose users' lists they are yet to write."""
        return any(lists.count_notes(shard) > len(self.stale(shard.index).notes) for shard in self._sync.session.shards)

    def _rank(self, basis: Basis, since: int, step: _Step) -> _Ranked:
        (_, replica), item_lists = basis, list[NeighbourLists | PurchaseLists]()
        if len(step.items):
            item_lists.append(NeighbourLists(basis, step.items))
            if replica.models.best_sellers:
                item_lists.append(PurchaseLists(replica, step.items, since))
        return _Ranked({index: self.stale(index).rank(basis, group) for index, group in step.users.items()}, item_lists)

    def _write_users(self, transaction: Transaction, step: _Step, ranked: _Ranked) -> None:
        if (index := transaction.store.index) in step.users:
            self.stale(index).write(transaction, step.users[index], ranked.users[index])
            if step.ends_users:
                lists.remove_notes(transaction, self.stale(index).notes)

    def _mark_written(self, index: int, step: _Step, events: int) -> None:
        if index in step.users:
            self.stale(index).mark_written(step.users[index], events)
            if step.ends_users:
                self.stale(index).clear()

    def _write_items(self, transaction: Transaction, step: _Step, ranked: _Ranked, commit: int, is_last: bool) -> None:
        for item_lists in ranked.items:
            item_lists.write(transaction)
            transaction.head.similar_begun = commit
        if len(step.recounted):
            users = self._sync.replica.registry.status["users"][step.recounted]
            catalogue.set_users(transaction, step.recounted.tolist(), users.tolist())
        if is_last:
            transaction.head.similar = commit


def _steps(groups: dict[int, list[Profiles]], items: Array, recounted: Array) -> list[_Step]:
    """The last users share a step with the first items, so that a small refresh needs one transaction in each part."""
    cuts = range(MAX_LISTS, max(len(items), len(recounted)), MAX_LISTS)
    first, *others = zip(np.split(items, cuts), np.split(recounted, cuts), strict=True)
    return [
        *(_Step({index: group}) for index, own in groups.items() for group in own[:-1]),
        _Step({index: own[-1] for index, own in groups.items()}, *first, ends_users=True),
        *(_Step({}, *some) for some in others),
    ]
