"""Medians on the largest log, one request at a time, from a bare socket so that the client adds little to either side.
Reads and single posts alternate with `/healthz`. A post to the engine is learned, and one to Kafka only stored.
"""

import json
import socket
from collections.abc import Iterator
from urllib.parse import urlencode

from bench.logs import Log
from bench.report import Row, Target
from bench.rig import Rig
from bench.timing import median_seconds
from stream_recs.errors import Unavailable

READS, POSTS, BATCHES, BATCH = 3000, 200, 10, 1000


class Client:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def empty(self, _: object) -> None:
        self.send(_request("/healthz"))

    def send(self, request: bytes) -> None:
        self._connection.sendall(request)
        head, _, body = self._receive().partition(b"\r\n\r\n")
        length = int(head.partition(b"content-length: ")[2].partition(b"\r")[0])
        while len(body) < length:
            body += self._receive()
        if not head.startswith(b"HTTP/1.1 200"):
            raise Unavailable(f"the server answered {head[9:12].decode()}: {body[:300]!r}")

    def _receive(self) -> bytes:
        if not (received := self._connection.recv(1 << 16)):
            raise Unavailable("the server closed the connection")
        return received


def measure(rig: Rig) -> Iterator[Row]:
    site = rig.drained(log := rig.largest)[0]
    reads = [_request(f"/v1/recommendations?{urlencode({'user': user})}") for user in log.draw_users(READS)]
    events = log.latest()
    singles = [_request("/v1/events", event) for event in events[:POSTS]]
    starts = range(0, len(events) - BATCH + 1, BATCH)[:BATCHES]
    batches = [_request("/v1/events", events[k : k + BATCH]) for k in starts]
    for destination, served in (("the engine", site), ("Kafka", rig.with_new_topics(site))):
        with served.start("serve", port=0) as server:
            port = int(server.wait_for(r"http://127\.0\.0\.1:(\d+) ")[1])
            with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
                client = Client(connection)
                if served is site:
                    yield _beside_empty(
                        "HTTP read of a user's list", log, client, reads, Target("at most", 1.5, "ratio")
                    )
                yield _beside_empty(f"HTTP post of one event to {destination}", log, client, singles)
                if batches:
                    (seconds,) = median_seconds([client.send], batches)
                    yield Row(f"HTTP posts of {BATCH:,} events to {destination}", log.name, BATCH / seconds, "events/s")


def _beside_empty(what: str, log: Log, client: Client, requests: list[bytes], target: Target | None = None) -> Row:
    seconds, empty = median_seconds([client.send, client.empty], requests)
    return Row(what, log.name, 1e6 * seconds, "µs", ("empty route", 1e6 * empty), target)


def _request(path: str, posted: object = None) -> bytes:
    if posted is None:
        return f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()
    body = json.dumps(posted)
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()
