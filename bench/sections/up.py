"""Movielens, or else the largest log, is posted to `up` in batches of 1,000, each after the reply to the last. The time
is from the first post to the last reply, against the whole process of `load`. Memory is the resident size of the
server and its Redis, once they are at rest.
"""

import csv
import gzip
import json
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any

from bench.drain import QUIET
from bench.logs import Log
from bench.processes import PATIENCE, Process
from bench.report import Row, Target
from bench.rig import Rig
from stream_recs import Recommender
from stream_recs.errors import Unavailable
from stream_recs.store.head import current_head
from stream_recs.store.server import free_port

BATCH = 1000
READY = r"dashboard is at http://127\.0\.0\.1:(\d+) "


def measure(rig: Rig) -> Iterator[Row]:
    log = next((log for log in rig.logs if log.name == "movielens"), rig.largest)
    with rig.site(log) as site:
        load = "`load`", site.run("load", log.path)
    bodies, redis_port = in_batches(events_of(log)), free_port()
    flags = "--port", 0, "--redis-port", redis_port, "--rating-min", log.scale[0], "--rating-max", log.scale[1]
    with (
        TemporaryDirectory(dir=rig.folder) as data,
        Process([sys.executable, "-m", "stream_recs", "up", "--data", data, *flags]) as server,
    ):
        seconds = post(server, bodies)
        with Recommender(f"redis://127.0.0.1:{redis_port}/0") as recs:
            if (counted := recs.stats().events) != log.events:
                raise server.failure(f"counted {counted:,} of {log.events:,} events")
            wait_for_rest(recs)
            in_redis = recs.store.redis.info("memory")["used_memory_rss"]
        resident = server.usage.memory_info().rss + in_redis
    target = Target("at most", 400) if log.name == "movielens" else None
    yield Row("Memory of `up` with its Redis, resident", log.name, resident / 1e6, "MB", target=target)
    yield Row("Of that, Redis", log.name, in_redis / 1e6, "MB")
    yield Row("Posting the log to `up`", log.name, seconds, "s", load, Target("at most", 1.5, "ratio"))


def events_of(log: Log) -> Iterator[dict[str, Any]]:
    with gzip.open(log.path, "rt") if log.path.suffix == ".gz" else log.path.open() as file:
        for row in csv.DictReader(file):
            yield {name: float(text) if name in ("rating", "ts") else text for name, text in row.items() if text}


def in_batches(events: Iterable[dict[str, Any]]) -> list[bytes]:
    """The bodies of the posts, made beforehand so that the client adds little to their time."""
    remaining = iter(events)
    return [json.dumps(batch).encode() for batch in iter(lambda: list(islice(remaining, BATCH)), [])]


def post(server: Process, bodies: list[bytes]) -> float:
    """The seconds that a server takes to answer these posts, once it is ready."""
    with closing(HTTPConnection("127.0.0.1", int(server.wait_for(READY)[1]), timeout=PATIENCE)) as connection:
        began = time.perf_counter()
        for body in bodies:
            connection.request("POST", "/v1/events", body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            text = reply.read()
            if reply.status != 200:
                raise Unavailable(f"the server answered {reply.status}: {text[:300]!r}")
        return time.perf_counter() - began


def wait_for_rest(recs: Recommender) -> None:
    """Until the writers have finished their maintenance, and Redis any rewrite of its append-only file."""
    head, redis = None, recs.store.redis
    while head != (head := current_head(recs.store)) or redis.info("persistence")["aof_rewrite_in_progress"]:
        time.sleep(QUIET)
