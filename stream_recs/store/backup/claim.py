"""A restore's hold on one part of the namespace that it fills.

Until the part is opened, two keys keep everyone else out, however the restore ends:

- `read:now` names a format that no release reads, so lookups fail and no process opens the namespace.
- `head` is a string where writers need a hash, so those that were already running cannot take a turn. The string is
  the restore's token. Each transaction checks it, so of two restores into one namespace only the later goes on.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import redis

from stream_recs.store.backup import values
from stream_recs.store.layout import UNFINISHED_RESTORE
from stream_recs.store.session import Session
from stream_recs.store.transaction import Command, Transaction

UNFINISHED = UNFINISHED_RESTORE.encode()
STAGED = b":restoring"  # ends the names under which the real `head` and `read:now` wait
CLAIMED_SHARDS = "claimed shards"  # a field of `read:now`: how many shards unfinished restores may have written to
MAX_ROWS = 2000  # in one transaction, beside values.PAGE_BYTES


class Claim(Transaction):
    """The store's functions can write through it as through any transaction. It can be finished again and again."""

    def __init__(self, part: Session, token: str) -> None:
        super().__init__(part, token, head_fields=[])
        self._redis, self.guards = part.redis, (self.keys.head.encode(), self.keys.now.encode())
        self._staged = {name: key + STAGED for key in self.guards for name in (key, key.decode())}
        self._size = self._rows = 0

    def stored_format(self) -> bytes | None:
        found: bytes | None = self._redis.hget(self.keys.now, "format")
        return found

    def claimed_shards(self) -> int:
        return int(self._redis.hget(self.keys.now, CLAIMED_SHARDS) or 0)

    def is_held(self, client: Any = None) -> bool:
        client = self._redis if client is None else client
        return bool(client.type(self.keys.head) == b"string" and client.get(self.keys.head) == self.token.encode())

    def close_to_others(self, shards: int, is_allowed: Callable[[Any], bool]) -> None:
        """`is_allowed` is asked once the part is watched, and is given the client that watches it."""
        with self._guarded(is_allowed, *self.guards) as pipeline:
            pipeline.set(self.keys.head, self.token).unlink(self.keys.now)
            pipeline.hset(self.keys.now, mapping={"format": UNFINISHED, CLAIMED_SHARDS: shards})

    def add(self, page: values.Page) -> None:
        """Queue a page, and send what is queued if that is now a transaction's worth."""
        self.writes += values.commands_for(page, values.key_of(page.key, self.keys))
        self._size, self._rows = self._size + page.size(), self._rows + len(page.rows) + 1
        if self._size >= values.PAGE_BYTES or self._rows >= MAX_ROWS:
            self.finish()

    def finish(self) -> None:
        if self.writes:
            self._send([(command, self._staged.get(key, key), *rest) for command, key, *rest in self.writes])
        self.writes, self._size, self._rows = [], 0, 0

    def open(self) -> None:
        """Open the part to lookups and writers, in one step."""
        renames = [("RENAME", key + STAGED, key) for key in self.guards]
        self._send([*renames, ("UNLINK", self.keys.turn), ("RPUSH", self.keys.turn, b"")])
        self.store.wait_for_replicas()

    def drop(self) -> None:
        """Leave nothing of a part that has been cleared, and is not needed."""
        self._send([("UNLINK", *self.guards, self.keys.turn)])

    def _send(self, commands: Sequence[Command]) -> None:
        with self._guarded(self.is_held, self.keys.head) as pipeline:
            for command in commands:
                pipeline.execute_command(*command)

    @contextmanager
    def _guarded(self, is_allowed: Callable[[Any], bool], *watched: str | bytes) -> Iterator[Any]:
        with self._redis.pipeline() as pipeline:
            pipeline.watch(*watched)
            if not is_allowed(pipeline):
                raise redis.WatchError
            pipeline.multi()
            yield pipeline
            pipeline.execute()
