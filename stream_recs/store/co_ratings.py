"""Co-rating sums in Redis, and each item's latest raters.

One rating changes up to 200 items' rows. So a commit only logs its shares, and the log is folded into the rows later,
many commits at once. An item's sums are its row plus what the log holds for it, and are read that way.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import cramjam
import numpy as np

from stream_recs.models import co_ratings as sums
from stream_recs.models.arrays import RATING_UNIT, Array, ranges
from stream_recs.settings import RATING_LIMIT
from stream_recs.store.connection import Store
from stream_recs.store.head import read_head
from stream_recs.store.transaction import Transaction

MAX_RATERS = 2000
ROWS_PER_READ = 64

# A rater's score is the second of the rating, then the rating itself in the low bits.
_RATING_BITS, _RATING_OFFSET = 18, RATING_LIMIT * RATING_UNIT


def log(turn: Transaction, changes: sums.RatingChanges, users: Sequence[str], item_users: Array) -> None:
    """Record what a commit does to the sums and the raters. `item_users` is each changed item's number of users."""
    if len(changes.shares):
        turn.write("RPUSH", turn.keys.co_ratings_log, changes.shares.tobytes())
        turn.head.logged_records += 1
        turn.head.logged_pairs += int(changes.shares["partners"].sum())
        turn.head.logged_bytes += changes.shares.nbytes

    touches = changes.touches
    added, removed = defaultdict[int, list[object]](list), defaultdict[int, list[object]](list)
    scores = touches["rated_at"].astype(np.int64) << _RATING_BITS | touches["rating"] + _RATING_OFFSET
    columns = touches["item"], changes.owners, scores, changes.standing
    for item, owner, score, stands in zip(*(column.tolist() for column in columns), strict=True):
        if stands:
            added[item].extend((score, users[owner]))
        else:
            removed[item].append(users[owner])
    for command, arguments_by_item in (("ZREM", removed), ("ZADD", added)):
        for item, arguments in arguments_by_item.items():
            turn.write(command, f"{turn.keys.raters}{item}", *arguments)
    for item in np.unique(touches["item"][item_users > MAX_RATERS]).tolist():
        turn.write("ZREMRANGEBYRANK", f"{turn.keys.raters}{item}", 0, -MAX_RATERS - 1)


def raters(store: Store, items: Array) -> tuple[list[bytes], Array, Array]:
    """The raters of each item end to end, their ratings, and how many each item has."""
    replies = []
    for start in range(0, len(items), ROWS_PER_READ):
        pipeline = store.redis.pipeline(transaction=False)
        for item in items[start : start + ROWS_PER_READ].tolist():
            pipeline.execute_command("ZRANGE", f"{store.keys.raters}{item}", 0, -1, "WITHSCORES")
        replies += pipeline.execute()
    flat = [value for reply in replies for value in reply]
    scores = np.array(list(map(float, flat[1::2]))).astype(np.int64)
    counts = np.array([len(reply) // 2 for reply in replies], np.int64)
    return flat[::2], (scores & (1 << _RATING_BITS) - 1) - _RATING_OFFSET, counts


class Log:
    """Records of the log, indexed by item."""

    def __init__(self, records: Sequence[bytes]) -> None:
        self.shares = np.frombuffer(b"".join(records), sums.SHARE)
        self.by_item = np.argsort(self.shares["item"].copy())
        self.items = self.shares["item"][self.by_item]

    def added_to(self, items: Array, skipping: int = 0) -> Array:
        """What the log adds to these items' sums, without its first `skipping` shares."""
        starts = np.searchsorted(self.items, items)
        chosen = self.by_item[ranges(starts, np.searchsorted(self.items, items, "right") - starts)]
        return sums.sums_of_shares(self.shares, chosen[chosen >= skipping])


def read_log(store: Store, records: int) -> list[bytes]:
    key = store.keys.co_ratings_log
    return [record for k in range(0, records, 20) for record in store.redis.lrange(key, k, min(k + 20, records) - 1)]


def read(store: Store, items: Array) -> Iterator[Array]:
    """The current sums of these distinct items, as one table for each few of them."""
    keys, log, read_at = store.keys, Log([]), None
    records: list[bytes] = []
    for start in range(0, len(items), ROWS_PER_READ):
        some = items[start : start + ROWS_PER_READ]
        while True:
            fields, rows = store.redis.pipeline().hgetall(keys.head).hmget(keys.co_ratings, some.tolist()).execute()
            head = read_head(fields)
            if head.folds == read_at and head.folding <= len(records):
                break
            # The log read next belongs to these rows only if no fold has ended by the time they are read again.
            records, read_at = read_log(store, head.logged_records), head.folds
            log = Log(records)
        folded = sum(map(len, records[: head.folding])) // sums.SHARE.itemsize
        done = some < head.folded_below
        yield sums.add_up(unpack(some, rows), log.added_to(some[done], folded), log.added_to(some[~done]))


def pack(row: Array) -> bytes:
    """One item's sums in 32 bits where they fit, compressed. The first byte is the width."""
    width = 4 if np.abs(row[sums.XX :]).max() < 2**31 else 8
    narrow = row.astype(f"<i{width}")
    narrow[sums.KEY] = np.diff(row[sums.KEY] & 0xFFFFFFFF, prepend=0)
    narrow[sums.XX :] *= row[sums.N] > 1  # most pairs share one rating, and then its products need not be kept
    return bytes([width]) + bytes(cramjam.lz4.compress_block(narrow.tobytes()))


def unpack(items: Array, rows: Sequence[bytes | None]) -> Array:
    tables = [np.empty((7, 0), np.int64)]
    for item, row in zip(items.tolist(), rows, strict=True):
        if row:
            table = (
                np.frombuffer(bytes(cramjam.lz4.decompress_block(row[1:])), f"<i{row[0]}")
                .reshape(7, -1)
                .astype(np.int64)
            )
            table[sums.KEY] = item << 32 | table[sums.KEY].cumsum()
            tables.append(table)
    table = np.concatenate(tables, axis=1)
    x, y = table[sums.X : sums.XX] * (table[sums.N] == 1)
    table[sums.XX :] += x * x, y * y, x * y
    return table
