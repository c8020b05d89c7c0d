"""Reads `redis_url`, which names one server, nodes of a cluster, or the Sentinels that know which is the primary."""

import re
from contextlib import ExitStack
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from stream_recs.errors import BadInput
from stream_recs.store import slot_clients
from stream_recs.store.cluster import Cluster, Host, is_a_node
from stream_recs.store.packing import Packer

FORMS = (
    "redis://[user:password@]host:6379/0, with a cluster's further hosts after commas, "
    "or redis+sentinel://[user:password@]host:26379,host:26379/name/0"
)
TIMEOUT = 10  # seconds of silence after which a server is taken to be gone
SENTINEL_TIMEOUT = 1  # seconds, after which the next Sentinel is asked

# A URL that is shared with other programs may carry these. They say how replies are parsed and whether commands are
# sent again, which is not the user's to choose: a commit that redis-py sent again on its own could count twice.
IGNORED_OPTIONS = {
    *("protocol", "decode_responses", "encoding", "encoding_errors", "legacy_responses"),
    *("retry_on_timeout", "retry_on_error"),
}


class Sentinels:
    """The Sentinels that watch the primary called `name`."""

    def __init__(self, hosts: list[Host], name: str, options: dict[str, Any]) -> None:
        self.name = name
        self.client: Any = redis.Sentinel(hosts, sentinel_kwargs={"socket_timeout": SENTINEL_TIMEOUT} | options)

    def primary(self, key: str) -> Host:
        """As in a cluster, though here every key has the same one."""
        host, port = self.client.discover_master(self.name)
        return host, port

    def healthy_replicas(self, key: str) -> int:
        replicas = self.client.sentinels[0].sentinel_slaves(self.name)  # the first is the one that last answered
        return sum(not each["is_sdown"] and each["master-link-status"] == "ok" for each in replicas)


class Address:
    """Its `str` names the servers, and holds no password."""

    def __init__(self, url: str) -> None:
        self.cluster: Cluster | None = None  # `connect` finds out
        self.skip_replicas_until: dict[Host | None, float] = {}  # by primary, for all the sessions that lead to it
        try:
            self._read(url)
            redis.ConnectionPool(**self._options).make_connection()  # this checks the options, and connects nowhere
        except (TypeError, ValueError, redis.RedisError) as error:
            if option := re.search(r"(?:argument|value for) '(\w+)'", str(error)):
                raise BadInput(f"bad setting: redis_url has an unknown or senseless option, {option[1]}") from None
            raise BadInput(f"bad setting: redis_url must look like {FORMS}") from None

    def _read(self, url: str) -> None:
        parts = urlsplit(url)
        self._scheme, self._path = parts.scheme.removesuffix("+sentinel"), parts.path
        self._login, _, self._hosts = parts.netloc.rpartition("@")
        self._query = {name: value for name, value in parse_qsl(parts.query) if name not in IGNORED_OPTIONS}
        self.sentinels = None if self._scheme == parts.scheme else self._take_sentinels()
        given = parse_url(self._url_of("" if self.sentinels else self._hosts.partition(",")[0]))  # type: ignore[no-untyped-call]
        self._servers = _split(self._hosts, 6379)
        ours = {"protocol": 2, "retry": Retry(NoBackoff(), 0), "command_packer": Packer}
        self._options: dict[str, Any] = {"socket_connect_timeout": 5, "socket_timeout": TIMEOUT} | given | ours

    def _take_sentinels(self) -> Sentinels:
        """Take what concerns the Sentinels out of the path and the query. They share the servers' TLS options."""
        name, _, database = self._path.removeprefix("/").partition("/")
        if not name or set(name) & set("&=@"):  # a mistyped URL must not put a password in the name, which is shown
            raise ValueError("no name")
        self._path = f"/{database}"
        login = {field: self._query.pop(f"sentinel_{field}", None) for field in ("username", "password")}
        given = parse_url(self._url_of(""))  # type: ignore[no-untyped-call]
        tls = {"ssl": self._scheme == "rediss"} | {key: given[key] for key in given if key.startswith("ssl_")}
        return Sentinels(_split(self._hosts, 26379), unquote(name), login | tls)

    def _url_of(self, server: str) -> str:
        return f"{self._scheme}://{self._login}@{server}{self._path}?{urlencode(self._query)}"

    def __str__(self) -> str:
        if self.sentinels:
            return f"{self._hosts}/{self.sentinels.name}"
        return self._options.get("path") or ",".join(f"{host}:{port}" for host, port in self._servers)

    @property
    def directory(self) -> Sentinels | Cluster | None:
        """What knows the primary and the replicas that have a key, if anything does."""
        return self.sentinels or self.cluster

    def connect(self, key: str) -> redis.Redis:
        """A client for the primary that has this key. The first call finds out whether that is in a cluster."""
        if self.sentinels:
            options = self._options.copy()
            tls = options.pop("connection_class", None) is redis.SSLConnection
            client: redis.Redis = self.sentinels.client.master_for(self.sentinels.name, ssl=tls, **options)
            return client
        options = {name: value for name, value in self._options.items() if name not in ("host", "port")}
        if not self.cluster:
            if lone_server := self._connect_unless_to_a_cluster():
                return lone_server
            self.cluster = Cluster(self._servers, options)
        return slot_clients.new_client(self.cluster, key, options)

    def _connect_unless_to_a_cluster(self) -> redis.Redis | None:
        """The first host that answers decides."""
        is_socket, is_alone = "path" in self._options, len(self._servers) == 1
        for host, port in self._servers:
            options = self._options if is_alone else self._options | {"host": host, "port": port}
            with ExitStack() as stack:
                client: redis.Redis = stack.enter_context(redis.Redis.from_pool(redis.ConnectionPool(**options)))
                try:
                    in_cluster = is_a_node(client)
                except redis.ConnectionError, redis.TimeoutError:
                    if (host, port) == self._servers[-1]:
                        raise
                    continue
                if in_cluster and is_socket:
                    raise BadInput(f"bad setting: Redis at {self} is in a cluster, so redis_url must name a host")
                if in_cluster:
                    break
                if not is_alone:
                    raise BadInput(f"bad setting: redis_url names several hosts, but {host}:{port} is in no cluster")
                stack.pop_all()
                return client
        return None

    def server_url(self, key: str) -> str:
        """The plain URL of the server that is the primary for this key now. It may have to ask."""
        if not self.directory:
            return self._url_of(self._hosts)
        host, port = self.directory.primary(key)
        return self._url_of(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")

    def close(self) -> None:
        if self.sentinels:
            self.sentinels.client.close()
        if self.cluster:
            self.cluster.close()


def _split(hosts: str, default_port: int) -> list[Host]:
    found = [urlsplit(f"//{host}") for host in hosts.split(",")]
    return [(each.hostname or "localhost", each.port or default_port) for each in found]
