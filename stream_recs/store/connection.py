"""One namespace of one Redis: connecting, checking that it is fit for use, and calling the lookups."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from stream_recs.errors import BadInput, Incompatible, StreamRecsError, Unavailable
from stream_recs.settings import REGULAR, VISIT, Settings
from stream_recs.store import layout, server

REFUSAL = "stream-recs: "


class _Packer:
    """redis-py's own encodes each argument in Python first, which takes longer than Redis takes to run a commit."""

    @staticmethod
    def pack(name: str, *arguments: Any) -> list[bytes]:
        command: Any = (*name.split(), *arguments)
        return [hiredis.pack_command(command)]


class Store:
    """Without a `redis_url` it runs a throwaway Redis, or fakeredis if none is installed."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.keys = layout.Keys(settings.namespace)
        self.fake = settings.redis_url is None and server.find_server() is None
        with ExitStack() as stack:
            self.redis: Any = stack.enter_context(self._connect(stack))
            with self.explained():
                self.adopt_settings()
                self.install_lookups()
            self._resources = stack.pop_all()

    def _connect(self, stack: ExitStack) -> redis.Redis:
        if self.fake:
            import fakeredis

            self.address = "fakeredis"
            return fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2)
        url = self.settings.redis_url or stack.enter_context(server.throwaway_server())
        try:
            parts = urlsplit(url)
            self.address = f"{parts.hostname}:{parts.port or 6379}" if parts.hostname else parts.path
            # No retries: a commit that redis-py sent again on its own could count twice.
            return redis.Redis.from_url(
                url,
                protocol=2,
                retry=Retry(NoBackoff(), 0),
                socket_connect_timeout=5,
                socket_timeout=30,
                command_packer=_Packer,
            )
        except ValueError:
            raise BadInput("bad setting: redis_url must look like redis://[:password@]host:6379/0") from None

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn what redis-py raises into an error that says what to do."""
        try:
            yield
        except redis.RedisError as error:
            raise self.explain(error) from error

    def explain(self, error: redis.RedisError) -> StreamRecsError:
        message = str(error).rpartition("caused error: ")[2].rstrip(".")  # what comes before it quotes users' data
        if REFUSAL in message:
            kind = Incompatible if "stored in format" in message else BadInput
            return kind(message.partition(REFUSAL)[2])
        if isinstance(error, redis.AuthenticationError | redis.exceptions.NoPermissionError):
            return Incompatible(f"Redis at {self.address} refused the user or password in redis_url: {message}")
        if isinstance(error, redis.exceptions.OutOfMemoryError):
            return Unavailable(f"Redis at {self.address} is full: raise its maxmemory")
        if isinstance(error, redis.ConnectionError | redis.TimeoutError):
            return Unavailable(
                f"cannot reach Redis at {self.address} ({message}): set redis_url, or {server.HOW_TO_GET_ONE} "
                "and start it"
            )
        return Unavailable(f"Redis at {self.address} refused a command: {message}")

    def adopt_settings(self) -> bool:
        """Take on the settings that the namespace was built with, and say whether it has any yet."""
        stored_format, shaping = self.redis.hmget(self.keys.now, "format", "settings")
        if stored_format not in (None, b"%d" % layout.FORMAT):
            raise Incompatible(
                f"namespace {self.settings.namespace!r} is stored in format {stored_format.decode()}, and this "
                f"release reads format {layout.FORMAT}: upgrade stream-recs, or use another namespace"
            )
        if shaping:
            self.settings = self.settings.adopt(json.loads(shaping))
        return bool(shaping)

    def refuse_eviction(self) -> None:
        """No state has a time to live, so only the `allkeys` policies are a danger."""
        if not self.fake and self.redis.info("memory").get("maxmemory_policy", "").startswith("allkeys"):
            raise Incompatible(f"Redis at {self.address} may evict our state: set maxmemory-policy to noeviction")

    def install_lookups(self) -> None:
        try:
            if self.redis.fcall_ro("recs_version", 0) >= layout.VERSION:
                return
        except redis.ResponseError as error:
            if "unknown command" in str(error):
                raise Incompatible(f"Redis at {self.address} has no functions: {server.HOW_TO_GET_ONE}") from None
            if "not found" not in str(error):
                raise
        self.redis.function_load(_library(), replace=True)

    def lookup(self, function: str, *arguments: str | bytes | int) -> bytes:
        """Call one of the Lua lookups, and return its JSON."""
        command = ("FCALL_RO", function, 1, self.settings.namespace, *arguments)
        try:
            reply: bytes = self.redis.execute_command(*command)
        except redis.RedisError as error:
            if "Function not found" not in str(error):
                raise self.explain(error) from None
            with self.explained():  # the server has restarted empty
                self.install_lookups()
                reply = self.redis.execute_command(*command)
        return reply

    def fields(self, key: str, names: Sequence[Any]) -> list[Any]:
        """HMGET, for any number of fields, in calls short enough not to hold up lookups."""
        return [value for k in range(0, len(names), 2000) for value in self.redis.hmget(key, names[k : k + 2000])]


def _library() -> str:
    header = (
        "#!lua name=stream_recs\n"
        f"local FORMAT, VERSION = '{layout.FORMAT}', {layout.VERSION}\n"
        f"local VISIT, REGULAR, NEW_FOR, UNTOUCHED = {VISIT}, {REGULAR}, {layout.NEW_FOR}, {layout.UNTOUCHED}\n"
    )
    sources = sorted((files(__package__) / "lua").iterdir(), key=lambda source: source.name)
    return header + "\n".join(source.read_text(encoding="utf-8") for source in sources)
