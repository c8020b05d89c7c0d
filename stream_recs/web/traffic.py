"""The API's own Prometheus metrics."""

import time
from collections.abc import Awaitable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stream_recs.web.replies import Receipt

DURATIONS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Traffic:
    def __init__(self, registry: CollectorRegistry) -> None:
        requests = Histogram(
            "stream_recs_http_request_seconds",
            "From a request to the start of its reply.",
            ["route", "status"],
            buckets=DURATIONS,
            registry=registry,
        )
        self._requests = cache(requests.labels)
        self._posted = Counter("stream_recs_http_events", "Posted events, by verdict.", ["verdict"], registry=registry)
        self._entries = Counter("stream_recs_entries", "Entries served in users' lists.", registry=registry)
        self._fallbacks = Counter(
            "stream_recs_fallback_entries", "Entries that are not based on the user's history.", registry=registry
        )

    def count_entries(self, reply: bytes) -> None:
        """Search the JSON rather than parse it. Ids and titles cannot match, since their quotes are escaped."""
        self._entries.inc(reply.count(b'"source":"'))
        if fallbacks := reply.count(b'"source":"trending"') + reply.count(b'"source":"catalogue"'):
            self._fallbacks.inc(fallbacks)

    def count_events(self, receipt: Receipt) -> None:
        for verdict in ("accepted", "rejected", "ignored"):
            self._posted.labels(verdict).inc(getattr(receipt, verdict))

    def timing(self, app: ASGIApp) -> ASGIApp:
        def timed(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
            def send_and_count(message: Message) -> Awaitable[None]:
                if message["type"] == "http.response.start":
                    route = getattr(scope.get("route"), "path_format", "other")  # the pattern, so no id is a label
                    self._requests(route, message["status"]).observe(time.perf_counter() - started)
                return send(message)

            started = time.perf_counter()
            return app(scope, receive, send_and_count)

        return timed
