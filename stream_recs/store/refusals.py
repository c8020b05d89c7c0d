"""What each of Redis's errors means to a user."""

import re

import redis
from redis.exceptions import AskError, ClusterDownError, TryAgainError
from redis.sentinel import MasterNotFoundError

from stream_recs.errors import BadInput, Incompatible, StreamRecsError, Unavailable
from stream_recs.store.server import HOW_TO_GET_ONE

FROM_A_LOOKUP = "stream-recs: "  # the Lua library starts its own refusals with this
LACKS_A_RIGHT = re.compile(r"^NOPERM|ACL failure in script|The user executing the script can't")
NO_LONGER_PRIMARY = ("UNBLOCKED", "NOREPLICAS")
SLOT_IS_MOVING = AskError, TryAgainError  # MOVED is a kind of AskError


class Disconnected(Unavailable):
    """The connection is broken, or no longer leads to a primary. A new one may."""


class Moving(Disconnected):
    """A cluster is moving the slot to another node, which takes moments."""


def explain(error: redis.RedisError, address: object, namespace: str) -> StreamRecsError:
    message = str(error).rpartition("caused error: ")[2].rstrip(".")  # what comes before it quotes users' data
    server = f"Redis at {address}"
    if FROM_A_LOOKUP in message:
        kind = Incompatible if "stored in format" in message else BadInput
        return kind(message.partition(FROM_A_LOOKUP)[2])
    if isinstance(error, MasterNotFoundError):
        return Disconnected(
            f"cannot reach Redis: no Sentinel at {address} names a working primary. Unless a failover is under way, "
            "check their addresses, the primary's name and sentinel_password in redis_url"
        )
    if isinstance(error, redis.AuthenticationError):
        return Incompatible(f"{server} refused the user or password in redis_url: {message}")
    if isinstance(error, redis.exceptions.NoPermissionError) or LACKS_A_RIGHT.search(message):
        keys = f"; it needs the keys ~{namespace} and ~{namespace}:*" if "key" in message else ""
        return Incompatible(f"the user in redis_url lacks a right on {server} ({message}){keys}: see docs/redis.md")
    if isinstance(error, redis.exceptions.OutOfMemoryError):
        return Unavailable(f"{server} is full: raise its maxmemory")
    if isinstance(error, redis.ReadOnlyError | redis.exceptions.MasterDownError):
        return Disconnected(f"{server} is a replica, and takes no writes: redis_url must lead to the primary")
    if re.match(r"unknown command .fcall_ro", message, re.IGNORECASE):
        return Incompatible(f"{server} has no functions: {HOW_TO_GET_ONE}")
    if isinstance(error, SLOT_IS_MOVING):
        return Moving(
            f"{server} is moving a slot of namespace {namespace!r} to another node. If that was interrupted, finish it "
            "with `redis-cli --cluster fix`"
        )
    if isinstance(error, ClusterDownError):
        return Disconnected(f"{server} is a cluster that is down ({message}): wait for a failover, or check its nodes")
    if message.startswith("SELECT is not allowed in cluster mode"):
        return BadInput(f"bad setting: {server} is a cluster, so the database in redis_url must be 0")
    if message.startswith(NO_LONGER_PRIMARY):
        return Disconnected(f"{server} takes no writes just now: {message}")
    if isinstance(error, redis.ConnectionError | redis.TimeoutError):
        return Disconnected(f"cannot reach {server} ({message}): set redis_url, or {HOW_TO_GET_ONE} and start it")
    if message.startswith("WRONGTYPE"):
        return foreign_key(f"a key that starts with {namespace}:", address)
    return Unavailable(f"{server} refused a command: {message}")


def foreign_key(key: str, address: object) -> Incompatible:
    return Incompatible(
        f"in Redis at {address}, {key} is not of the type that stream-recs keeps there, so another program has "
        "written it: restore or delete it, or use another namespace"
    )
