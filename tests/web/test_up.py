"""`up` keeps every acknowledged event, and takes nothing that is another server's."""

import json
import os
import re
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from queue import SimpleQueue
from urllib.parse import urlsplit

import httpx
import pytest
import redis
from click.testing import CliRunner

from stream_recs import Recommender
from stream_recs.cli import main
from stream_recs.store.durable import durable_server
from stream_recs.store.server import find_server, free_port


@pytest.fixture
def port(need):
    need(find_server(), "redis-server or valkey-server")
    return free_port()


def refusal(folder, port, *flags, **environment):
    line = ["up", "--data", folder, "--redis-port", port, "--port", 0, *flags]
    result = CliRunner().invoke(main, list(map(str, line)), env=environment)
    assert result.exit_code == 1
    assert result.output.count("\n") == 1
    return result.output


def post_until_it_stops(served, name, acknowledged):
    for k in count():
        try:
            served.post({"user": f"{name}-{k}", "item": f"item-{k % 5}"}).raise_for_status()
        except httpx.HTTPError:
            return
        acknowledged.put(f"{name}-{k}")


def test_every_acknowledged_event_survives_each_way_of_stopping(start, tmp_path, port):
    stops = [
        ("up", signal.SIGINT, 0),
        ("up", signal.SIGTERM, 0),
        ("up", signal.SIGKILL, -9),
        ("redis", signal.SIGKILL, 1),
    ]
    users, url = [], f"redis://127.0.0.1:{port}/0"
    for run, (victim, stop, status) in enumerate(stops):
        served, acknowledged = start("up", "--data", tmp_path, "--redis-port", port), SimpleQueue()
        with Recommender(url) as recs:
            pid = served.process.pid if victim == "up" else recs.store.redis.info("server")["process_id"]
        with ThreadPoolExecutor() as pool:
            for poster in range(4):
                pool.submit(post_until_it_stops, served, f"{run}-{poster}", acknowledged)
            users += [acknowledged.get(timeout=60) for _ in range(50)]
            os.kill(pid, stop)
        users += [acknowledged.get() for _ in range(acknowledged.qsize())]
        assert served.process.wait() == status
    assert "Redis has stopped" in served.process.stderr.read()

    served = start("up", "--data", tmp_path, "--redis-port", port)
    with Recommender(url) as recs:
        assert recs.store.redis.config_get("appendfsync") == {"appendfsync": "always"}
        for user in users:
            (touch,) = recs.history(user)
            assert len({touch.item, *served.items("/v1/recommendations", user=user)}) == 5
            assert len(served.items("/v1/recommendations", user=user)) == 4
        assert recs.stats().events == recs.stats().users
    status = CliRunner().invoke(main, ["status", "--json", "--redis-url", url])
    assert json.loads(status.output) == served.http.get("/v1/stats").json()


def test_a_folder_or_an_http_port_in_use_is_refused(start, tmp_path, port, monkeypatch):
    monkeypatch.setattr("stream_recs.store.durable.LOCK_PATIENCE", 0)
    served = start("up", "--data", tmp_path, "--redis-port", port)
    assert "in use by another `stream-recs up`" in refusal(tmp_path, free_port())
    assert "cannot listen" in refusal(tmp_path / "other", free_port(), "--port", urlsplit(served.url).port)
    assert served.post({"user": "a", "item": "b"}).status_code == 200


def test_another_redis_on_the_port_is_never_adopted_and_the_advice_works(start, tmp_path, redis_url):
    _, up, export, client, _ = re.findall("`(.*?)`", refusal(tmp_path, urlsplit(redis_url).port))
    url = export.removeprefix("export STREAM_RECS_REDIS_URL=")
    served = start(*shlex.split(up)[1:], redis_url=url)
    assert export in served.log
    assert client == f"redis-cli -p {urlsplit(url).port}"
    served.post({"user": "a", "item": "b"})
    with Recommender(url) as recs:
        assert recs.stats().events == 1


@pytest.mark.parametrize("server", ["the one on PATH", "Valkey behind Redis 6"])
def test_it_restarts_after_a_torn_write(start, tmp_path, port, server, request, only_on_path):
    if server != "the one on PATH":
        old = request.getfixturevalue("redis6")
        only_on_path(old, old.replace("redis-server", "redis-check-aof"), request.getfixturevalue("valkey"))
    with durable_server(tmp_path, port) as url, Recommender(url) as recs:
        recs.learn([{"user": "a", "item": "b"}])
        client = recs.store.redis
        client.bgrewriteaof()  # so that the base file holds data
        while client.info("persistence")["aof_rewrite_in_progress"]:
            pass
        recs.learn([{"user": "c", "item": "b"}])
        client.pipeline().incr("first").incr("second").execute()
    (log,) = tmp_path.glob("appendonlydir/*.incr.aof")
    log.write_bytes(log.read_bytes()[:-18])

    served = start("up", "--data", tmp_path, "--redis-port", port)
    assert served.http.get("/v1/stats").json()["events"] == 2
    with redis.Redis.from_url(url) as client:
        assert client.exists("first", "second") == 0


def test_damage_in_the_middle_of_the_file_is_left_alone(tmp_path, port):
    with durable_server(tmp_path, port) as url, redis.Redis.from_url(url) as client:
        client.set("first", 1)
        client.set("second", 2)
    (log,) = tmp_path.glob("appendonlydir/*.incr.aof")
    log.write_bytes(damaged := log.read_bytes().replace(b"$5\r\nfirst", b"?5\r\nfirst"))
    assert "Bad file format" in refusal(tmp_path, port)
    assert log.read_bytes() == damaged


def test_redis_6_is_named_as_too_old(tmp_path, redis6, only_on_path):
    only_on_path(redis6)
    assert "redis-server is version 6, which is too old" in refusal(tmp_path, free_port())


def test_settings_that_it_would_have_to_ignore_are_refused(tmp_path):
    assert "`serve`" in refusal(tmp_path, free_port(), STREAM_RECS_REDIS_URL="redis://127.0.0.1:1")


def test_without_a_server_it_says_how_to_get_one(tmp_path):
    assert "install Redis" in refusal(tmp_path, free_port(), PATH=str(tmp_path))
