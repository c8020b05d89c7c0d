"""A writer's one connection to Redis.

After a failover, two connections to the same address can lead to two servers with different histories. So a writer
reads and writes through a single connection, and one that breaks is never opened again: whatever was read through a
session came from the server that takes the session's writes.
"""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import redis

from stream_recs.store.address import SENTINEL_TIMEOUT, TIMEOUT
from stream_recs.store.connection import Store, View
from stream_recs.store.refusals import Disconnected
from stream_recs.store.slot_clients import NodeClient

ASK_EVERY, ASK_SILENT_DIRECTORY_EVERY = 1.0, 30.0  # seconds between asking which server is the primary
REPLICA_PATIENCE = 5.0  # seconds; longer than Sentinel takes to announce a replica that it has promoted
SKIP_SLOW_REPLICAS_FOR = 30.0

log = logging.getLogger(__name__)


class Session(View):
    """The same part as `store`. Threads may share it, and then wait for each other's commands.

    A hub's session has a session for each of its shards.
    """

    def __init__(self, store: Store, hub: Session | None = None) -> None:
        super().__init__(store)
        self.keys, self.index, self.hub = store.keys, store.index, hub or store.hub if store.index else self
        self._parts, self.has_saved_settings = [self], False
        self.name = secrets.token_hex(4)
        self._server: tuple[str, int] | None = None
        self._replicas, self._ask_at = 0, 0.0
        shared = store.redis.connection_pool
        timeout = max(shared.connection_kwargs.get("socket_timeout") or 0, TIMEOUT)  # it blocks to wait for its turn
        options = shared.connection_kwargs | {
            "redis_connect_func": self._refuse_to_reconnect,
            "socket_timeout": timeout,
        }
        pool = redis.BlockingConnectionPool(1, 6 * timeout, shared.connection_class, **options)  # type: ignore[no-untyped-call]
        self.redis = (NodeClient if self.on_cluster else redis.Redis).from_pool(pool)
        if self.on_cluster:
            store.redis.type(self.keys.lookup)  # waits for a move of the slot, which would end this session at once
        with self.connection():
            self._ask_directory()

    @property
    def server(self) -> tuple[str, int] | None:
        """The host and port that it is connected to."""
        return self._server

    def part(self, index: int) -> Session:
        return cast("Session", self.parts[index]) if index else self

    def _open_shard(self, number: int) -> Store:
        return Session(self._store.shards[number], self)

    def close(self) -> None:
        for part in self._parts:
            part.redis.close()

    @contextmanager
    def connection(self) -> Iterator[Any]:
        """The connection itself, which no other thread can use meanwhile."""
        connection = self.redis.connection_pool.get_connection()
        try:
            yield connection
        finally:
            self.redis.connection_pool.release(connection)

    def is_usable(self) -> bool:
        """Whether it is still open and, as far as the Sentinels or the cluster say, leads to the primary."""
        try:
            for part in cast("list[Session]", self._parts):
                with part.connection():
                    if time.monotonic() > part._ask_at:
                        part._ask_directory()
        except redis.RedisError, Disconnected:
            return False
        return True

    def wait_for_replicas(self) -> None:
        """Return once this part's replicas have what was written, or raise if one has taken over without it.

        Only Sentinels or a cluster can say which replicas there are. Without either, it returns at once.
        A primary that Sentinel has retired goes on taking writes for several seconds, and then throws them away.
        """
        give_up_at, skip_until = time.monotonic() + REPLICA_PATIENCE, self.address.skip_replicas_until
        while self._replicas and time.monotonic() > skip_until.get(self._server, 0):
            if self.redis.wait(self._replicas, 200) >= self._replicas:
                return
            self._ask_directory()
            if time.monotonic() > give_up_at:
                log.warning("a replica of Redis at %s is not keeping up, so a failover may lose events", self.address)
                skip_until[self._server] = time.monotonic() + SKIP_SLOW_REPLICAS_FOR

    def _ask_directory(self) -> None:
        if directory := self.address.directory:
            asked_at, were_silent = time.monotonic(), False
            try:
                if directory.primary(self.keys.lookup) != self._server:
                    raise Disconnected(f"Redis at {self.address} has a new primary")
                self._replicas = directory.healthy_replicas(self.keys.lookup)
            except redis.RedisError:  # while nothing answers, the primary stays the primary
                were_silent = time.monotonic() - asked_at > SENTINEL_TIMEOUT
            self._ask_at = time.monotonic() + (ASK_SILENT_DIRECTORY_EVERY if were_silent else ASK_EVERY)

    def _refuse_to_reconnect(self, connection: Any) -> None:
        if self._server:
            raise redis.ConnectionError("the connection was closed")
        connection.on_connect()
        self._server = getattr(connection, "host", ""), getattr(connection, "port", 0)
