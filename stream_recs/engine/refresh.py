"""Makes the lists that lookups read. They are derived data: written after the commit, and again if that was lost."""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_recs.engine.hot_lists import HotLists
from stream_recs.engine.neighbour_lists import NeighbourLists
from stream_recs.engine.neighbour_schedule import NeighbourSchedule
from stream_recs.engine.purchase_lists import PurchaseLists
from stream_recs.engine.stale_lists import MAX_LISTS, Profiles, StaleLists
from stream_recs.engine.sync import Basis, Sync
from stream_recs.engine.threads import ahead
from stream_recs.models.arrays import Array
from stream_recs.store import catalogue, lists
from stream_recs.store.connection import HUB
from stream_recs.store.head import Head
from stream_recs.store.transaction import Transaction

ABANDONED_AFTER = 8.0  # seconds without a note, after which other writers take over the lists that a writer owes
RENEWALS = 100  # of absent users' lists, in one refresh

NO_ITEMS = np.zeros(0, np.int32)


class _Items(NamedTuple):
    changed: Array = NO_ITEMS  # whose neighbours are to be written
    recounted: Array = NO_ITEMS  # whose numbers of users no commit has written, since several shards count them


class _Step(NamedTuple):
    """The lists that are ranked together, and then written with one transaction in each part that is to have any."""

    users: dict[int, Profiles]  # by the index of their shard
    items: _Items | None = None  # for every part
    ends_users: bool = False  # such a step goes to every part too, and so takes the hot lists there
    ends_items: bool = False


class _Ranked(NamedTuple):
    users: dict[int, list[bytes]]
    items: list[NeighbourLists | PurchaseLists]


class Refresher:
    def __init__(self, sync: Sync) -> None:
        self._sync = sync
        self._stale: dict[int, StaleLists] = {}
        self._started_at, self._schedule = time.time(), NeighbourSchedule()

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
        groups, replica = {index: own.groups() for index, own in stale.items()}, self._sync.replica
        replica.train()
        since = min(head.similar for head in heads)
        items = self._items_due(since, hurried, takes_turns=in_a_group and len(heads) > 1)
        has_users = any(own.profiles or own.notes for own in stale.values())
        if has_users or items or min(head.trending for head in heads) < replica.registry.commit:
            self._take_steps(_steps(groups, items), since, len(heads))

    def _items_due(self, since: int, hurried: bool, takes_turns: bool) -> _Items | None:
        """Those that have changed after this commit, or None if this writer is to write no neighbours now."""
        hub, replica = self._sync.basis
        if since >= replica.registry.commit or (hurried and self._schedule.is_resting()):
            return None
        items = _Items(replica.models.changed_since(since), replica.gathering.recounted_since(since))
        if takes_turns and max(map(len, items)) > MAX_LISTS:
            is_all_done = not (hurried or self._others_are_busy())
            return items if self._schedule.take_lease(hub, cuts_rest_short=is_all_done) else None
        return items

    def _take_steps(self, steps: list[_Step], since: int, part_count: int) -> None:
        hub, replica = basis = self._sync.basis
        commit, hot_lists, users_done_at = replica.registry.commit, HotLists(replica), time.monotonic()
        behind = set(range(part_count))  # the parts to which no other writer has written newer neighbours
        with ahead(partial(self._rank, basis, since), steps) as each_ranked:
            for step, ranked in zip(steps, each_ranked, strict=True):
                for index in sorted(behind if step.items or step.ends_users else step.users):
                    with self._sync.transaction(index) as transaction:
                        self._write_users(transaction, step, ranked)
                        hot_lists.write(transaction)
                        if step.items and not self._write_items(transaction, step, ranked, commit):
                            behind.remove(index)
                    self._mark_written(index, step, transaction.head.events)
                if step.ends_users:
                    users_done_at = time.monotonic()
                for own in self._stale.values():
                    own.stay_active(ABANDONED_AFTER / 3)
                self._schedule.renew_lease(hub)
                if not behind:
                    break
        if steps[-1].items:
            self._schedule.rest(hub, time.monotonic() - users_done_at)

    def _others_are_busy(self) -> bool:
        """Whether other writers have commits whose users' lists they are yet to write."""
        return any(lists.count_notes(shard) > len(self.stale(shard.index).notes) for shard in self._sync.session.shards)

    def _rank(self, basis: Basis, since: int, step: _Step) -> _Ranked:
        (_, replica), item_lists = basis, list[NeighbourLists | PurchaseLists]()
        if step.items and len(changed := step.items.changed):
            item_lists.append(NeighbourLists(basis, changed))
            if replica.models.best_sellers:
                item_lists.append(PurchaseLists(replica, changed, since))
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

    def _write_items(self, transaction: Transaction, step: _Step, ranked: _Ranked, commit: int) -> bool:
        """False, with nothing written, if another writer has begun to write newer neighbours to this part."""
        if transaction.head.similar_begun > commit:
            return False
        for item_lists in ranked.items:
            item_lists.write(transaction)
            transaction.head.similar_begun = commit
        if step.items and len(recounted := step.items.recounted):
            users = self._sync.replica.registry.status["users"][recounted]
            catalogue.set_users(transaction, recounted.tolist(), users.tolist())
        if step.ends_items:
            transaction.head.similar = commit
        return True


def _steps(groups: dict[int, list[Profiles]], items: _Items | None) -> list[_Step]:
    """The last users share a step with the first items, so that a small refresh needs one transaction in each part."""
    first, *others = _in_slices(items) if items else [None]
    steps = [
        *(_Step({index: group}) for index, own in groups.items() for group in own[:-1]),
        _Step({index: own[-1] for index, own in groups.items()}, first, ends_users=True),
        *(_Step({}, some) for some in others),
    ]
    return [*steps[:-1], steps[-1]._replace(ends_items=True)]


def _in_slices(items: _Items) -> list[_Items | None]:
    cuts = range(MAX_LISTS, max(map(len, items)), MAX_LISTS)
    return list(map(_Items, np.split(items.changed, cuts), np.split(items.recounted, cuts), strict=True))
