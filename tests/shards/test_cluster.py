"""A namespace on a Redis Cluster: connecting, failover, rights, and what is checked on each node."""

import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis

from stream_recs import BadInput, Incompatible, Recommender, Unavailable
from stream_recs.store import library
from stream_recs.store.server import find_server, free_port
from stream_recs.store.writability import check_writable
from tests.core.scenes import CRITICS, chart, click, crowd, ids, two_camps
from tests.core.test_rights import LEAST
from tests.kafka.servers import wait_until
from tests.shards.servers import RedisCluster
from tests.web.conftest import serving

MANUAL = (Path(__file__).parents[2] / "docs" / "redis.md").read_text()
CLUSTER_RIGHTS = re.search("On a cluster it also needs `(.*?)`", MANUAL)[1]


@pytest.mark.parametrize("shards", [1, 4])
def test_a_cluster_gives_the_lists_of_one_server(redis_cluster, redis_url, namespace, shards):
    def answers(url):
        with Recommender(url, namespace=namespace, shards=shards) as recs:
            recs.learn([row | {"ts": 1_600_000_000} for row in CRITICS] + two_camps(40))
            exact = recs.recommend("Toby", model="user-pearson"), recs.similar_users("Toby"), recs.popular()
            return ids(recs.recommend("a0")), ids(recs.trending(user="b1")), recs.stats().users, exact

    assert answers(redis_cluster.url) == answers(redis_url)


def test_with_one_shard_the_key_of_a_lookup_is_the_namespace(redis_cluster, namespace):
    with Recommender(redis_cluster.url, namespace=namespace) as recs:
        recs.learn([*chart("ABC"), click("u", "A")])
        expected = recs.store.lookup("recs_for_user", "u", 10)
    assert b'"B"' in expected
    with redis.RedisCluster.from_url(redis_cluster.url) as front_end:
        assert front_end.fcall_ro("recs_for_user", 1, namespace, "u", 10) == expected


def test_braces_in_ids_tags_and_attributes_move_no_key(redis_cluster, namespace):
    item = {"kind": "item", "item": "{a}", "tags": ["{b}"], "attributes": {"price": 1}}
    for shards in (1, 4):
        with Recommender(redis_cluster.url, namespace=f"{namespace}-{shards}", shards=shards) as recs:
            recs.learn([item, click("{c}", "{a}"), click("{d}", "x")])
            assert ids(recs.recommend("{d}", tags=["{b}"], where={"price": {"lt": 2}})) == ["{a}"]


def test_the_url_may_name_any_node_or_several(redis_cluster, redis_url, namespace):
    with Recommender(redis_cluster.url, namespace=namespace) as recs:
        recs.learn(chart("AB"))
    first_is_down = f"redis://127.0.0.1:{free_port()},127.0.0.1:{redis_cluster.nodes[1].port}"
    for url in (*(node.url for node in redis_cluster.nodes), first_is_down):
        with Recommender(url, namespace=namespace) as recs:
            assert ids(recs.trending()) == ["A", "B"]
    with pytest.raises(Unavailable, match="cannot reach"):
        Recommender(f"redis://127.0.0.1:{free_port()},127.0.0.1:{free_port()}")
    with pytest.raises(BadInput, match="is in no cluster"):
        Recommender(redis_url.replace("/0", f",127.0.0.1:{free_port()}/0"))
    with pytest.raises((BadInput, Unavailable), match=r"must be 0|DB index is out of range"):  # Redis, Valkey
        Recommender(redis_cluster.url.replace("/0", "/1"))


def test_learn_does_not_return_until_a_failover_can_no_longer_lose_it(redis_cluster, namespace, monkeypatch):
    monkeypatch.setattr("stream_recs.store.session.REPLICA_PATIENCE", 90)
    monkeypatch.setattr("stream_recs.store.writer.IN_DOUBT_PATIENCE", 90)
    with Recommender(redis_cluster.url, namespace=namespace, shards=4) as recs, ThreadPoolExecutor() as threads:
        recs.learn(chart("AB"))
        with redis_cluster.losing_writes(recs.store.shard_of("u").keys.lookup):
            learning = threads.submit(recs.learn, [click("u", "A")])
            wait_until(lambda: recs.stats().events == 4, "the primary has it")
            assert not learning.done()
        assert learning.result().accepted == 1
        assert (ids(recs.recommend("u")), recs.stats().events) == (["B"], 4)


