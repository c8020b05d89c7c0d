"""One namespace of a Redis server or cluster: connecting, checking that it is fit for use, and calling the lookups."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import redis

from stream_recs.errors import Incompatible, StreamRecsError
from stream_recs.settings import Settings
from stream_recs.store import layout, library, refusals, server
from stream_recs.store.address import Address

HUB = 0  # its index among the parts of a namespace

log = logging.getLogger(__name__)


class Store:
    """A namespace's hub, which leads to its shards. With one shard, the hub is that shard.

    Without a `redis_url` it runs a throwaway Redis, or fakeredis if none is installed.
    """

    index = HUB  # among the namespace's `parts`

    def __init__(self, settings: Settings) -> None:
        self.settings, self.hub = settings, self
        self._parts: list[Store] = [self]
        self.has_saved_settings = False
        self.fake = settings.redis_url is None and server.find_server() is None
        self.resets = 0  # how often its connections have been dropped
        with ExitStack() as stack:
            url = "redis://fakeredis" if self.fake else settings.redis_url
            self.address = Address(url or stack.enter_context(server.throwaway_server()))
            stack.callback(self.address.close)
            with self.explained():
                client = _fake_client() if self.fake else self.address.connect(settings.namespace)
                self.redis: Any = stack.enter_context(client)
                self.keys = layout.Keys(settings.namespace, on_cluster=self.on_cluster)
                self.adopt_settings()
                self._install_lookups_if_allowed()
            self.resources = stack.pop_all()

    def close(self) -> None:
        self.resources.close()

    @property
    def parts(self) -> list[Store]:
        """The hub, and then the shards if there are several."""
        hub = self.hub
        if not hub.has_saved_settings:  # the namespace's first writer may say at any time how many there are
            with hub.explained():
                hub.adopt_settings()
        count = hub.settings.shards
        if count > 1 and len(hub._parts) == 1:
            hub._parts = [hub, *map(hub._open_shard, range(count))]
        return hub._parts

    @property
    def shards(self) -> list[Store]:
        return self.parts[1:] or self.parts

    @property
    def on_cluster(self) -> bool:
        return self.address.cluster is not None

    @property
    def servers(self) -> list[Store]:
        """Parts through which every server that has any of the namespace is reached."""
        return self.parts if self.on_cluster else [self]

    @property
    def keeps_items(self) -> bool:
        return self.index == HUB

    @property
    def keeps_users(self) -> bool:
        return self.index > 0 or self.settings.shards == 1

    def shard_of(self, user: str) -> Store:
        shards = self.shards
        return shards[layout.shard_number(user, len(shards))]

    def by_shard(self, users: Iterable[str]) -> dict[Store, list[str]]:
        """The shards that have any of these users, each with its own."""
        shards, found = self.shards, defaultdict[Store, list[str]](list)
        for user in users:
            found[shards[layout.shard_number(user, len(shards))]].append(user)
        return found

    def _open_shard(self, number: int) -> Store:
        return Shard(self, number)

    def reset_connections(self) -> None:
        """After a failover, the connections that are still open may lead to the old primary."""
        if self.on_cluster:  # there the old primary says so, and each client then connects again by itself
            return
        self.resets += 1
        self.redis.connection_pool.update_active_connections_for_reconnect()
        self.redis.connection_pool.disconnect(inuse_connections=False)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn what redis-py raises into an error that says what to do."""
        try:
            yield
        except redis.RedisError as error:
            raise self.explain(error) from error

    def explain(self, error: redis.RedisError) -> StreamRecsError:
        if isinstance(error, redis.ReadOnlyError):
            self.reset_connections()
        return refusals.explain(error, self.address, self.settings.namespace)

    def adopt_settings(self) -> bool:
        """Take on the settings that the namespace was built with, and say whether it has any yet."""
        stored_format, shaping = self.redis.hmget(self.keys.now, "format", "settings")
        namespace = f"namespace {self.settings.namespace!r}"
        if stored_format == layout.UNFINISHED_RESTORE.encode():
            raise Incompatible(f"{namespace} is stored in format {stored_format.decode()}: wait, or run it again")
        if stored_format and int(stored_format) > layout.FORMAT:
            raise Incompatible(
                f"{namespace} is stored in format {stored_format.decode()}, and this release reads formats up to "
                f"{layout.FORMAT}: upgrade stream-recs, or use another namespace"
            )
        if shaping:
            saved = {"shards": 1} | json.loads(shaping)
            for kind in ("refund", "impression"):  # in format 1 each could be a kind of the user's own
                saved["kind_weights"].pop(kind, None)
            self.settings, self.has_saved_settings = self.settings.adopt(saved), True
        return bool(shaping)

    def refuse_eviction(self) -> None:
        """No state has a time to live, so only the `allkeys` policies are a danger."""
        for part in self.servers:
            part._refuse_eviction_here()

    def _refuse_eviction_here(self) -> None:
        try:
            policy = "" if self.fake else self.redis.info("memory").get("maxmemory_policy", "")
        except redis.ResponseError:  # a user may lack INFO, and a managed Redis may hide it
            log.warning("Redis at %s does not show its maxmemory-policy: make sure it is noeviction", self.address)
            return
        if policy.startswith("allkeys"):
            cluster = self.address.cluster
            node = "{}:{}".format(*cluster.primary(self.keys.lookup)) if cluster else self.address
            raise Incompatible(f"Redis at {node} may evict our state: set maxmemory-policy to noeviction")

    def install_lookups(self) -> bool:
        """Load the Lua library on every primary that has neither it nor a newer one, and say whether there was any."""
        was_missing = library.install(self.redis, self.on_cluster)
        if cluster := self.address.cluster:
            for primary in cluster.primaries(through=self.redis):
                # A node that is failing, or has just become a replica, must not hold up the others.
                with suppress(redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError):
                    was_missing |= library.install(primary, on_cluster=True)
        return was_missing

    def _install_lookups_if_allowed(self) -> None:
        """A reader that may not write can use an earlier release's library, until a writer replaces that."""
        try:
            self.install_lookups()
        except redis.exceptions.NoPermissionError, redis.ReadOnlyError:
            if not library.installed_version(self.redis, self.on_cluster):
                raise

    def lookup(self, function: str, *arguments: str | bytes | int, user: str | None = None) -> bytes:
        """Call one of the Lua lookups, and return its JSON. `user` is whom the arguments name, if anyone."""
        part = self if user is None else self.shard_of(user)
        command = ("FCALL_RO", function, 1, part.keys.lookup, *arguments)
        try:
            reply: bytes = part.redis.execute_command(*command)
        except redis.RedisError as error:
            if user is not None and "wrong key" in str(error) and self.shard_of(user) is not part:
                return self.lookup(function, *arguments, user=user)  # the first writer has just saved `shards`
            if "Function not found" not in str(error):
                raise self.explain(error) from None
            with self.explained():  # the server has restarted empty
                library.install(part.redis, self.on_cluster)
                reply = part.redis.execute_command(*command)
        return reply

    def fields(self, key: str, names: Sequence[Any]) -> list[Any]:
        """HMGET, for any number of fields, in calls short enough not to hold up lookups."""
        return [value for k in range(0, len(names), 2000) for value in self.redis.hmget(key, names[k : k + 2000])]


class View(Store):
    """A part of the namespace that another store has opened. It shares that store's settings."""

    def __init__(self, store: Store) -> None:
        self._store, self.address, self.fake = store, store.address, store.fake

    @property
    def settings(self) -> Settings:
        return self._store.settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._store.settings = settings

    def reset_connections(self) -> None:
        self._store.reset_connections()


class Shard(View):
    """One of several shards."""

    def __init__(self, hub: Store, number: int) -> None:
        super().__init__(hub)
        self.hub, self.index, self.redis = hub, number + 1, hub.redis
        self.keys = layout.Keys(hub.settings.namespace, number)
        if self.on_cluster:
            self.redis = hub.resources.enter_context(self.address.connect(self.keys.lookup))


def _fake_client() -> redis.Redis:
    import fakeredis

    return fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2)
