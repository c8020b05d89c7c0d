"""A transaction: a writer takes its turn, reads, and queues its writes, which then land whole or not at all.

Taking turns only saves wasted work. What makes a transaction safe is its part's head, which every commit changes:
the writes are sent only if the head is still the one that it began with, and WATCH keeps that true until they run.

Redis has no rollback. If one command of a transaction fails, it still runs the others. So each way in which one could
fail is ruled out beforehand, under the same WATCH: a key of another type here, and anything else by `require`.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any, Self

import redis

from stream_recs.errors import Incompatible
from stream_recs.store.head import Head, changed_fields, read_head
from stream_recs.store.packing import pack
from stream_recs.store.refusals import foreign_key
from stream_recs.store.session import Session

RECEIPTS = 20_000
MAX_WATCHED = 100  # keys beside the fixed ones, since WATCH takes time in the square of their number

# The commands that a transaction may write, and the type that each needs its key to have.
KEY_TYPES = {
    **dict.fromkeys(("HSET", "HDEL", "HINCRBY"), "hash"),
    **dict.fromkeys(("ZADD", "ZREM", "ZREMRANGEBYRANK"), "zset"),
    **dict.fromkeys(("SADD", "SREM"), "set"),
    **dict.fromkeys(("LPUSH", "RPUSH", "LTRIM"), "list"),
    **dict.fromkeys(("XADD", "XDEL", "XTRIM"), "stream"),
    **dict.fromkeys(("UNLINK", "RENAME", "PERSIST"), "any"),
}
# Its argument has a word for each key: the type that the key must have, if it exists.
FIRST_KEY_OF_ANOTHER_TYPE = """
local call, k = redis.call, 0
for needed in ARGV[1]:gmatch('%a+') do
  k = k + 1
  local found = call('TYPE', KEYS[k]).ok
  if found ~= needed and found ~= 'none' and needed ~= 'any' then return KEYS[k] end
end
"""

Command = tuple[Any, ...]


class TryAgain(Exception):
    """Nothing was written, and the writer should start its work again from what Redis holds now."""


class Overtaken(TryAgain):
    """Another writer took the turn, or wrote, before this one had finished."""


def open_queue(session: Session) -> None:
    """Let a namespace's first writer have its turn without waiting."""
    if session.redis.hsetnx(session.keys.head, "commit", 0):
        session.redis.rpush(session.keys.turn, b"")


