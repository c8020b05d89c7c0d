"""Closes connections that keep the server waiting. uvicorn does that only between a reply and the next byte."""

import asyncio
import heapq
import resource
import time
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

CLIENT_PATIENCE = 30.0  # seconds for a client to send a request's headers, to send its body, or to take more of a reply
RESERVED_FILES = 128  # of the limit on open files: for Redis, Kafka and the dashboard's files
EVICTED_SHARE = 0.05  # of the connections, so that the search for the longest waits is rare


class Connection(HttpToolsProtocol):
    """Its state is looked at every second or two, which adds nothing to the path of a request."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.waiting_since = time.monotonic()
        self._last_seen: tuple[object, bool, int] = (None, False, 0)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Near the limit on open files, those that have waited longest make room."""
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
        if self.pipeline or self.flow.read_paused:  # the client has sent more than we have got to
            return False
        return self.cycle.response_complete or self.cycle.more_body

    @property
    def _unsent_bytes(self) -> int:
        return self.transport.get_write_buffer_size()

    def update(self, now: float) -> None:
        """A wait starts anew with each request, but not with each byte of one, or a trickle would last for ever."""
        seen = (self.cycle, self.is_kept_alive, self._unsent_bytes)
        if seen != self._last_seen or not self.waits_for_client:
            self.waiting_since, self._last_seen = now, seen


def close_stalled(state: ServerState) -> None:
    now = time.monotonic()
    for connection in list(_waiting(state)):
        if not connection.is_kept_alive and now - connection.waiting_since > CLIENT_PATIENCE:
            connection.transport.abort()


def _waiting(state: ServerState) -> Iterator[Connection]:
    now = time.monotonic()
    for connection in state.connections:
        assert isinstance(connection, Connection)
        connection.update(now)
        if connection.waits_for_client:
            yield connection
