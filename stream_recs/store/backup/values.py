"""Lists a namespace's keys, and reads and writes their values in pages small enough not to hold up lookups."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, get_args

import msgspec

from stream_recs.store.connection import Store
from stream_recs.store.refusals import foreign_key

KeyType = Literal["string", "hash", "set", "zset", "list", "stream"]
Row = tuple[bytes, ...]

KEYS_PER_SCAN = 1000
KEYS_AT_ONCE = 16  # whose pages share a round trip
PAGE_BYTES = 256 << 10
# The rows in a key's first page, and the most in any. Members of sets are short. One row of the other types may have a
# megabyte, and in a list or a stream the last page says little about the next.
PAGE_ROWS = {"set": (250, 500), "zset": (250, 500), "hash": (4, 1000), "list": (1, 64), "stream": (1, 64)}


class Page(msgspec.Struct, array_like=True):
    """Part of a key's value.

    A row is a hash's (field, value), a sorted set's (member, score), a stream's (id, field, value, ...), or (value,).
    """

    key: bytes  # without the namespace and its colon
    type: KeyType
    is_first: bool
    rows: list[Row]

    def size(self) -> int:
        return len(self.key) + sum(map(len, chain.from_iterable(self.rows)))


def key_prefix(store: Store) -> bytes:
    return f"{store.settings.namespace}:".encode()


def scan_keys(store: Store) -> Iterator[list[tuple[bytes, str]]]:
    """The keys that hold state, with their types: a list for each SCAN, which may be empty or repeat a key.

    The queue of writers and their heartbeats are not state. Nor is a key that expires, such as a lease or an upload.
    """
    transient, cursor = {store.keys.turn.encode(), store.keys.heartbeats.encode()}, None
    while cursor != 0:
        cursor, found = store.redis.scan(cursor or 0, key_prefix(store) + b"*", KEYS_PER_SCAN)
        keys, pipeline = list(set(found) - transient), store.redis.pipeline(transaction=False)
        for key in keys:
            pipeline.type(key).ttl(key)
        replies = pipeline.execute()
        yield [(key, of.decode()) for key, of, ttl in zip(keys, replies[::2], replies[1::2], strict=True) if ttl == -1]


def read_pages(store: Store, keys: list[tuple[bytes, str]]) -> Iterator[Page]:
    """All of these keys' values. Each key's pages come in order, among those of other keys."""
    prefix = key_prefix(store)
    for key, key_type in keys:
        if key_type not in get_args(KeyType):
            raise foreign_key(ascii(key.decode(errors="replace")), store.address)
    for first in range(0, len(keys), KEYS_AT_ONCE):
        cursors = [_Cursor(key, key_type) for key, key_type in keys[first : first + KEYS_AT_ONCE]]
        while cursors := [cursor for cursor in cursors if not cursor.is_done]:
            pipeline = store.redis.pipeline(transaction=False)
            for cursor in cursors:
                cursor.request(pipeline)
            for cursor, reply in zip(cursors, pipeline.execute(), strict=True):
                page = Page(cursor.key.removeprefix(prefix), cursor.type, cursor.position is None, cursor.read(reply))
                cursor.fit_count(page)
                yield page


def commands_for(page: Page, key: bytes) -> list[tuple[Any, ...]]:
    """What writes a page under this key. A first page starts the key afresh, since a scan may have met it twice."""
    commands: list[tuple[Any, ...]] = [("UNLINK", key)] if page.is_first else []
    if page.type == "stream":
        commands += [("XADD", key, *row) for row in page.rows]
    elif page.rows:
        name = {"string": "SET", "hash": "HSET", "set": "SADD", "zset": "ZADD", "list": "RPUSH"}[page.type]
        rows = [row[::-1] for row in page.rows] if page.type == "zset" else page.rows
        commands.append((name, key, *chain.from_iterable(rows)))
    return commands


@dataclass
class _Cursor:
    """How far one key has been read."""

    key: bytes
    type: Any
    position: Any = None  # a scan's cursor, a list's index or a stream's last id
    is_done: bool = False

    def __post_init__(self) -> None:
        self._count, self._max_count = PAGE_ROWS.get(self.type, (1, 1))

    def request(self, pipeline: Any) -> None:
        position: Any = self.position or 0
        match self.type:
            case "string":
                pipeline.get(self.key)
            case "hash":
                pipeline.hscan(self.key, position, count=self._count)
            case "set":
                pipeline.sscan(self.key, position, count=self._count)
            case "zset":
                pipeline.zscan(self.key, position, count=self._count, score_cast_func=bytes)
            case "list":
                pipeline.lrange(self.key, position, position + self._count - 1)
            case "stream":
                pipeline.xrange(self.key, b"(" + position if position else "-", "+", self._count)

    def read(self, reply: Any) -> list[Row]:
        """The rows in the reply to `request`. It moves past them."""
        match self.type:
            case "string":
                self.is_done = True
                return [] if reply is None else [(reply,)]
            case "list":
                self.position, self.is_done = (self.position or 0) + len(reply), len(reply) < self._count
                return list(zip(reply))
            case "stream":
                self.position, self.is_done = reply[-1][0] if reply else None, len(reply) < self._count
                return [(entry_id, *chain.from_iterable(fields.items())) for entry_id, fields in reply]
        self.position, found = reply
        self.is_done = self.position == 0
        return list(found.items() if self.type == "hash" else zip(found) if self.type == "set" else found)

    def fit_count(self, last: Page) -> None:
        """Ask next for about PAGE_BYTES, but at most twice as many rows as before."""
        self._count = max(min(self._count * PAGE_BYTES // (last.size() + 1), 2 * self._count, self._max_count), 1)
