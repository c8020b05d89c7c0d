"""Finds the nodes of a Redis Cluster, with redis-py's map of its slots.

All the keys of a namespace's part are in one slot. So a part needs only a plain client, whose connections
go to that slot's primary. slot_clients.py has those.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.cluster import ClusterNode, NodesManager
from redis.crc import key_slot
from redis.exceptions import ClusterDownError, RedisClusterException, SlotNotCoveredError

FRESH_FOR = 0.25  # seconds for which the map is used before a node is asked for it again
NODE_TIMEOUT = 2.0  # seconds, after which the next node is asked

Host = tuple[str, int]


def is_a_node(client: redis.Redis) -> bool:
    """It asks with HELLO, which needs no rights."""
    try:
        reply = client.execute_command("HELLO")  # type: ignore[no-untyped-call]
    except redis.ResponseError:  # a proxy may not know the command
        return False
    return bool(_as_dict(reply).get(b"mode") == b"cluster")


class Cluster:
    """`options` are those of a connection to any node, without its host and port."""

    def __init__(self, hosts: list[Host], options: dict[str, Any]) -> None:
        self._hosts, self._lock = hosts, threading.Lock()
        timeouts = dict.fromkeys(("socket_connect_timeout", "socket_timeout"), NODE_TIMEOUT)
        self._options: dict[str, Any] = options | timeouts
        self._clients: dict[Host, redis.Redis] = {}
        with _as_redis_errors():
            nodes = [ClusterNode(*host) for host in hosts]  # type: ignore[no-untyped-call]
            self._map = NodesManager(nodes, from_url=True, **self._options)
        self._asked_at = time.monotonic()

    def primary(self, key: str) -> Host:
        """That of the key's slot."""
        node = self._nodes(key)[0]
        return node.host, node.port

    def healthy_replicas(self, key: str) -> int:
        """The map leaves out replicas that have failed, or have no copy yet."""
        return len(self._nodes(key)) - 1

    def primaries(self, through: redis.Redis) -> list[redis.Redis]:
        """A client for each working primary that a node knows of. The map would lack those that have no slots yet."""
        shards = through.execute_command("CLUSTER", "SHARDS")  # type: ignore[no-untyped-call]
        nodes = [_as_dict(node) for shard in shards for node in _as_dict(shard)[b"nodes"]]
        port = b"tls-port" if self._options.get("connection_class") is redis.SSLConnection else b"port"
        hosts = [
            ((node[b"endpoint"] or b"").decode() or self._hosts[0][0], node[port])
            for node in nodes
            if node[b"role"] == b"master" and node[b"health"] == b"online" and port in node
        ]
        return list(map(self._client, hosts))

    def close(self) -> None:
        self._map.close()
        for client in self._clients.values():
            client.close()

    def _client(self, host: Host) -> redis.Redis:
        if host not in self._clients:
            pool = redis.ConnectionPool(host=host[0], port=host[1], **self._options)
            self._clients[host] = redis.Redis.from_pool(pool)
        return self._clients[host]

    def _nodes(self, key: str) -> list[ClusterNode]:
        """The primary of the key's slot, and then its replicas."""
        slot = key_slot(key.encode())
        with self._lock, _as_redis_errors():
            if time.monotonic() > self._asked_at + FRESH_FOR:
                # The hosts in redis_url are asked last, in case every node has moved to another address.
                self._map.initialize(additional_startup_nodes_info=self._hosts, disconnect_startup_nodes_pools=False)
                self._asked_at = time.monotonic()
            self._map.get_node_from_slot(slot)  # raises if no node has it
            return self._map.slots_cache[slot]


@contextmanager
def _as_redis_errors() -> Iterator[None]:
    """The map's errors are no `RedisError`, and hide the one that says what is wrong."""
    try:
        yield
    except SlotNotCoveredError:
        raise ClusterDownError("no node serves one of its slots") from None
    except RedisClusterException as error:
        cause: BaseException | None = error
        while isinstance(cause, RedisClusterException):
            cause = cause.__cause__ or cause.__context__
        raise cause if isinstance(cause, redis.RedisError) else ClusterDownError(str(error)) from None


def _as_dict(reply: list[Any]) -> dict[bytes, Any]:
    return dict(zip(reply[::2], reply[1::2], strict=True))
