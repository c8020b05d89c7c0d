"""Users' recent showings, clicks and order lines, and tallies for fatigue. models/activity.py has the records.

Each of these logs has a hash for each period, with a field for each user. So a period expires with one command.

A user's field has only their last page of records in that period, so that an event writes little. Their earlier pages
are in a second hash, and a byte after the last page says how many those are.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import batched, chain, compress, islice, zip_longest
from operator import not_
from typing import NamedTuple

import numpy as np

from stream_recs.models import activity
from stream_recs.models.activity import DAY
from stream_recs.models.arrays import Array
from stream_recs.store.connection import Store
from stream_recs.store.layout import Keys
from stream_recs.store.transaction import Transaction

LATENESS = 7 * DAY  # by which an event may be behind the stream's clock, and still find all that it concerns
MAX_OLD_PERIODS = 50  # of one log, which would have expired had they not been written late
USERS_PER_READ = 2000


@dataclass(frozen=True, eq=False)
class Log:
    name: str  # of its keys' prefix in `Keys`
    record: np.dtype[np.void]
    period: int  # seconds
    kept: int  # seconds after the end of a period, or after it was first written if that is later
    max_records: int  # of one user in one period. Past that, the first quarter is dropped
    page_records: int = 32

    def pages(self, records: bytes) -> list[bytes]:
        size = self.page_records * self.record.itemsize
        return [records[start : start + size] for start in range(0, len(records), size)]

    def trimmed(self, records: bytes) -> bytes:
        size = self.record.itemsize
        return records if len(records) <= self.max_records * size else records[-(self.max_records * 3 // 4) * size :]


SHOWINGS = Log("showings", activity.SHOWING, DAY, activity.PURCHASE_WINDOW + LATENESS, 1000)
CLICKS = Log("clicks", activity.CLICK, DAY, activity.CLICK_WINDOW + LATENESS, 1000)
LINES = Log("order_lines", activity.LINE, 7 * DAY, activity.REFUND_WINDOW + LATENESS, 5000)
TALLIES = Log("tallies", activity.TALLY, activity.FADED_BY, activity.FADED_BY, 1000, 1000)  # Lua reads one page
LOGS = {log.name: log for log in (SHOWINGS, CLICKS, LINES, TALLIES)}


class Period(NamedTuple):
    log: Log
    number: int  # since 1970

    @classmethod
    def named(cls, name: str) -> Period:
        log, number = name.split()
        return cls(LOGS[log], int(number))

    @property
    def end(self) -> int:
        return (self.number + 1) * self.log.period

    @property
    def name(self) -> str:
        return f"{self.log.name} {self.number}"

    def key(self, keys: Keys) -> str:
        return f"{getattr(keys, self.log.name)}{self.number}"

    def pages_key(self, keys: Keys) -> str:
        return f"{self.key(keys)}:pages"


Records = dict[Period, dict[str, bytes]]  # by user; those who have none have b""


def periods(store: Store) -> dict[Period, float]:
    """Those that are stored, each with the time at which it expires."""
    return {Period.named(name.decode()): float(at) for name, at in store.redis.hgetall(store.keys.periods).items()}


def read(store: Store, stored: Collection[Period], users: list[str], since: Mapping[Log, Array]) -> Records:
    """Of each log, these users' records from the periods of these times on."""
    pipeline, asked, names = store.redis.pipeline(transaction=False), [], np.array(users, object)
    for period in stored:
        wanted = names[since[period.log] < period.end].tolist()
        for k in range(0, len(wanted), USERS_PER_READ):
            asked.append((period, wanted[k : k + USERS_PER_READ]))
            pipeline.execute_command("HMGET", period.key(store.keys), *asked[-1][1])
    records: Records = {period: {} for period in stored}
    for (period, some), values in zip(asked, pipeline.execute(), strict=True):
        records[period].update(zip(some, [value or b"" for value in values], strict=True))
    for period, own in records.items():
        _add_earlier_pages(store, period, own)
    return records


def _add_earlier_pages(store: Store, period: Period, records: dict[str, bytes]) -> None:
    size = period.log.record.itemsize
    counts = {user: last_page[-1] for user, last_page in records.items() if len(last_page) % size}
    fields = [f"{page} {user}" for user, count in counts.items() for page in range(count)]
    pages = iter(store.fields(period.pages_key(store.keys), fields))
    for user, count in counts.items():
        records[user] = b"".join([*filter(None, islice(pages, count)), records[user][:-1]])


def expiries(stored: Mapping[Period, float], changed: Records, now: float, retention: float) -> dict[Period, float]:
    """The periods that are to be kept, each with the time at which it expires.

    Of those that only a backfill has brought, the ones nearest to where it has got to are kept.
    """
    kept: dict[Period, float] = {}
    for log in LOGS.values():
        lifetime = log.kept if log is LINES else min(log.kept, retention)  # buyers never expire
        own = {each: stored.get(each) or max(each.end, now) + lifetime for each in changed if each.log is log}
        old = [each for each in own if each.end + lifetime <= now < own[each]]
        reached = max((each.number for each in old if changed[each]), default=0)
        surplus = set(sorted(old, key=lambda each: abs(each.number - reached))[MAX_OLD_PERIODS:])
        kept |= {each: expiry for each, expiry in own.items() if expiry > now and each not in surplus}
    return kept


def write(transaction: Transaction, stored: Records, changed: Records, kept: Mapping[Period, float]) -> int:
    """Returns how many bytes of records it writes."""
    keys = transaction.keys
    for period in stored.keys() - kept.keys():
        transaction.write("UNLINK", period.key(keys), period.pages_key(keys))
        transaction.write("HDEL", keys.periods, period.name)
    transaction.write_pairs("HSET", keys.periods, ((each.name, kept[each]) for each in kept if each not in stored))
    return sum(_write_period(transaction, each, stored.get(each, {}), changed[each]) for each in kept)


def _write_period(transaction: Transaction, period: Period, stored: dict[str, bytes], changed: dict[str, bytes]) -> int:
    log, last_pages, earlier_pages = period.log, changed.copy(), dict[str, bytes]()
    page_bytes = log.page_records * log.record.itemsize
    for user, records in changed.items():
        if len(records) > page_bytes or len(stored.get(user, b"")) > page_bytes:
            *earlier, last = log.pages(log.trimmed(records)) or [b""]
            last_pages[user] = last + bytes([len(earlier)]) if earlier else last
            pairs = zip_longest(log.pages(stored.get(user, b""))[:-1], earlier, fillvalue=b"")
            earlier_pages |= {f"{page} {user}": new for page, (old, new) in enumerate(pairs) if new != old}
    for key, values in (
        (period.key(transaction.keys), last_pages),
        (period.pages_key(transaction.keys), earlier_pages),
    ):
        transaction.write_pairs("HSET", key, compress(values.items(), values.values()))
        transaction.write_all("HDEL", key, compress(values, map(not_, values.values())))
    return sum(len(page) for page in chain(last_pages.values(), earlier_pages.values()))


def earliest_showings(store: Store) -> Iterator[dict[str, float]]:
    """Some users at a time, each with the time of their first showing in a period."""
    for period in (each for each in periods(store) if each.log is SHOWINGS):
        for found in batched(store.redis.hscan_iter(period.key(store.keys), count=100), 100, strict=False):
            _add_earlier_pages(store, period, records := {user.decode(): last_page for user, last_page in found})
            yield {user: float(np.frombuffer(own, SHOWINGS.record)["ts"].min()) for user, own in records.items()}
