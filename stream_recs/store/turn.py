"""Writers take turns, and each turn's writes land whole or not at all.

The queue only saves wasted work: a writer that waits too long goes ahead. What makes a turn safe is WATCH on the
namespace's head, which every commit changes. A writer that read anything before another's commit cannot write.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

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

    def __init__(self, store: Store, pipeline: Any) -> None:
        self.store, self.keys, self._pipeline = store, store.keys, pipeline
        pipeline.watch(self.keys.head)
        self.head = read_head(pipeline.hgetall(self.keys.head))
        self._head_before = msgspec.structs.asdict(self.head)
        self.finished = False
        pipeline.multi()

    def write(self, command: str, key: str, *arguments: Any) -> None:
        self._pipeline.execute_command(command, key, *arguments)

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
        _pass_on(self._pipeline, self.keys.turn)
        self.finished = True  # even on a conflict: then two writers had the turn, and the other passes it on
        self._pipeline.execute()


@contextmanager
def take_turn(store: Store) -> Iterator[Turn]:
    turn = None
    with store.explained(), store.redis.pipeline() as pipeline:
        store.redis.blpop(store.keys.turn, PATIENCE)
        try:
            yield (turn := Turn(store, pipeline))
        except redis.WatchError:
            raise Conflict from None
        finally:
            if not (turn and turn.finished):
                with suppress(redis.RedisError):
                    _pass_on(store.redis.pipeline(), store.keys.turn).execute()


def _pass_on(pipeline: Any, key: str) -> Any:
    return pipeline.delete(key).rpush(key, b"")
