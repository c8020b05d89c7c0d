"""Fills an empty namespace from a dump.

Until the last transaction, two keys keep everyone else out, however the restore ends:

- `read:now` names a format that no release reads, so lookups fail and no process opens the namespace.
- `head` is a string where writers need a hash, so those that were already running cannot take a turn. The string is
  this restore's token. Each transaction checks it, so of two restores into one namespace only the later goes on.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import redis

from stream_recs.errors import Incompatible, Unavailable
from stream_recs.settings import Settings
from stream_recs.store.backup import file, values
from stream_recs.store.backup.file import Header
from stream_recs.store.connection import Store
from stream_recs.store.layout import UNFINISHED_RESTORE
from stream_recs.store.offsets import stored_offsets
from stream_recs.store.session import Session

UNFINISHED = UNFINISHED_RESTORE.encode()
STAGED = b":restoring"  # ends the names under which the real `head` and `read:now` wait
MAX_ROWS = 2000  # in one transaction, beside values.PAGE_BYTES

Command = tuple[Any, ...]


class Restored(NamedTuple):
    header: Header
    sources: list[str]  # that have an offset


class _Target(Store):
    """Opens a namespace whatever it holds."""

    def adopt_settings(self) -> bool:
        return False


def restore(settings: Settings, path: Path) -> Restored:
    # A session never reconnects, so a failover cannot leave the data split between two servers.
    with (
        file.opened(path) as dump,
        closing(_Target(settings)) as store,
        store.explained(),
        closing(Session(store)) as session,
    ):
        session.refuse_eviction()
        job = _Restore(session)
        try:
            job.claim()
            job.clear()
            job.write(dump.pages())
            dump.verify()  # in case the file was written to meanwhile
            job.finish(dump.header.namespace)
        except redis.WatchError:
            raise Unavailable(
                f"the restore of namespace {settings.namespace!r} stopped, because the connection to Redis at "
                f"{store.address} broke or another process wrote to the namespace: run it again"
            ) from None
        except redis.exceptions.OutOfMemoryError:
            with suppress(redis.RedisError):
                job.free_memory()
            raise
        session.wait_for_replicas()
        return Restored(dump.header, list(stored_offsets(session)))


class _Restore:
    def __init__(self, session: Session) -> None:
        self._store, self._redis, self._keys = session, session.redis, session.keys
        self._token = secrets.token_hex(8).encode()
        self._head, self._now = self._keys.head.encode(), self._keys.now.encode()

    def claim(self) -> None:
        """Close the namespace to others, unless it has data. What an unfinished restore left does not count."""
        before = self._state()
        if before[0] != UNFINISHED and (before[0] or any(self._other_keys())):
            raise Incompatible(
                f"namespace {self._store.settings.namespace!r} in Redis at {self._store.address} already has data: "
                "restore into another with --namespace, or delete its keys first"
            )
        with self._redis.pipeline() as pipeline:
            pipeline.watch(self._head, self._now)
            if self._state(pipeline) != before:
                raise redis.WatchError
            pipeline.multi()
            pipeline.set(self._head, self._token).unlink(self._now).hset(self._now, "format", UNFINISHED).execute()

    def clear(self) -> None:
        for keys in filter(None, self._other_keys()):
            self._transact([("UNLINK", *keys)])

    def write(self, pages: Iterable[values.Page]) -> None:
        commands, size, rows = list[Command](), 0, 0
        for page in pages:
            key = values.key_prefix(self._store) + page.key
            commands += values.commands_for(page, key + STAGED if key in (self._head, self._now) else key)
            size, rows = size + page.size(), rows + len(page.rows) + 1
            if size >= values.PAGE_BYTES or rows >= MAX_ROWS:
                self._transact(commands)
                commands, size, rows = [], 0, 0
        self._transact(commands)

    def finish(self, dumped_as: str) -> None:
        """Open the namespace to lookups and writers, in one step."""
        keys = self._keys
        commands: list[Command] = [("RENAME", key + STAGED, key) for key in (self._head, self._now)]
        if dumped_as != self._store.settings.namespace and self._redis.hlen(keys.forgotten):
            commands.append(("SADD", keys.ancestors, dumped_as))  # tombstones are hashed with that name
        self._transact([*commands, ("UNLINK", keys.turn), ("RPUSH", keys.turn, b"")])

    def free_memory(self) -> None:
        """Do not leave a server full that others may share. It then refuses transactions, so this uses none."""
        for keys in filter(None, self._other_keys()):
            if self._state() != (UNFINISHED, self._token):
                return
            self._redis.unlink(*keys)

    def _transact(self, commands: Sequence[Command]) -> None:
        with self._redis.pipeline() as pipeline:
            pipeline.watch(self._head)
            if self._owner(pipeline) != self._token:
                raise redis.WatchError
            pipeline.multi()
            for command in commands:
                pipeline.execute_command(*command)
            pipeline.execute()

    def _state(self, client: Any = None) -> tuple[bytes | None, bytes | None]:
        """The stored format, and the token of the restore that has claimed the namespace."""
        client = self._redis if client is None else client
        return client.hget(self._now, "format"), self._owner(client)

    def _owner(self, client: Any) -> bytes | None:
        token: bytes | None = client.get(self._head) if client.type(self._head) == b"string" else None
        return token

    def _other_keys(self) -> Iterator[list[bytes]]:
        """All the state but `head` and `read:now`, which an idle writer makes even in a namespace with no data."""
        for keys in values.scan_keys(self._store):
            yield [key for key, _ in keys if key not in (self._head, self._now)]
