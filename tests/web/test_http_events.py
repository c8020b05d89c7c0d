"""Posting events to the engine, and what happens when Redis is in trouble."""

import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_recs.ingest.batch import MAX_MESSAGE_BYTES, MAX_MESSAGE_EVENTS
from stream_recs.store import dead_letters
from stream_recs.store.head import current_head
from stream_recs.store.server import free_port, throwaway_server
from tests.kafka.proxies import Proxy
from tests.kafka.servers import wait_until

JSON = {"Content-Type": "application/json"}


def metric(served, name, **labels):
    families = text_string_to_metric_families(served.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


def test_each_event_gets_a_verdict(scratch):
    good = {"user": "v", "item": "a", "id": "once"}
    receipt = scratch.post([good, {"user": "v"}, good, 7, {"user": "v", "item": "b", "rating": 4}]).json()
    statuses = [verdict["status"] for verdict in receipt["verdicts"]]
    assert statuses == ["accepted", "rejected", "ignored", "rejected", "accepted"]
    assert (receipt["accepted"], receipt["rejected"], receipt["ignored"]) == (2, 2, 1)
    assert receipt["verdicts"][1]["reason"] == "item: required"
    assert [letter.origin for letter in dead_letters.latest(scratch.recs.store, 2)] == ["http[3]", "http[1]"]


@pytest.mark.parametrize(("body", "status"), [({"user": "s", "item": "a"}, 200), ({"user": "s"}, 422), ([], 200)])
def test_the_status_is_an_error_only_if_every_event_is_rejected(scratch, body, status):
    assert scratch.post(body).status_code == status


def test_the_list_is_fresh_when_the_post_returns(scratch):
    scratch.post([{"user": "stock", "item": f"fresh-{k}"} for k in range(20)])
    for item in (f"fresh-{k}" for k in range(20)):
        assert item in scratch.items("/v1/users/eager/recommendations", n=200)
        scratch.post({"user": "eager", "item": item})
        assert item not in scratch.items("/v1/users/eager/recommendations", n=200)


def test_concurrent_posts_share_commits_and_get_their_own_verdicts(scratch):
    def post(k):
        events = [{"user": f"c{k}", "item": "a"} if place != k % 3 else {"kind": f"k{k}"} for place in range(3)]
        return scratch.post(events).json()["verdicts"]

    store = scratch.recs.store
    before = current_head(store)
    store.redis.set(store.keys.turn_holder, "another writer", px=1000)  # the server must wait, so the posts pile up
    with ThreadPoolExecutor(40) as pool:
        answers = list(pool.map(post, range(40)))
    for k, verdicts in enumerate(answers):
        assert [verdict["status"] == "rejected" for verdict in verdicts] == [place == k % 3 for place in range(3)]
        assert f"'k{k}'" in verdicts[k % 3]["reason"]
    assert current_head(store).events - before.events == 80
    assert current_head(store).commit - before.commit < 40


def test_a_post_may_span_several_commits(scratch):
    bad = {0, 1999, 2000, 4999}
    events = [{"user": f"big{k % 50}", "item": None if k in bad else "a"} for k in range(5000)]
    verdicts = scratch.post(events).json()["verdicts"]
    assert len(verdicts) == 5000
    assert {k for k, verdict in enumerate(verdicts) if verdict["status"] == "rejected"} == bad


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b'{"user": "a", "item"', 400),
        (b"[" * 100_000, 400),
        (b"\xff\xfe", 400),
        (b"[" + b"{}," * MAX_MESSAGE_EVENTS + b"{}]", 413),
    ],
    ids=["empty", "cut", "nested", "binary", "many"],
)
def test_an_unreadable_body_is_refused_whole(scratch, body, status):
    before = scratch.recs.stats()
    assert scratch.http.post("/v1/events", content=body, headers=JSON).status_code == status
    assert scratch.recs.stats() == before


