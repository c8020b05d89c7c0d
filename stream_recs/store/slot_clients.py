"""Plain Redis clients for the keys in one slot of a cluster.

While a slot is being moved, some of its keys are on each of two nodes. The old node answers ASK for a key that it does
not have. These clients never follow that, since the new node would take a key that has yet to arrive for one that does
not exist. They wait until the move is over.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial, partialmethod
from typing import Any

import redis
from redis.client import Pipeline
from redis.exceptions import MovedError

from stream_recs.store.cluster import Cluster
from stream_recs.store.refusals import SLOT_IS_MOVING

PATIENCE, PAUSE = 5.0, 0.05  # seconds to wait for a slot that is being moved, and between tries


def new_client(cluster: Cluster, key: str, options: dict[str, Any]) -> redis.Redis:
    """`key` is in the slot, and never exists."""
    kind = _TlsConnection if options.get("connection_class") is redis.SSLConnection else _Connection
    options = options | {"connection_class": kind, "cluster": cluster, "key": key}
    return _FollowingClient.from_pool(redis.ConnectionPool(**options))


class _Connection(redis.Connection):
    """Each time it connects, it does so to the node that is then the slot's primary."""

    def __init__(self, cluster: Cluster, key: str, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._find_primary = partial(cluster.primary, key)

    def connect_check_health(self, check_health: bool = True, retry_socket_connect: bool = True) -> None:
        if not self.is_connected:
            self.host, self.port = self._find_primary()
        super().connect_check_health(check_health, retry_socket_connect)


class _TlsConnection(_Connection, redis.SSLConnection):
    pass


class NodeClient(redis.Redis):
    """For a pool of one connection. It raises if the slot is not wholly on that connection's node."""

    def scan(self, *arguments: Any, **options: Any) -> Any:
        """SCAN names no key, so by itself it would silently leave out those that have gone to another node."""
        pipeline = self.pipeline()
        pipeline.type(self.connection_pool.connection_kwargs["key"])
        pipeline.scan(*arguments, **options)
        return pipeline.execute()[1]


class _FollowingClient(NodeClient):
    """It sends a command again if the slot has moved, or is moving. Redis has then not run it."""

    def execute_command(self, *command: Any, **options: Any) -> Any:
        return _following(self.connection_pool, partial(super().execute_command, *command, **options))

    def pipeline(self, transaction: bool = True, shard_hint: Any = None) -> Pipeline:
        return _FollowingPipeline(self.connection_pool, self.response_callbacks, transaction, shard_hint)

    def _on_one_node(self, method: str, *arguments: Any, **options: Any) -> Iterator[Any]:
        """A cursor means nothing to another node, so a scan raises rather than follow the slot."""
        shared = self.connection_pool
        self.type(shared.connection_kwargs["key"])  # waits for a move that has begun
        pool = redis.ConnectionPool(shared.connection_class, **shared.connection_kwargs)
        with NodeClient.from_pool(pool) as client:
            yield from getattr(client, method)(*arguments, **options)

    scan_iter = partialmethod(_on_one_node, "scan_iter")
    hscan_iter = partialmethod(_on_one_node, "hscan_iter")


class _FollowingPipeline(Pipeline):
    """The whole pipeline is sent again, so one that writes must be a transaction."""

    def execute(self, raise_on_error: bool = True) -> list[Any]:
        commands, execute = self.command_stack, super().execute
        if self.watching:
            return execute(raise_on_error)

        def send() -> list[Any]:
            self.command_stack = commands
            return execute(raise_on_error)

        return _following(self.connection_pool, send)


def _following[Reply](pool: redis.ConnectionPool, send: Callable[[], Reply]) -> Reply:
    give_up_at = time.monotonic() + PATIENCE
    while True:
        try:
            return send()
        except redis.RedisError as error:
            if isinstance(error, MovedError | redis.TimeoutError):
                pool.disconnect(inuse_connections=False)  # they lead to the same node
            if not isinstance(error, SLOT_IS_MOVING) or time.monotonic() > give_up_at:
                raise
        time.sleep(PAUSE)
