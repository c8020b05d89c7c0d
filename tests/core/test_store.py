"""Settings, namespaces, and the servers and stored formats that are refused."""

import subprocess
import sys

import pytest
import redis

from stream_recs import BadInput, Incompatible, Recommender, Unavailable
from stream_recs.store import library
from stream_recs.store.durable import durable_server
from stream_recs.store.server import find_server, free_port, throwaway_server

from .scenes import chart, click, contents, forget, ids, listing, rate

SHAPES = {
    "rating_min": -1,
    "rating_max": 10,
    "kind_weights": {"share": 4},
    "model": "lfm",
    "similarity": "cosine",
    "factors": 8,
    "negative_ratio": 2,
    "retention_days": 7,
    "seed": 5,
}


@pytest.fixture
def own_server(redis_url):
    """A server that the test may reconfigure."""
    with throwaway_server() as url, redis.Redis.from_url(url) as client:
        yield url, client


def test_later_processes_adopt_the_settings_of_the_first_write(redis_url, namespace):
    with Recommender(redis_url, namespace=namespace) as early:
        assert early.trending() == []
        with Recommender(redis_url, namespace=namespace, **SHAPES) as first:
            first.learn([click("u", "A")])
        with Recommender(redis_url, namespace=namespace, shrink=3, seed=5) as later:
            for recs in (early, later):
                assert recs.learn([rate("u", "B", 9), click("u", "C", kind="share")]).accepted == 2
                assert recs.settings.shaping() == first.settings.shaping()
            assert later.settings.shrink == 3


@pytest.mark.parametrize("name", SHAPES)
def test_a_conflicting_setting_is_refused_with_the_way_out(redis_url, namespace, name):
    with Recommender(redis_url, namespace=namespace, **{name: SHAPES[name]}) as early:
        with Recommender(redis_url, namespace=namespace) as first:
            first.learn([rate("u", "A", 3)])
        for attempt in (
            lambda: early.learn([click("v", "A")]),
            lambda: Recommender(redis_url, namespace=namespace, **{name: SHAPES[name]}),
        ):
            with pytest.raises(Incompatible, match=f"built with {name}=.*new namespace"):
                attempt()


def test_a_keyword_beats_the_environment(monkeypatch):
    monkeypatch.setenv("STREAM_RECS_SHRINK", "2")
    monkeypatch.setenv("STREAM_RECS_KIND_WEIGHTS", '{"share": 4}')
    with Recommender(shrink=0) as recs:
        assert (recs.settings.shrink, recs.settings.kind_weights["share"]) == (0, 4)


@pytest.mark.parametrize(
    "settings",
    [
        *({"namespace": name} for name in ("", "a:b", "a*", "{a}", "é", "x" * 65, "a\n")),
        *({"shrink": -1}, {"shrink": "nan"}, {"rating_max": 0}, {"model": "magic"}, {"shrinkage": 1}),
        *({"kind_weights": {"forget": 1}}, {"kind_weights": {"view": 0}}, {"redis_url": "localhost:6379"}),
        *({"redis_url": f"redis+sentinel://127.0.0.1:1{path}"} for path in ("", "/shop&sentinel_password=s")),
    ],
    ids=str,
)
def test_a_senseless_setting_is_refused_by_name(settings):
    with pytest.raises(BadInput, match=next(iter(settings))):
        Recommender(**settings)


def test_namespaces_share_a_redis_and_nothing_else(own_server):
    url, client = own_server
    with Recommender(url, namespace="a") as one, Recommender(url, namespace="a-b", model="popular") as other:
        one.learn([*chart("AB"), rate("u", "A", 5), click("u", "A", id="e"), {}])
        before = contents(one)
        other.learn([*chart("CA"), listing("A", hidden=True), forget("u", 9)])
        assert other.learn([click("v", "C", id="e")]).accepted == 1
        assert contents(one) == before
        assert (ids(one.trending()), ids(other.trending())) == (["A", "B"], ["C"])
        assert one.learn([click("u", "B", 1)]).accepted == 1
    assert {key.partition(b":")[0] for key in client.scan_iter()} == {b"a", b"a-b"}
    with pytest.raises(redis.ResponseError, match="the one key is the namespace"):
        client.fcall_ro("recs_trending", 1, "a:read", 10)


def test_an_unknown_format_is_refused(redis_url, namespace):
    with Recommender(redis_url, namespace=namespace) as recs:
        recs.learn(chart("A"))
        recs.store.redis.hset(recs.store.keys.now, "format", 99)
        for attempt in (recs.trending, lambda: Recommender(redis_url, namespace=namespace)):
            with pytest.raises(Incompatible, match="stored in format 99"):
                attempt()


def test_only_a_newer_library_replaces_the_functions(own_server, monkeypatch):
    (url, client), ours = own_server, library.VERSION
    for version, installed in ((ours, ours), (ours + 1, ours + 1), (ours, ours + 1)):
        monkeypatch.setattr(library, "VERSION", version)
        Recommender(url).close()
        assert client.fcall_ro("recs_version", 0) == installed


