"""Makes a lookup for every user, in calls so short that other lookups hardly wait. It only reads."""

import sqlite3
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice

from stream_recs.errors import Unavailable
from stream_recs.store.connection import Store
from stream_recs.store.session import Session

SCAN_COUNT = 100
BURST = 0.0005  # seconds of Redis's time that one pipeline should take
MAX_PIPELINE = 64  # lookups

Call = tuple[str, *tuple[str | bytes, ...]]  # a Lua function's name, and its arguments


def lookups(store: Store, call_for: Callable[[str], Call]) -> Generator[tuple[str, bytes]]:
    """Each user, once and in order of id, with the reply to their call. Redis is left idle at least half the time."""
    size = 1  # of each shard's pipeline
    with store.explained(), closing(_users(store)) as users:
        while some := list(islice(users, size * len(store.shards))):
            sent_at, replies, busy = time.monotonic(), dict[str, bytes](), 0.0
            for shard, own in store.by_shard(some).items():
                found, seconds = _pipelined(shard, own, call_for)
                replies.update(found)
                busy += seconds
            yield from ((user, replies[user]) for user in some if user in replies)
            size = max(1, min(int(len(some) * BURST / max(busy, 1e-6)), 2 * size, MAX_PIPELINE))
            if (rest := sent_at + 2 * busy - time.monotonic()) > 0:
                time.sleep(rest)


def _pipelined(
    shard: Store, users: Sequence[str], call_for: Callable[[str], Call]
) -> tuple[list[tuple[str, bytes]], float]:
    """The replies for those who have not been forgotten or merged since the scan, and the seconds that Redis took.

    Redis's own clock times them, so that a slow network does not shrink the pipelines.
    """
    pipeline = shard.redis.pipeline(transaction=False).time()
    for user in users:
        function, *arguments = call_for(user)
        pipeline.execute_command("FCALL_RO", function, 1, shard.keys.lookup, *arguments)
        pipeline.hexists(shard.keys.profiles, user)
    began, *replies, ended = pipeline.time().execute()
    found = zip(users, replies[::2], replies[1::2], strict=True)
    busy = ended[0] - began[0] + (ended[1] - began[1]) / 1e6
    return [(user, reply) for user, reply, exists in found if exists], min(busy, 1)  # the clock may have been set


def _users(store: Store) -> Generator[str]:
    """A scan may give a field twice, so the ids pass through a table, which SQLite keeps on disk once it is large."""
    try:
        with closing(sqlite3.connect("")) as database:  # with no name it is temporary
            database.execute("CREATE TABLE users (id BLOB)")
            for shard in store.shards:
                database.executemany("INSERT INTO users VALUES (?)", zip(_scan(shard)))
            yield from (user.decode() for (user,) in database.execute("SELECT id FROM users GROUP BY id ORDER BY id"))
    except sqlite3.OperationalError as error:
        raise Unavailable(f"cannot sort the users' ids ({error}): set TMPDIR to a folder with room") from None


def _scan(shard: Store) -> Iterator[bytes]:
    """A cursor means nothing to another server, so the scan uses a connection that no failover can move."""
    with closing(Session(shard)) as session:
        found = session.redis.hscan_iter(shard.keys.profiles, count=SCAN_COUNT)
        while users := [user for user, _ in islice(found, SCAN_COUNT)]:
            are_blank = session.redis.smismember(shard.keys.blank_profiles, users)
            yield from (user for user, is_blank in zip(users, are_blank, strict=True) if not is_blank)
