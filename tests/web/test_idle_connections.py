"""Connections that keep the server waiting are closed, and never crowd out the others."""

import json
import resource
import socket
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
import redis

from stream_recs.store.server import throwaway_server
from tests.kafka.servers import wait_until

GET = b"GET /v1/trending HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9000\r\n\r\n"
STALLS = [b"", GET[:20], POST + b"[{"]


@pytest.fixture
def connect():
    """`connect(served, start)` opens a connection that sends `start` and no more."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[0] < 2048:
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, limits[1]))

    def open_one(served, start):
        connection = opened.enter_context(socket.create_connection(("127.0.0.1", urlsplit(served.url).port), 60))
        connection.sendall(start)
        return connection

    with ExitStack() as opened:
        yield open_one
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def _short_timeout(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import stream_recs.web.connections as c; c.CLIENT_TIMEOUT = 1")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def wait_for_the_end(connection):
    with suppress(ConnectionError):
        while connection.recv(1 << 16):
            pass


def test_the_server_answers_beside_more_stalled_connections_than_it_may_have_files(serve, connect):
    served = serve()
    psutil.Process(served.process.pid).rlimit(psutil.RLIMIT_NOFILE, (1024, 1024))
    stalled = [connect(served, STALLS[k % 3]) for k in range(1100)]
    assert served.post({"user": "a", "item": "b"}).status_code == 200
    assert served.items("/v1/trending") == ["b"]
    assert served.http.get("/static/dashboard.js").status_code == 200
    wait_for_the_end(stalled[0])
    for connection in stalled:
        connection.close()
    served.process.terminate()
    assert "Traceback" not in served.process.stderr.read()


@pytest.mark.usefixtures("_short_timeout")
def test_stalled_connections_are_closed_but_not_one_that_waits_for_us(serve, connect):
    with throwaway_server() as url, redis.Redis.from_url(url) as store:
        served = serve(url)
        kept_alive, patient = (HTTPConnection(urlsplit(served.url).netloc, timeout=60) for _ in range(2))
        kept_alive.request("GET", "/healthz")
        kept_alive.getresponse().read()
        store.client_pause(25_000, all=False)
        patient.request(
            "POST", "/v1/events", json.dumps({"user": "a", "item": "b"}), {"Content-Type": "application/json"}
        )

        stalled = [connect(served, start) for start in STALLS]
        second_request = connect(served, GET.replace(b"/v1/trending", b"/healthz"))
        second_request.recv(1 << 16)
        second_request.sendall(GET[:20])
        deaf = connect(served, GET.replace(b"/v1/trending", b"/swagger/swagger-ui-bundle.js") * 20)
        trickle = connect(served, POST)

        def is_reset(connection):
            try:
                connection.sendall(b" ")
            except ConnectionError:
                return True

        wait_until(lambda: is_reset(trickle), "a body that trickles in is cut off", timeout=20)
        wait_until(lambda: is_reset(deaf), "a client that takes no reply is cut off", timeout=20)
        for connection in (*stalled, second_request):
            wait_for_the_end(connection)

        store.client_unpause()
        assert json.load(patient.getresponse())["accepted"] == 1
        kept_alive.request("GET", "/healthz")
        assert kept_alive.getresponse().status == 200