@pytest.mark.slow
def test_python_and_http_follow_a_failover(redis_cluster):
    with serving(redis_cluster.url, shards=4) as served:
        recs = served.recs
        served.post(chart("ABC")).raise_for_status()
        assert served.items("/v1/users/u/recommendations") == ids(recs.recommend("u")) == ["A", "B", "C"]
        recs.learn([click("u", "A")])
        redis_cluster.fail_over(recs.store.shard_of("u").keys.lookup)
        assert served.items("/v1/users/u/recommendations") == ids(recs.recommend("u")) == ["B", "C"]
        served.post([click("u", "B")]).raise_for_status()
        assert (ids(recs.recommend("u")), recs.stats().events) == (["C"], 8)


def test_a_replica_that_falls_behind_is_waited_for_once_and_not_for_each_shard(
    redis_cluster, namespace, monkeypatch, caplog
):
    monkeypatch.setattr("stream_recs.store.session.REPLICA_PATIENCE", 1)
    with Recommender(redis_cluster.url, namespace=namespace, shards=8) as recs:
        primary, replica = redis_cluster.nodes_of(namespace)
        assert sum(redis_cluster.primary_of(shard.keys.lookup) is primary for shard in recs.store.shards) > 1
        with redis_cluster.cut_off(replica):
            assert recs.learn(crowd("A", 100)).accepted == 100
        redis_cluster.settle()
        assert list(recs.store.address.skip_replicas_until) == [("127.0.0.1", primary.port)]
    assert caplog.text.count("is not keeping up") == 1


def test_every_node_that_has_a_part_is_checked(redis_cluster, namespace):
    for node in redis_cluster.primaries:
        with Recommender(redis_cluster.url, namespace=namespace, shards=8) as recs:
            try:
                node.client.config_set("maxmemory", 1)
                with pytest.raises(Unavailable, match="is full"):
                    check_writable(recs.store)
                node.client.config_set("maxmemory", 0, "maxmemory-policy", "allkeys-lru")
                with pytest.raises(Incompatible, match=f":{node.port} may evict"):
                    recs.learn(chart("A"))
            finally:
                node.client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")
            check_writable(recs.store)
            assert recs.stats().events == 0


def test_a_library_that_came_from_a_lone_server_is_replaced(redis_cluster, namespace):
    redis_cluster.primary_of(namespace).client.function_load(library.source(on_cluster=False), replace=True)
    with Recommender(redis_cluster.url, namespace=namespace) as recs:
        recs.learn(chart("A"))
        assert ids(recs.trending()) == ["A"]


@pytest.mark.slow
def test_a_new_primary_gets_the_functions_before_it_has_a_slot(need, tmp_path):
    need(find_server(), "redis-server or valkey-server")
    with RedisCluster(tmp_path, replicas=False) as cluster, serving(cluster.url) as served:
        served.post(chart("AB")).raise_for_status()
        assert all(node.client.function_list() for node in cluster.nodes)
        wait_until(cluster.add_primary().client.function_list, "the running engine has noticed the node")


@pytest.mark.slow
def test_tls_a_password_and_the_documented_rights(need, tmp_path):
    need(find_server(), "redis-server or valkey-server")
    certificate, key = tls = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    openssl = need(shutil.which("openssl"), "openssl")
    subprocess.run([openssl, *request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with RedisCluster(tmp_path, replicas=False, password="s3cret", tls=tls) as cluster:

        def url_with(rights):
            for node in cluster.nodes:
                node.client.execute_command("ACL", "SETUSER", "limited", *rights.replace("~recs", "~web-*").split())
            return cluster.url.replace(":s3cret@", "limited:PASSWORD@")

        with pytest.raises(Incompatible, match="refused the user or password"):
            Recommender(cluster.url.replace("s3cret", "wrong"))
        with pytest.raises(Incompatible, match=r"lacks a right.*cluster\|slots"):
            Recommender(url_with(LEAST))
        with serving(url_with(f"{LEAST} {CLUSTER_RIGHTS}"), shards=4) as served:
            served.post([*chart("ABC"), click("u", "A")]).raise_for_status()
            assert served.items("/v1/users/u/recommendations") == ids(served.recs.recommend("u")) == ["B", "C"]
        assert all(node.client.function_list() for node in cluster.nodes)
