"""Closes stalled connections.

uvicorn has a timeout only between a reply and the next request's first byte, and no hook for others. So this reads the
state of its HTTP protocol, which is not public, and pyproject.toml pins its version.
"""

import asyncio
import heapq
import resource
import time
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

CLIENT_TIMEOUT = 30.0  # seconds for a client to send a request's headers, to send its body, or to read more of a reply
RESERVED_FILES = 128  # of the limit on open files: for Redis, Kafka and the dashboard's files
EVICTED_SHARE = 0.05  # of the connections are closed at a time, so that the search for them is rare


class Connection(HttpToolsProtocol):
    """Its state is polled every second or two, so a request pays nothing for the timeouts."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.waiting_since = time.monotonic()
        self._last_seen: tuple[object, bool, int] = (None, False, 0)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Near the limit on open files, first close the connections that have been stalled longest."""
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if limit != resource.RLIM_INFINITY and len(self.connections) >= max(limit - RESERVED_FILES, limit // 2):
            count = int(len(self.connections) * EVICTED_SHARE) + 1
            for connection in heapq.nsmallest(count, _waiting(self.server_state), attrgetter("waiting_since")):
                connection.transport.abort()
        super().connection_made(transport)

    @property
    def is_kept_alive(self) -> bool:
        """Whether it is between two requests, where uvicorn's own timeout applies."""
        return self.timeout_keep_alive_task is not None and not self._unsent_bytes

    @property
    def waits_for_client(self) -> bool:
        if self.cycle is None or self._unsent_bytes:
            return True
        if self.pipeline or self.flow.read_paused:  # the server has not yet handled all that the client sent
            return False
        return self.cycle.response_complete or self.cycle.more_body

    @property
    def _unsent_bytes(self) -> int:
        return self.transport.get_write_buffer_size()

    def update(self, now: float) -> None:
        """Restart the timeout for each request, but not for each byte, or a slow sender would never time out."""
        seen = (self.cycle, self.is_kept_alive, self._unsent_bytes)
        if seen != self._last_seen or not self.waits_for_client:
            self.waiting_since, self._last_seen = now, seen


def close_stalled(state: ServerState) -> None:
    now = time.monotonic()
    for connection in list(_waiting(state)):
        if not connection.is_kept_alive and now - connection.waiting_since > CLIENT_TIMEOUT:
            connection.transport.abort()


def _waiting(state: ServerState) -> Iterator[Connection]:
    now = time.monotonic()
    for connection in state.connections:
        assert isinstance(connection, Connection)
        connection.update(now)
        if connection.waits_for_client:
            yield connection
