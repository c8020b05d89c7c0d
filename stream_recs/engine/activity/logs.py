"""The logs of a commit's users, as arrays of records that can be added to and replaced. It does no I/O."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from stream_recs.models.arrays import Array, runs_of
from stream_recs.store import encoding
from stream_recs.store.activity import Log, Period, Records


class Logs:
    """Records travel with their `owners`, which are indexes into a list of users."""

    def __init__(self, records: Records) -> None:
        self.records = {period: own.copy() for period, own in records.items()}

    def periods(self, log: Log) -> list[Period]:
        return [period for period in self.records if period.log is log]

    def of_period(self, period: Period) -> dict[str, bytes]:
        """A stored period has only the users who were read, so adding to any other fails and overwrites nothing."""
        if period not in self.records:
            self.records[period] = defaultdict(bytes)
        return self.records[period]

    def get(self, log: Log, users: Sequence[str]) -> tuple[Array, Array]:
        """A copy of these users' records, by user, and their owners."""
        records, starts = self.ragged(log, users)
        return records.copy(), runs_of(starts)

    def ragged(self, log: Log, users: Sequence[str]) -> tuple[Array, Array]:
        by_period = [own for period, own in self.records.items() if period.log is log and own]
        parts = [own.get(user, b"") for user in users for own in by_period]
        records, starts = encoding.joined(parts, log.record)
        return records, starts[:: len(by_period)].copy() if by_period else np.zeros(len(users) + 1, np.int64)

    def add(self, log: Log, users: Sequence[str], records: Array, owners: Array) -> None:
        places = (records["ts"] // log.period).astype(np.int64) * len(users) + owners
        distinct, counts = np.unique(places, return_counts=True)
        parts = encoding.split(records.take(np.argsort(places, kind="stable")), counts)
        numbers, own_owners = np.divmod(distinct, max(len(users), 1))
        by_number = {number: self.of_period(Period(log, number)) for number in set(numbers.tolist())}
        for number, owner, part in zip(numbers.tolist(), own_owners.tolist(), parts, strict=True):
            by_number[number][users[owner]] += part

    def clear(self, periods: Iterable[Period], users: Sequence[str]) -> None:
        for own in map(self.records.__getitem__, periods):
            own.update({user: b"" for user in users if own.get(user)})

    def replace(self, log: Log, users: Sequence[str], records: Array, owners: Array) -> None:
        self.clear(self.periods(log), users)
        self.add(log, users, records, owners)

    def replace_some(self, log: Log, users: Sequence[str], records: Array, owners: Array, some: Array) -> list[str]:
        """As `replace`, for only `some` of the owners, which are in order. It returns their names."""
        if names := [users[owner] for owner in some.tolist()]:
            are_theirs = np.isin(owners, some)
            self.replace(log, names, records[are_theirs], np.searchsorted(some, owners[are_theirs]))
        return names

    def move(self, user: str, to: str | None) -> None:
        """Give all of a user's records to another, or to no one."""
        for own in self.records.values():
            if records := own.get(user):
                own[user] = b""
                if to is not None:
                    own[to] += records

    def take(self, user: str) -> dict[str, bytes]:
        """Remove a user's records, and return them by the names of their periods."""
        taken = {period.name: own[user] for period, own in self.records.items() if own.get(user)}
        self.move(user, None)
        return taken

    def put(self, user: str, taken: Mapping[str, bytes]) -> None:
        for name, records in taken.items():
            self.of_period(Period.named(name))[user] += records

    def changes_since(self, stored: Records) -> Records:
        changes = {}
        for period, own in self.records.items():
            before = stored.get(period, {})
            changes[period] = {user: records for user, records in own.items() if records != before.get(user, b"")}
        return changes
