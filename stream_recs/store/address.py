"""Reads `redis_url`, which names one server, or the Sentinels that know which server is the primary."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from stream_recs.errors import BadInput
from stream_recs.store.packing import Packer

FORMS = "redis://[user:password@]host:6379/0, or redis+sentinel://[user:password@]host:26379,host:26379/name/0"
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

    def __init__(self, hosts: list[tuple[str, int]], name: str, options: dict[str, Any]) -> None:
        self.name = name
        self.client: Any = redis.Sentinel(hosts, sentinel_kwargs={"socket_timeout": SENTINEL_TIMEOUT} | options)

    def primary(self) -> tuple[str, int]:
        host, port = self.client.discover_master(self.name)
        return host, port

    def healthy_replicas(self) -> int:
        replicas = self.client.sentinels[0].sentinel_slaves(self.name)  # the first is the one that last answered
        return sum(not each["is_sdown"] and each["master-link-status"] == "ok" for each in replicas)


class Address:
    """Its `str` names the servers, and holds no password."""

    def __init__(self, url: str) -> None:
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
        given = parse_url(self._url_of("" if self.sentinels else self._hosts))  # type: ignore[no-untyped-call]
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
        hosts = [urlsplit(f"//{host}") for host in self._hosts.split(",")]
        return Sentinels([(host.hostname or "", host.port or 26379) for host in hosts], unquote(name), login | tls)

    def _url_of(self, server: str) -> str:
        return f"{self._scheme}://{self._login}@{server}{self._path}?{urlencode(self._query)}"

    def __str__(self) -> str:
        if self.sentinels:
            return f"{self._hosts}/{self.sentinels.name}"
        return self._options.get("path") or f"{self._options.get('host')}:{self._options.get('port', 6379)}"

    def new_client(self) -> redis.Redis:
        if not self.sentinels:
            return redis.Redis.from_pool(redis.ConnectionPool(**self._options))
        options = self._options.copy()
        tls = options.pop("connection_class", None) is redis.SSLConnection
        client: redis.Redis = self.sentinels.client.master_for(self.sentinels.name, ssl=tls, **options)
        return client

    def server_url(self) -> str:
        """The plain URL of the server that is the primary now. It may have to ask the Sentinels."""
        if not self.sentinels:
            return self._url_of(self._hosts)
        host, port = self.sentinels.primary()
        return self._url_of(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")

    def close(self) -> None:
        if self.sentinels:
            self.sentinels.client.close()
