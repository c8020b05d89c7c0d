"""While a cluster moves a slot, its keys are on two nodes. Nothing may be read from, or written to, half of them."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import redis

from stream_recs import Recommender, Unavailable
from stream_recs.store.refusals import Moving
from stream_recs.store.session import Session
from stream_recs.store.writer import Writer
from tests.core.scenes import chart, click, ids
from tests.shards.servers import RedisCluster
from tests.web.conftest import serving


@pytest.fixture(scope="module", params=["default", "valkey"])
def cluster(request, tmp_path_factory):
    if request.param == "default":
        yield request.getfixturevalue("redis_cluster")
        return
    program = request.getfixturevalue("valkey")
    with RedisCluster(tmp_path_factory.mktemp("valkey"), replicas=False, program=program) as cluster:
        yield cluster


@pytest.fixture(params=[1, 4], ids=["one shard", "four shards"])
def recs(request, cluster, namespace):
    with Recommender(cluster.url, namespace=namespace, shards=request.param) as recs:
        recs.learn([*chart("ABC"), click("u", "A")])
        yield recs


@contextmanager
def impatience():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stream_recs.store.slot_clients.PATIENCE", 0)
        patch.setattr("stream_recs.store.writer.IN_DOUBT_PATIENCE", 0)
        yield


def keys_of(shard):
    prefixes = shard.keys.own.encode(), shard.keys.read.encode()
    return sorted(key for key in shard.redis.scan_iter(count=1000) if key.startswith(prefixes))


def test_no_lookup_is_answered_from_half_a_slot(cluster, recs):
    shard = recs.store.shard_of("u")
    call, keys = ("recs_for_user", 1, shard.keys.lookup, "u", 10), keys_of(shard)
    with redis.RedisCluster.from_url(cluster.url) as front_end:
        expected = front_end.fcall_ro(*call)
        target = next(node for node in cluster.primaries if node is not cluster.primary_of(shard.keys.lookup))
        with cluster.moving(shard.keys.lookup, target) as move:
            for key in keys:
                with pytest.raises(redis.exceptions.TryAgainError):  # where a cluster client is sent by ASK
                    target.client.pipeline(transaction=False).execute_command("ASKING").fcall_ro(*call).execute()
                with impatience(), pytest.raises(Moving, match="is moving a slot"):
                    recs.recommend("u")
                move(key)
        assert front_end.fcall_ro(*call) == expected
    assert ids(recs.recommend("u")) == ["B", "C"]


def test_no_scan_leaves_out_the_keys_that_have_gone(cluster, recs):
    shard = recs.store.shard_of("u")
    keys, session = keys_of(shard), Session(shard)
    unfinished = shard.redis.scan_iter(count=1)
    next(unfinished)
    with cluster.moving(shard.keys.lookup) as move:
        move(shard.keys.profiles)
        for part in (shard, session):
            with impatience(), pytest.raises(redis.exceptions.AskError):
                keys_of(part)
    for scan in (session.redis.scan, lambda: list(unfinished)):
        with pytest.raises(redis.exceptions.MovedError):
            scan()
    session.close()
    assert keys_of(shard) == keys


@pytest.mark.parametrize("other_key", ["has gone", "is new"])
def test_a_move_that_begins_within_a_transaction_lets_none_of_it_land(cluster, recs, other_key):
    shard, writer = recs.store.shard_of("u"), Writer(recs.store)
    other = shard.keys.profiles if other_key == "has gone" else shard.keys.own + "new"

    def write_both(transaction):
        transaction.write("HSET", shard.keys.lists, "marker", 1)
        transaction.write("HSET", other, "marker", 1)

    def write_during_a_move():
        with writer.turn(shard.index) as transaction, cluster.moving(shard.keys.lookup) as move:
            write_both(transaction)
            move(shard.keys.profiles)
            transaction.finish()

    with impatience(), pytest.raises(Unavailable, match="is moving a slot"):
        writer.persist(write_during_a_move)
    assert [shard.redis.hget(key, "marker") for key in (shard.keys.lists, other)] == [None, None]
    writer.commit(write_both, index=shard.index)
    assert [shard.redis.hget(key, "marker") for key in (shard.keys.lists, other)] == [b"1", b"1"]


def test_writers_and_readers_wait_for_the_move(cluster, recs, monkeypatch):
    monkeypatch.setattr("stream_recs.store.slot_clients.PATIENCE", 60)
    shard = recs.store.shard_of("u")
    with ThreadPoolExecutor() as threads:
        with cluster.moving(shard.keys.lookup) as move:
            move(shard.keys.lists, shard.keys.head)
            calls = [threads.submit(recs.learn, [click("u", "B")]), threads.submit(recs.recommend, "u")]
            time.sleep(0.3)
            assert not any(call.done() for call in calls)
        assert calls[0].result().accepted == 1
        assert ids(calls[1].result()) in (["B", "C"], ["C"])
    assert (ids(recs.recommend("u")), recs.stats().events) == (["C"], 8)


@pytest.mark.slow
def test_http_refuses_during_a_long_move_and_then_follows_the_slot(redis_cluster):
    with serving(redis_cluster.url, shards=4) as served, ThreadPoolExecutor() as threads:
        path = "/v1/users/u/recommendations"
        served.post([*chart("ABC"), click("u", "A")]).raise_for_status()
        assert served.items(path) == ["B", "C"]
        shard = served.recs.store.shard_of("u")
        with redis_cluster.moving(shard.keys.lookup) as move:
            move(shard.keys.lists)
            refusal = served.http.get(path)
        assert (refusal.status_code, "is moving a slot" in refusal.text) == (503, True)
        assert list(threads.map(served.items, [path] * 20)) == [["B", "C"]] * 20