class Transaction:
    """Read through `store`. Writes are queued here and sent by `finish`, along with the changes to `head`."""

    def __init__(self, session: Session, token: str, head_fields: list[bytes]) -> None:
        self.store, self.keys, self.token = session, session.keys, token
        self._head_before = _as_head(head_fields)
        self.head = _as_head(head_fields)
        self.writes: list[Command] = []
        self.deleted_items: list[int] = []  # by a hub, whose shards must drop their ratings
        self._requirements: list[tuple[Command, object, Exception]] = []
        self.is_over = False

    @classmethod
    def take(cls, session: Session, wait: float, lease: float) -> Self | None:
        """Queue for up to `wait` seconds, then take the turn for `lease` seconds unless another writer still has it."""
        keys, token = session.keys, secrets.token_hex(8)
        claim = ("SET", keys.turn_holder, token, "NX", "PX", int(lease * 1000))
        with session.connection() as connection:
            replies = _exchange(connection, [("BLPOP", keys.turn, wait), claim, ("HGETALL", keys.head)])
        _, claimed, head_fields = _unless_refused(replies)
        return cls(session, token, head_fields) if claimed else None

    def write(self, *command: Any) -> None:
        self.writes.append(command)

    def write_all(self, command: str, key: str, arguments: Iterable[Any]) -> None:
        """A command that takes any number of arguments, unless there are none."""
        if arguments := tuple(arguments):
            self.write(command, key, *arguments)

    def write_pairs(self, command: str, key: str, pairs: Iterable[tuple[Any, Any]]) -> None:
        self.write_all(command, key, chain.from_iterable(pairs))

    def write_by_key(self, command: str, rows: Iterable[tuple[Any, ...]], *options: str) -> None:
        """One command for each key. Each row is a key and some arguments for it."""
        arguments = defaultdict[str, list[Any]](list)
        for row in rows:
            arguments[row[0]] += row[1:]
        for key, own in arguments.items():
            self.write(command, key, *options, *own)

    def require(self, read: Command, reply: object, otherwise: Exception) -> None:
        """Write nothing unless this command, which reads a key that the transaction writes, gives this reply."""
        self._requirements.append((read, reply, otherwise))

    def leave_receipt(self) -> None:
        self.head.receipt = self.token
        self.write("LPUSH", self.keys.receipts, self.token)
        self.write("LTRIM", self.keys.receipts, 0, RECEIPTS - 1)

    def has_receipt(self, token: str) -> bool:
        return self.store.redis.lpos(self.keys.receipts, token) is not None

    def finish(self) -> None:
        self.write_pairs("HSET", self.keys.head, changed_fields(self._head_before, self.head))
        with self.store.connection() as connection:
            self._begin_transaction(connection)
            *_, results = _unless_refused(_exchange(connection, [*self.writes, *self._passing_on(), ("EXEC",)]))
        if results is None:
            raise Overtaken
        self.is_over = True
        if failure := next((result for result in results if isinstance(result, redis.RedisError)), None):
            raise Incompatible(f"Redis at {self.store.address} ran only part of a write ({failure}): restore a backup")

    def give_up(self) -> None:
        """Let the next writer in, unless it is in already."""
        self.is_over = True
        if self._is_ours(self.store.redis.get(self.keys.turn_holder)):
            with self.store.connection() as connection:
                _unless_refused(_exchange(connection, self._passing_on()))

    def _begin_transaction(self, connection: Any) -> None:
        """Open a transaction in which no command can fail, or raise."""
        types = {self.keys.head: "hash"} | {command[1]: KEY_TYPES[command[0]] for command in self.writes}
        watched = {*(types.keys() & vars(self.keys).values()), *islice(types, MAX_WATCHED)}
        checks: list[Command] = [
            ("HGETALL", self.keys.head),
            ("GET", self.keys.turn_holder),
            ("EVAL_RO", FIRST_KEY_OF_ANOTHER_TYPE, len(types), *types, " ".join(types.values())),
            *(read for read, _, _ in self._requirements),
        ]
        _, *answers, _ = replies = _exchange(connection, [("WATCH", *watched), *checks, ("MULTI",)])
        try:
            head_fields, holder, foreign, *found = answers
            if isinstance(foreign, bytes):
                raise foreign_key(ascii(foreign.decode(errors="replace")), self.store.address)
            _unless_refused(replies)
            if _as_head(head_fields) != self._head_before or not self._is_ours(holder):
                raise Overtaken
            for (_, expected, otherwise), reply in zip(self._requirements, found, strict=True):
                if reply != expected:
                    raise otherwise
        except Exception:
            _exchange(connection, [("DISCARD",), ("UNWATCH",)])
            raise

    def _is_ours(self, holder: bytes | None) -> bool:
        """A lease that has run out still counts, as long as no one else has taken the turn."""
        return holder in (None, self.token.encode())

    def _passing_on(self) -> list[Command]:
        return [("DEL", self.keys.turn, self.keys.turn_holder), ("RPUSH", self.keys.turn, b"")]


def _as_head(fields: list[bytes]) -> Head:
    return read_head(dict(zip(fields[::2], fields[1::2], strict=True)))


def _exchange(connection: Any, commands: Sequence[Command]) -> list[Any]:
    """As a pipeline does, at a fraction of its cost for each command. A refusal takes the place of its reply."""
    replies = []
    try:
        connection.send_packed_command([b"".join(map(pack, commands))], check_health=False)
        for _ in commands:
            try:
                replies.append(connection.read_response())
            except redis.ResponseError as refusal:
                replies.append(refusal)
    except BaseException:
        connection.disconnect()  # replies may be left unread
        raise
    return replies


def _unless_refused(replies: list[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, redis.RedisError):
            raise reply
    return replies
