"""Co-rating sums in Redis: a row of sums for each item, and a log of the changes that the rows do not yet hold.

One rating changes up to 200 items' rows. So a commit only logs its terms, and the log is compacted into the rows later,
many commits at once. An item's sums are its row plus what the log holds for it, and are read that way.
"""

import math
import struct
import threading
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from stream_recs.models import co_ratings as sums
from stream_recs.models.arrays import Array, grown, ranges
from stream_recs.models.co_ratings import KEY, XX, N, X
from stream_recs.store.compression import compressed, expanded
from stream_recs.store.connection import Store
from stream_recs.store.head import Head, read_head
from stream_recs.store.migrations import format_1
from stream_recs.store.transaction import Transaction

ROWS_PER_READ = 64
RECORDS_PER_READ = 20
FEW_ITEMS = 32  # NumPy finds so few in the log fastest by a pass for each, which it does only when told to sort

# A row is this header, and then its table, compressed. The header holds a 0, the width of the table's integers in
# bytes, and the number of hundredths that its ratings are counted in: 50 for half stars.
ROW_HEADER = struct.Struct("<xBI")


class Log:
    """Records of the log, indexed by item for a compaction."""

    def __init__(self, records: Sequence[bytes]) -> None:
        self.terms = np.frombuffer(b"".join(records), sums.TERM)
        self.by_item = np.argsort(self.terms["item"].copy())
        self.items = self.terms["item"][self.by_item]

    def terms_of(self, items: Array) -> Array:
        """The places of these items' terms."""
        starts = np.searchsorted(self.items, items)
        places: Array = self.by_item[ranges(starts, np.searchsorted(self.items, items, "right") - starts)]
        return places


class LogCopy:
    """A reader's copy of the log. One that is kept between reads fetches only the records that are new."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._terms = np.zeros(0, sums.TERM)  # with room to spare
        self._items = np.zeros(0, np.int32)  # of the terms, apart so that they are quick to search
        self._clear()

    def _clear(self) -> None:
        self.head = Head()  # as of the last catching up
        self._starts = [0]  # where each record's terms begin, and last where they all end
        self._last_record = b""

    def belongs_with(self, head: Head) -> bool:
        return head.compactions == self.head.compactions and head.compacting < len(self._starts)

    def catch_up(self, store: Store, head: Head) -> None:
        held = len(self._starts) - 1
        if held and head.compactions == self.head.compactions:
            # The last record is read again, since Redis may have lost it in a failover and logged another.
            records = read_log(store, head.logged_records, held - 1)
            if records[:1] == [self._last_record]:
                return self._extend(records[1:], head)
        self._clear()
        return self._extend(read_log(store, head.logged_records), head)

    def _extend(self, records: Sequence[bytes], head: Head) -> None:
        terms, start = np.frombuffer(b"".join(records), sums.TERM), self._starts[-1]
        if (end := start + len(terms)) > len(self._terms):
            self._terms, self._items = grown(self._terms, end * 3 // 2), grown(self._items, end * 3 // 2)
        self._terms[start:end], self._items[start:end] = terms, terms["item"]
        for record in records:
            self._starts.append(self._starts[-1] + len(record) // sums.TERM.itemsize)
            self._last_record = record
        self.head = head

    def sums_of(self, items: Array, head: Head) -> Array:
        """What these items' rows lack, as of a head that the log belongs with."""
        logged, wanted = self._items[: self._starts[-1]], items.astype(np.int32)
        places = np.flatnonzero(np.isin(logged, wanted, kind="sort" if len(items) < FEW_ITEMS else None))
        is_compacted = (places < self._starts[head.compacting]) & (self._items[places] < head.compacted_below)
        return sums.sums_of_terms(self._terms, places[~is_compacted])


def append_to_log(transaction: Transaction, terms: Array) -> None:
    if len(terms):
        transaction.write("RPUSH", transaction.keys.co_ratings_log, terms.tobytes())
        transaction.head.logged_records += 1
        transaction.head.logged_pairs += int(terms["partners"].sum())
        transaction.head.logged_bytes += terms.nbytes


def trim_log(transaction: Transaction, records: int, terms: Array) -> None:
    """Drop the log's first records, which hold these terms."""
    transaction.write("LTRIM", transaction.keys.co_ratings_log, records, -1)
    transaction.head.logged_records -= records
    transaction.head.logged_pairs -= int(terms["partners"].sum())
    transaction.head.logged_bytes -= terms.nbytes


def read_log(store: Store, records: int, start: int = 0) -> list[bytes]:
    pages = (range(records)[first : first + RECORDS_PER_READ] for first in range(start, records, RECORDS_PER_READ))
    return [record for page in pages for record in store.redis.lrange(store.keys.co_ratings_log, page[0], page[-1])]