@pytest.mark.parametrize("path", ["/v1/events", "/v1/trending"])
@pytest.mark.parametrize(
    "start_of_body",
    [
        b"Content-Length: 10000000000\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (MAX_MESSAGE_BYTES + 1, b" " * (MAX_MESSAGE_BYTES + 1)),
    ],
    ids=["declared", "chunked"],
)
def test_an_oversized_body_is_refused_before_its_end(scratch, path, start_of_body):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n".encode()
    with socket.create_connection(("127.0.0.1", urlsplit(scratch.url).port), timeout=30) as connection:
        connection.sendall(head + start_of_body)
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_metrics(serve):
    served = serve()
    served.post([{"user": "a", "item": "x"}, {"user": "a", "item": "y"}, {"user": "b", "item": "x"}, {}])
    personal = served.http.get("/v1/users/b/recommendations").json()["items"]
    assert [entry["source"] for entry in personal] == ["blend"]
    assert len(served.items("/v1/users/a-stranger/recommendations")) == 2
    served.http.get("/a-stranger")

    assert metric(served, "stream_recs_entries_total") == 3
    assert metric(served, "stream_recs_fallback_entries_total") == 2
    assert metric(served, "stream_recs_http_events_total", verdict="rejected") == 1
    assert metric(served, "stream_recs_events_total", outcome="accepted") == 3
    assert metric(served, "stream_recs_event_to_list_seconds_count") == 1
    requests = "stream_recs_http_request_seconds_count"
    assert metric(served, requests, route="/v1/users/{user}/recommendations", status="200") == 2
    assert metric(served, requests, route="/v1/events", status="200") == 1
    assert "a-stranger" not in served.http.get("/metrics").text


def test_the_server_outlasts_a_redis_that_hangs_fills_up_or_forgets(serve):
    with throwaway_server() as url:
        served = serve(url)
        redis, click = served.recs.store.redis, {"user": "a", "item": "x"}
        served.post(click)

        pid = redis.info("server")["process_id"]
        os.kill(pid, signal.SIGSTOP)
        try:
            with ThreadPoolExecutor() as pool:
                read = pool.submit(served.http.get, "/v1/trending")
                while not read.done():
                    assert served.http.get("/healthz").status_code == 200
            assert read.result().status_code == served.http.get("/readyz").status_code == 503
        finally:
            os.kill(pid, signal.SIGCONT)
        assert served.items("/v1/trending") == ["x"]

        redis.config_set("maxmemory", 1)
        refused = served.post(click)
        assert (refused.status_code, "full" in refused.text) == (503, True)
        assert served.items("/v1/trending") == ["x"]
        redis.config_set("maxmemory", 0)
        assert served.post(click).status_code == 200
        assert served.recs.stats().events == 2

        redis.function_flush()
        assert served.items("/v1/trending") == ["x"]
        assert served.http.get("/readyz").status_code == 200
        served.process.terminate()
        assert urlsplit(url).password not in served.log + served.process.stderr.read() + refused.text


def test_a_server_that_cannot_get_its_turn_is_not_ready_and_its_retries_are_counted(serve, redis_url):
    with Proxy(urlsplit(redis_url).port) as proxy, ThreadPoolExecutor() as pool:
        served = serve(redis_url.replace(f":{proxy.target}/", f":{proxy.port}/") + "?protocol=3&decode_responses=True")
        redis, keys = served.recs.store.redis, served.recs.store.keys
        proxy.before_exec(":profiles", lambda: redis.hincrby(keys.head, "rejected"))
        assert served.post({"user": "a", "item": "x"}).status_code == 200
        figures = served.http.get("/metrics").text.splitlines()
        assert {"stream_recs_conflicts_total 1.0", "stream_recs_retries_total 1.0"} < set(figures)

        redis.set(keys.turn_holder, "a writer that hangs")
        posted = pool.submit(served.post, {"user": "b", "item": "x"})
        wait_until(lambda: served.http.get("/readyz").status_code == 503, "it is not ready")
        assert served.items("/v1/trending") == ["x"]
        redis.delete(keys.turn_holder)
        assert posted.result().json()["accepted"] == 1
        assert served.http.get("/readyz").status_code == 200


def test_lists_are_read_over_tls_from_another_database_and_after_a_dropped_connection(need, serve, tmp_path):
    cert, key, port = tmp_path / "cert.pem", tmp_path / "key.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [need(shutil.which("openssl"), "openssl"), *request.split(), "-out", cert, "-keyout", key], check=True
    )
    tls = f"--tls-port {port} --tls-auth-clients no --tls-cert-file".split()
    with throwaway_server(*tls, str(cert), "--tls-key-file", str(key)) as url:
        served = serve(f"rediss://:{urlsplit(url).password}@127.0.0.1:{port}/3?ssl_ca_certs={cert}")
        served.post({"user": "a", "item": "x"})
        for _ in range(2):
            assert served.items("/v1/trending") == ["x"]
            assert served.recs.store.redis.client_kill_filter(_type="normal")
            served.http.get("/healthz")  # by its reply the server has seen the connection close
