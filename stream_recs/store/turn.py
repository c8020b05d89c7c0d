"""Writers take turns, and each turn's writes land whole or not at all.

The queue only saves wasted work: a writer that waits too long goes ahead. What makes a turn safe is WATCH on the
namespace's head, which every commit changes. A writer that read anything before another's commit cannot write.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any

import hiredis
import msgspec
import redis

from stream_recs.store.connection import Store
from stream_recs.store.layout import FORMAT

PATIENCE = 1  # seconds to wait for a writer that may have died in its turn
RECEIPTS = 20_000


class Conflict(Exception):
    """The turn's writes were refused, or their fate is unknown: the connection broke before Redis answered."""


class Head(msgspec.Struct):
    commit: int = 0  # the number of the last journal entry,
    token: str = ""  # and its random name, since a Redis that lost its last second gives numbers out again
    events: int = 0
    rejected: int = 0
    snapshot: int = 0  # the commit that the snapshot was taken at
    snapshot_bytes: int = 0
    journal_bytes: int = 0  # since then
    trending: int = 0  # the commit that the lists of what is popular now reflect
    similar: int = 0  # the same for the cached neighbours,
    similar_begun: int = 0  # and the latest commit from which any has been written
    co_rated: int = 0  # pairs in the stored rows of sums
    logged_records: int = 0  # what the log of co-ratings holds for them
    logged_pairs: int = 0
    logged_bytes: int = 0
    folds: int = 0  # how often it has been folded into them
    folding: int = 0  # how many of its records are being folded in,
    folded_below: int = 0  # and the first item whose row still lacks them


def read_head(fields: Mapping[bytes, bytes]) -> Head:
    return msgspec.convert({name.decode(): value.decode() for name, value in fields.items()}, Head, strict=False)


def current_head(store: Store) -> Head:
    return read_head(store.redis.hgetall(store.keys.head))


def open_queue(store: Store) -> None:
    """Let a namespace's first writer have its turn without waiting."""
    if store.redis.hsetnx(store.keys.head, "commit", 0):
        store.redis.rpush(store.keys.turn, b"")


class Turn:
    """Writes are queued here and sent by `finish`. Changes to `head` go with them."""

    def __init__(self, store: Store, connection: Any) -> None:
        self.store, self.keys, self._connection = store, store.keys, connection
        opening = ("BLPOP", self.keys.turn, PATIENCE), ("WATCH", self.keys.head), ("HGETALL", self.keys.head)
        *_, fields = self._exchange(opening)
        self.head = read_head(dict(zip(fields[::2], fields[1::2], strict=True)))
        self._head_before = msgspec.structs.asdict(self.head)
        self._writes: list[tuple[Any, ...]] = []
        self.finished = False

    def write(self, *command: Any) -> None:
        self._writes.append(command)

    def write_all(self, command: str, key: str, arguments: Iterable[Any]) -> None:
        """A command that takes any number of arguments, unless there are none."""
        if arguments := tuple(arguments):
            self.write(command, key, *arguments)

    def write_pairs(self, command: str, key: str, pairs: Iterable[tuple[Any, Any]]) -> None:
        self.write_all(command, key, chain.from_iterable(pairs))

    def save_settings(self) -> None:
        settings = self.store.settings
        fields = {"format": FORMAT, "model": settings.model, "similarity": settings.similarity}
        self.write_pairs("HSET", self.keys.now, (fields | {"settings": json.dumps(settings.shaping())}).items())

    def leave_receipt(self, token: str) -> None:
        self.write("LPUSH", self.keys.receipts, token)
        self.write("LTRIM", self.keys.receipts, 0, RECEIPTS - 1)

    def has_receipt(self, token: str) -> bool:
        return self.store.redis.lpos(self.keys.receipts, token) is not None

    def finish(self) -> None:
        head = msgspec.structs.asdict(self.head)
        self.write_pairs("HSET", self.keys.head, head.items() - self._head_before.items())
        self.finished = True  # even on a conflict: then two writers had the turn, and the other passes it on
        try:
            *_, results = self._exchange([("MULTI",), *self._writes, *self._passing_on(), ("EXEC",)])
        except (redis.ConnectionError, redis.TimeoutError):
            raise Conflict from None
        if results is None:
            raise Conflict
        for result in results:
            if isinstance(result, redis.RedisError):
                raise result

    def give_up(self) -> None:
        self._exchange([("UNWATCH",), *self._passing_on()])

    def _passing_on(self) -> list[tuple[Any, ...]]:
        return [("DEL", self.keys.turn), ("RPUSH", self.keys.turn, b"")]

    def _exchange(self, commands: Sequence[tuple[Any, ...]]) -> list[Any]:
        """As a pipeline does, at a fraction of its cost for each command."""
        try:
            self._connection.send_packed_command([b"".join(map(hiredis.pack_command, commands))], check_health=False)
            return [self._connection.read_response() for _ in commands]
        except BaseException:
            self._connection.disconnect()  # replies may be left unread
            raise


@contextmanager
def take_turn(store: Store) -> Iterator[Turn]:
    pool = store.redis.connection_pool
    with store.explained(), ExitStack() as stack:
        stack.callback(pool.release, connection := pool.get_connection())
        turn = Turn(store, connection)
        try:
            yield turn
        finally:
            if not turn.finished:
                with suppress(redis.RedisError):
                    turn.give_up()
