"""Another Redis takes over from the one that a writer was using."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from stream_recs import Recommender, Unavailable
from stream_recs.store.server import find_server
from tests.kafka.chaos import counts_and_sums
from tests.kafka.proxies import Link, Proxy
from tests.kafka.servers import RedisServer, Sentinels, wait_until

from .scenes import chart, click, ids, rate


@pytest.fixture
def replica(server, tmp_path):
    with RedisServer(tmp_path / "replica") as replica:
        replica.follow(server.port)
        yield replica


def promote(replica, primary):
    written = primary.client.info("replication")["master_repl_offset"]
    wait_until(lambda: replica.client.info("replication")["master_repl_offset"] >= written, "the replica has it all")
    replica.client.replicaof("NO", "ONE")


def test_every_accepted_event_is_stored_after_a_primary_and_its_replica_swap_behind_one_address(server, replica):
    with Link(server.port) as address, Link(replica.port, delay=0.05) as lagging, Recommender(address.url) as recs:
        recs.learn(chart("AB"))
        promote(replica, server)
        server.follow(lagging.port)
        address.target = replica.port

        accepted = []
        for k in range(40):
            with suppress(Unavailable):
                accepted += [f"i{k}"] * recs.learn([click("u", f"i{k}", k)]).accepted
        with Recommender(replica.url) as truth:
            assert ids(truth.history("u")) == accepted[::-1]
        assert len(accepted) == 40
        assert ids(recs.history("u")) == accepted[::-1]


def test_a_writer_never_mixes_two_servers_that_both_take_writes(server, replica):
    ratings = [rate(f"u{k % 7}", f"i{k % 11}", k % 6, k) for k in range(90)]
    items = sorted({rating["item"] for rating in ratings})
    with Proxy(server.port) as address, Recommender(address.url) as recs:
        recs.learn(ratings[:30])
        promote(replica, server)
        recs.learn([rate(f"u{k}", item, 5, 30) for k in range(7) for item in items])  # only the old primary has these
        address.target = replica.port
        address.before_exec(":profiles", "cut the request")
        for first in range(30, 90, 10):
            recs.learn(ratings[first : first + 10])
    with Recommender(replica.url) as survivor, Recommender(replica.url, namespace="undisturbed") as undisturbed:
        undisturbed.learn(ratings)
        assert counts_and_sums(survivor, items) == counts_and_sums(undisturbed, items)
        assert survivor.history("u1") == undisturbed.history("u1")


def test_a_replica_serves_lists_and_says_why_it_cannot_learn(server, replica):
    with Recommender(server.url) as recs:
        recs.learn([*chart("AB"), click("u", "A")])
        wait_until(lambda: replica.client.hgetall("recs:head") == server.client.hgetall("recs:head"), "it is copied")
    with Recommender(replica.url) as recs:
        assert ids(recs.recommend("u")) == ids(recs.recommend("u", model="lfm")) == ["B"]
        with pytest.raises(Unavailable, match=rf"127\.0\.0\.1:{replica.port} is a replica"):
            recs.learn([click("u", "B")])


def test_a_connection_that_redis_closed_while_it_was_idle_costs_nothing(server):
    with Recommender(server.url) as recs:
        for item in "AB":
            assert recs.learn([click("u", item)]).accepted == 1
            server.client.client_kill_filter(_type="normal")
            assert recs.recommend("v", model="lfm")
            server.client.client_kill_filter(_type="normal")


@pytest.fixture(scope="module")
def sentinels(need, tmp_path_factory):
    need(find_server(), "redis-server or valkey-server")
    with Sentinels(tmp_path_factory.mktemp("sentinels")) as sentinels:
        yield sentinels


def test_a_sentinel_that_is_misnamed_or_refuses_is_explained_without_its_password(sentinels):
    for right, wrong in (("/shop/", "/news/"), (Sentinels.PASSWORD, "wrong-s3cret")):
        with pytest.raises(Unavailable, match=r"no Sentinel at 127\.0\.0\.1.*sentinel_password") as refusal:
            Recommender(sentinels.url.replace(right, wrong))
        assert "s3cret" not in f"{refusal.value}{refusal.value.__cause__}"


def test_no_acknowledged_event_is_lost_when_sentinel_retires_a_primary_that_still_takes_writes(sentinels, namespace):
    with Recommender(sentinels.url, namespace=namespace) as recs, ThreadPoolExecutor() as pool:
        recs.learn(chart("AB"))
        failover, acknowledged = pool.submit(sentinels.fail_over, "retired"), []
        for k in count():
            acknowledged += [f"u{k}"] * recs.learn([click(f"u{k}", "A")]).accepted
            if failover.done():
                break
        failover.result()
        sentinels.sentinels[0].freeze()  # the other two still know the way
        with Recommender(sentinels.url, namespace=namespace) as later:
            assert later.learn([click("last", "A")]).accepted == 1
            assert [user for user in acknowledged if not later.history(user)] == []
            assert later.stats().events == 3 + len(acknowledged) + 1