def test_a_redis_that_may_evict_is_refused_before_anything_is_written(own_server):
    url, client = own_server
    client.config_set("maxmemory-policy", "allkeys-lru")
    with Recommender(url) as recs, pytest.raises(Incompatible, match="noeviction"):
        recs.learn(chart("A"))
    assert client.keys() == []


def test_a_redis_without_functions_is_refused(redis_url):
    hidden = throwaway_server("--rename-command", "FCALL_RO", "")
    with hidden as url, pytest.raises(Incompatible, match="has no functions"):
        Recommender(url)


def test_a_full_redis_learns_nothing_and_still_answers(own_server):
    url, client = own_server
    with Recommender(url) as recs:
        recs.learn(chart("AB"))
        client.config_set("maxmemory", 1)
        with pytest.raises(Unavailable, match="maxmemory"):
            recs.learn([click("u", "C", id="e")])
        assert ids(recs.trending()) == ["A", "B"]
        with Recommender(url) as restarted:
            restarted.engine.start()
            assert ids(restarted.recommend("u", model="lfm")) == ["A", "B"]
        client.config_set("maxmemory", 0)
        assert recs.learn([click("u", "C", id="e")]).accepted == 1
        assert recs.stats().events == 4


def test_a_redis_that_was_emptied_is_started_afresh(own_server):
    url, client = own_server
    with Recommender(url) as recs:
        recs.learn(chart("AB"))
        client.flushall()
        client.function_flush()
        assert recs.trending() == []
        recs.learn(chart("CD"))
        assert ids(recs.trending()) == ["C", "D"]


@pytest.mark.parametrize("option", ["protocol=3", "decode_responses=True", "encoding=latin-1", "retry_on_timeout=1"])
def test_a_url_that_is_shared_with_another_client_works(redis_url, namespace, option):
    with Recommender(f"{redis_url}?{option}&socket_timeout=0.9", namespace=namespace) as recs:
        recs.learn([*chart(["é", "B"]), rate("ü", "é", 5), rate("ü", "B", 4), {}])
        assert ids(recs.recommend("nobody")) == ids(recs.popular()) == ["é", "B"]
        assert (ids(recs.history("ü")), recs.similarity("é", "B").support) == (["B", "é"], 1)


@pytest.mark.parametrize("option", ["colour=red", "socket_timeout=soon", "ssl_ca_certs=ca.pem"])
def test_an_option_in_the_url_that_cannot_work_is_refused_by_name(option):
    with pytest.raises(BadInput, match=f"redis_url.*{option.partition('=')[0]}") as refusal:
        Recommender(f"redis://:hunter2@127.0.0.1:1/0?{option}")
    assert "hunter2" not in str(refusal.value)


def test_a_unix_socket_works(redis_url, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "s"
    with throwaway_server("--unixsocket", str(path)) as url:
        with Recommender(f"unix://{url[8:].partition('@')[0]}@{path}?db=2") as recs:
            recs.learn(chart("AB"))
        with Recommender(url.replace("/0", "/2")) as recs:
            assert ids(recs.trending()) == ["A", "B"]


def test_errors_name_the_server_and_not_its_password(own_server):
    wrong = f"redis://:hunter2@{own_server[0].partition('@')[2]}"
    for url, kind in ((wrong, Incompatible), (f"redis://:hunter2@127.0.0.1:{free_port()}", Unavailable)):
        with pytest.raises(kind, match=r"Redis at 127\.0\.0\.1:") as refusal:
            Recommender(url)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "command", ["recommend u", "recommend u --model item-pearson", "similar A", "similar A B", "trending", "status"]
)
def test_readers_import_neither_numba_nor_faust(redis_url, namespace, command):
    with Recommender(redis_url, namespace=namespace) as recs:
        recs.learn([*chart("ABC"), rate("u", "A", 5)])
    python, where = [sys.executable, "-X", "importtime"], ["--redis-url", redis_url, "--namespace", namespace]
    run = subprocess.run(
        [*python, "-m", "stream_recs", *command.split(), *where], capture_output=True, check=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "redis" in imported
    assert not imported & {"numba", "faust"}


def test_a_torn_transaction_is_never_half_applied(need, tmp_path):
    need(find_server(), "redis-server or valkey-server")
    port = free_port()

    def restart(transactions):
        with durable_server(tmp_path, port) as url, Recommender(url) as recs:
            for _ in range(transactions):
                recs.store.redis.pipeline().incr("a").incr("b").execute()
            return recs.store.redis.mget("a", "b")

    assert restart(2) == [b"2", b"2"]
    (log,) = tmp_path.glob("appendonlydir/*.incr.aof")
    log.write_bytes(log.read_bytes()[:-18])
    assert restart(1) == restart(0) == [b"2", b"2"]
