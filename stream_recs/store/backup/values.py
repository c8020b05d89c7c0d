"""Lists a namespace's keys, and reads and writes their values in pages small enough not to hold up lookups."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from stream_recs.store.connection import HUB, Store
from stream_recs.store.layout import Keys
from stream_recs.store.refusals import foreign_key
from stream_recs.store.session import Session

KeyType = Literal["string", "hash", "set", "zset", "list", "stream"]
Row = tuple[bytes, ...]

READ = b"read:"
KEYS_PER_SCAN = 1000
KEYS_AT_ONCE = 16  # whose pages share a round trip
PAGE_BYTES = 256 << 10
# The rows in a key's first page, and the most in any. Members of sets are short. One row of the other types may have a
# megabyte, and in a list or a stream the last page says little about the next.
PAGE_ROWS = {"set": (250, 500), "zset": (250, 500), "hash": (4, 1000), "list": (1, 64), "stream": (1, 64)}


class Page(msgspec.Struct, array_like=True, omit_defaults=True):
    """Part of a key's value.

    A row is a hash's (field, value), a sorted set's (member, score), a stream's (id, field, value, ...), or (value,).
    """

    key: bytes  # as `name_of` gives it
    type: KeyType
    is_first: bool
    rows: list[Row]
    part: int = HUB  # the index of the part that has the key

    def size(self) -> int:
        return len(self.key) + sum(map(len, chain.from_iterable(self.rows)))


class Found(NamedTuple):
    key: bytes
    type: str
    part: Store


def name_of(key: bytes, keys: Keys) -> bytes:
    """A key without its namespace and its part's tag, such as `profiles` or `read:lists`."""
    read = keys.read.encode()
    return READ + key.removeprefix(read) if key.startswith(read) else key.removeprefix(keys.own.encode())


def key_of(name: bytes, keys: Keys) -> bytes:
    return keys.read.encode() + name.removeprefix(READ) if name.startswith(READ) else keys.own.encode() + name


def scan_keys(parts: Sequence[Session]) -> Iterator[list[Found]]:
    """The keys that hold these parts' state: a list for each SCAN of each server, which may be empty or repeat a key.

    The queue of writers and their heartbeats are not state. Nor is a key that expires, such as a lease or an upload.
    """
    by_server = defaultdict[object, list[Session]](list)
    for part in parts:
        by_server[part.server].append(part)
    for own in by_server.values():
        yield from _scan_server(own)


def _scan_server(parts: Sequence[Session]) -> Iterator[list[Found]]:
    client, cursor = parts[0].redis, None
    transient = {key.encode() for part in parts for key in (part.keys.turn, part.keys.heartbeats)}
    by_prefix = {prefix.encode(): part for part in parts for prefix in (part.keys.own, part.keys.read)}
    untagged = next((part for part in parts if "{" not in part.keys.own), None)  # a hub that is on no cluster
    while cursor != 0:
        cursor, found = client.scan(cursor or 0, f"{parts[0].settings.namespace}:*", KEYS_PER_SCAN)
        owners = {key: by_prefix.get(key[: key.find(b"}:") + 2], untagged) for key in set(found) - transient}
        keys = [(key, part) for key, part in owners.items() if part]
        pipeline = client.pipeline(transaction=False)
        for key, _ in keys:
            pipeline.type(key).ttl(key)
        replies = pipeline.execute()
        described = zip(keys, replies[::2], replies[1::2], strict=True)
        yield [Found(key, of.decode(), part) for (key, part), of, ttl in described if ttl == -1]


def read_pages(keys: list[Found]) -> Iterator[Page]:
    """All the values of these keys of one server. Each key's pages come in order, among those of other keys."""
    for key, key_type, part in keys:
        if key_type not in get_args(KeyType):
            raise foreign_key(ascii(key.decode(errors="replace")), part.address)
    for first in range(0, len(keys), KEYS_AT_ONCE):
        cursors = [_Cursor(*found) for found in keys[first : first + KEYS_AT_ONCE]]
        while cursors := [cursor for cursor in cursors if not cursor.is_done]:
            pipeline = keys[0].part.redis.pipeline(transaction=False)
            for cursor in cursors:
                cursor.request(pipeline)
            for cursor, reply in zip(cursors, pipeline.execute(), strict=True):
                name, is_first = name_of(cursor.key, cursor.part.keys), cursor.position is None
                page = Page(name, cursor.type, is_first, cursor.read(reply), cursor.part.index)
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
    part: Store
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