def read_all_shards(store: Store, items: Array, logs: Mapping[int, LogCopy] | None = None) -> Iterator[Array]:
    """As `read`, over all the users of a namespace. `logs` has a copy of each shard's log, by the shard's index."""
    shares = [read(shard, items, None if logs is None else logs[shard.index]) for shard in store.shards]
    for tables in zip(*shares, strict=True):
        yield sums.add_up(*tables) if len(tables) > 1 else tables[0]


def read(store: Store, items: Array, log: LogCopy | None = None) -> Iterator[Array]:
    """The current sums of these distinct items over one shard's users, as one table for each few of them."""
    keys, log, has_caught_up = store.keys, log or LogCopy(), False
    for first in range(0, len(items), ROWS_PER_READ):
        some = items[first : first + ROWS_PER_READ]
        with log.lock:
            while True:
                fields, rows = store.redis.pipeline().hgetall(keys.head).hmget(keys.co_ratings, some.tolist()).execute()
                head = read_head(fields)
                # The log belongs with the rows only if no compaction has ended by the time that they are read again.
                if log.belongs_with(head) and (has_caught_up or log.head.token == head.token):
                    break
                log.catch_up(store, head)
                has_caught_up = True
            logged = log.sums_of(some, head)
        yield sums.add_up(unpack(some, rows), logged)


def read_rows(store: Store, items: Array) -> list[bytes | None]:
    return store.fields(store.keys.co_ratings, items.tolist())


def write_rows(transaction: Transaction, rows: Mapping[int, bytes]) -> None:
    """An empty row is deleted."""
    transaction.write_pairs("HSET", transaction.keys.co_ratings, (pair for pair in rows.items() if pair[1]))
    transaction.write_all("HDEL", transaction.keys.co_ratings, (item for item, row in rows.items() if not row))


def remove_rows(transaction: Transaction, items: Sequence[int], item_count: int) -> None:
    """The rows are not read, so each is taken to hold an equal share of the pairs of all `item_count` items."""
    transaction.write_all("HDEL", transaction.keys.co_ratings, items)
    transaction.head.co_rated -= transaction.head.co_rated * len(items) // max(item_count, len(items), 1)


def common_unit(rows: Sequence[bytes | None], unit: int) -> int:
    """The largest number of hundredths that divides `unit` and every rating in these rows."""
    return math.gcd(unit, *(_unit_of(row) for row in rows if row))


def pack(table: Array, starts: Array, unit: int) -> list[bytes]:
    """A row for each run of a table, whose keys are the other items and whose ratings are counted in `unit`."""
    table = table[:, : starts[-1]]
    largest = max(table[: sums.XY].max(initial=0), -table[X:XX].min(initial=0))  # Σxy is within Σx² or Σy²
    width = next(width for width in (2, 4, 8) if largest < 1 << 8 * width - 1)
    narrow, firsts = table.astype(f"<i{width}"), starts[:-1][np.diff(starts) > 0]
    narrow[KEY, 1:] -= narrow[KEY, :-1].copy()  # gaps compress better than numbers
    narrow[KEY, firsts] = table[KEY, firsts]
    narrow[XX:] *= narrow[N] > 1  # most pairs share one rating, and then its products need not be kept
    header, runs = ROW_HEADER.pack(width, unit), np.split(narrow, starts[1:-1], axis=1)
    rows = compressed((run.tobytes() for run in runs), width)
    return [header + row if run.size else b"" for run, row in zip(runs, rows, strict=True)]


def unpack(items: Array, rows: Sequence[bytes | None], unit: int = 1) -> Array:
    """One table of these items' rows, with the ratings counted in `unit`."""
    stored = [(item, _integers(row), _unit_of(row)) for item, row in zip(items.tolist(), rows, strict=True) if row]
    table, start = np.empty((7, sum(len(integers) for _, integers, _ in stored) // 7), np.int64), 0
    for item, integers, own_unit in stored:
        run = table[:, start : (start := start + len(integers) // 7)]
        run[:] = integers.reshape(7, -1)
        run[KEY] = item << 32 | run[KEY].cumsum()
        if own_unit != unit:
            run[X:XX] *= own_unit // unit
            run[XX:] *= (own_unit // unit) ** 2
    x, y = table[X:XX] * (table[N] == 1)
    table[XX:] += x * x, y * y, x * y
    return table


def _integers(row: bytes) -> Array:
    if row[0] in format_1.ROW_WIDTHS:
        return format_1.co_rating_row(row)
    width, _ = ROW_HEADER.unpack_from(row)
    return np.frombuffer(expanded(row[ROW_HEADER.size :], width), f"<i{width}")


def _unit_of(row: bytes) -> int:
    return 1 if row[0] in format_1.ROW_WIDTHS else ROW_HEADER.unpack_from(row)[1]
