"""Lookups for an event loop, pipelined on one connection, or in a cluster on one for each part of the namespace.

This is hand-written because it is measurably faster. With 16 clients, the HTTP API serves 26 to 47% more lists a second
than with `redis.asyncio`, with which a list costs the server 70% more CPU. redis-py still opens the connection.
"""

import asyncio
import re
import time
from collections import deque
from typing import Any

import hiredis
import redis.asyncio
from redis.connection import DefaultParser
from redis.exceptions import MovedError

from stream_recs.errors import Unavailable
from stream_recs.store.connection import Store
from stream_recs.store.packing import pack
from stream_recs.store.refusals import SLOT_IS_MOVING
from stream_recs.store.slot_clients import PAUSE

TIMEOUT = 2.0  # seconds without a reply, after which Redis is assumed to hang

# Errors after which the store installs the functions again, or finds out how many shards there are.
MENDED_BY_THE_STORE = re.compile("Function not found|stream-recs: wrong key")


class _Protocol(asyncio.Protocol):
    """Redis replies in order, so each reply belongs to the oldest waiting call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport, self._loop = transport, asyncio.get_running_loop()
        self._replies = hiredis.Reader()
        self._waiting: deque[asyncio.Future[Any]] = deque()
        transport.set_protocol(self)
        self._watch(None)

    def call(self, command: tuple[Any, ...]) -> asyncio.Future[Any]:
        self.transport.write(pack(command))
        self._waiting.append(reply := self._loop.create_future())
        return reply

    def data_received(self, data: bytes) -> None:
        self._replies.feed(data)
        while (reply := self._replies.gets()) is not False:
            if not (call := self._waiting.popleft()).cancelled():
                call.set_result(reply)

    def abandon(self, reply: Any) -> None:
        """Give every waiting call this reply, and close the connection."""
        while self._waiting:
            if not (call := self._waiting.popleft()).cancelled():
                call.set_result(reply)
        self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        for call in self._waiting:
            if not call.cancelled():
                call.set_exception(redis.ConnectionError("it stopped answering"))

    def _watch(self, oldest_before: asyncio.Future[Any] | None) -> None:
        """Abort if the same call is the oldest at two checks. That is much cheaper than a timer for each call."""
        oldest = self._waiting[0] if self._waiting else None
        if oldest and oldest is oldest_before:
            self.transport.abort()
        elif not self.transport.is_closing():
            self._loop.call_later(TIMEOUT, self._watch, oldest)


class Pipeline:
    """For a store that has a `redis_url`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._links: dict[object, _Link] = {}  # by the client that a part has, which parts on one server share

    async def lookup(self, function: str, *arguments: str | bytes | int, user: str | None = None) -> bytes:
        """As `Store.lookup`."""
        store = self.store  # until a namespace has saved its number of shards, `shard_of` would block to ask for it
        part = store.shard_of(user) if user is not None and store.has_saved_settings else store
        link = self._links.get(part.redis) or self._links.setdefault(part.redis, _Link(part))
        give_up_at = 0.0
        while True:
            try:
                protocol = link.open_protocol() or await link.connect()
                reply = await protocol.call(("FCALL_RO", function, 1, part.keys.lookup, *arguments))
            except redis.RedisError as error:
                raise store.explain(error) from None
            if isinstance(reply, bytes):
                return reply
            if MENDED_BY_THE_STORE.search(str(reply)):
                return await asyncio.to_thread(store.lookup, function, *arguments, user=user)
            refusal = DefaultParser.parse_error(str(reply))  # type: ignore[no-untyped-call]
            if isinstance(refusal, MovedError):
                protocol.abandon(reply)
            give_up_at = give_up_at or time.monotonic() + TIMEOUT
            if not isinstance(refusal, SLOT_IS_MOVING) or time.monotonic() > give_up_at:
                raise store.explain(refusal)
            await asyncio.sleep(PAUSE)

    async def aclose(self) -> None:
        for link in self._links.values():
            await link.aclose()


class _Link:
    """The connection to a part's primary, which is opened again when it breaks."""

    def __init__(self, part: Store) -> None:
        self.store, self._key = part.hub, part.keys.lookup
        self._connection: Any = None
        self._resets = 0  # the store's count when the connection was made
        self._connecting = asyncio.Lock()
        self._protocol: _Protocol | None = None

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.disconnect(nowait=True)

    def open_protocol(self) -> _Protocol | None:
        is_open = self._protocol and not self._protocol.transport.is_closing()
        return self._protocol if is_open and self._resets == self.store.resets else None

    async def connect(self) -> _Protocol:
        try:
            async with asyncio.timeout(TIMEOUT), self._connecting:
                if protocol := self.open_protocol():
                    return protocol
                await self.aclose()
                self._resets = self.store.resets
                url = await asyncio.to_thread(self.store.address.server_url, self._key)
                pool: Any = redis.asyncio.ConnectionPool.from_url(url, protocol=2)
                self._connection = pool.make_connection()
                await self._connection.connect()  # with the URL's TLS, password and database
                # redis-py has no public way to reach the transport, so pyproject.toml pins its version.
                self._protocol = _Protocol(self._connection._writer.transport)
                return self._protocol
        except TimeoutError:
            raise Unavailable(f"Redis at {self.store.address} does not answer") from None
