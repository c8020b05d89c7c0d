"""Redis runs the rest of a transaction when one of its commands fails, so none of ours may be able to."""

import pytest

from stream_recs import Incompatible, Recommender, StreamRecsError
from stream_recs.store import snapshots
from tests.kafka.proxies import Proxy
from tests.kafka.servers import wait_until

from .scenes import chart, click, contents, forget, ids, listing, merge, rate, scores, two_camps

BEFORE = [*chart("AB"), rate("u", "A", 5), click("g", "B"), merge("g", "u", 1), listing("A", tags=["red"]), {}]
EVERY_KIND = [
    *(rate("u", "B", 4, 2), rate("v", "A", 1, 2), click("w", "C", 2), click("h", "A", 2), merge("h", "u", 3)),
    *(listing("B", 2, tags=["red"], boost=2), forget("x", 3), {}),
]
WRITTEN = [
    *("read:now", "read:codes", "read:cards", "read:boosts", "read:popular", "read:shelf", "read:tag:red"),
    *("receipts", "owed", "dead-letters", "journal", "co-ratings:log", "raters:0", "rating-totals"),
    *("profiles", "visitors", "accounts", "guests:u", "forgotten"),
]


def learned(recs):
    """All that is stored, less the queue of writers."""
    return {key: value for key, value in contents(recs).items() if b":turn" not in key}


@pytest.mark.parametrize("key", WRITTEN)
def test_a_key_that_another_program_has_taken_stops_all_of_a_commit(redis_url, namespace, key):
    with Recommender(redis_url, namespace=namespace) as recs:
        recs.learn(BEFORE)
        redis, key = recs.store.redis, f"{namespace}:{key}"
        ours = redis.dump(key)
        redis.set(key, "another program's")
        before = learned(recs)
        with pytest.raises(Incompatible, match="another program"):
            recs.learn(EVERY_KIND)
        assert learned(recs) == before

        redis.restore(key, 0, ours, replace=True) if ours else redis.delete(key)
        assert recs.learn(EVERY_KIND).accepted == 7
        assert scores(recs.popular()) == {"A": 4, "B": 2, "C": 1}


def test_a_key_that_is_taken_just_before_the_transaction_runs_stops_all_of_it(server):
    with Proxy(server.port) as proxy, Recommender(proxy.url) as recs:
        recs.learn(BEFORE)
        before = learned(recs)
        proxy.before_exec(":profiles", lambda: server.client.set("recs:owed", "another program's"))
        with pytest.raises(Incompatible, match="recs:owed"):
            recs.learn(EVERY_KIND)
        assert learned(recs) == before | {b"recs:owed": b"another program's"}


def test_a_journal_that_has_lost_its_head_stops_all_of_a_commit(server):
    with Recommender(server.url) as recs:
        recs.learn(BEFORE)
        server.client.delete("recs:head")
        before = learned(recs)
        with pytest.raises(Incompatible, match="restore a backup"):
            recs.learn(EVERY_KIND)
        assert {key: value for key, value in learned(recs).items() if key != b"recs:head"} == before


def test_a_user_who_may_not_begin_a_transaction_writes_none_of_it(server):
    server.client.execute_command("ACL SETUSER writer on >secret ~* +@all -multi")
    with Recommender(server.url.replace("//", "//writer:secret@")) as recs:
        with pytest.raises(StreamRecsError):
            recs.learn(BEFORE)
        assert (recs.stats().events, recs.history("u")) == (0, [])


def evict_uploads(server):
    server.client.config_set("maxmemory-policy", "volatile-lru")
    server.client.config_set("maxmemory", 1)
    wait_until(lambda: not server.client.keys("recs:snapshot:*"), "the upload is evicted")
    server.client.config_set("maxmemory", 0)


def test_a_snapshot_that_is_evicted_on_its_way_in_replaces_nothing(server, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_BYTES", -(10**9))
    monkeypatch.setattr("stream_recs.store.journal.OVERLAP", 0)
    with Proxy(server.port) as proxy, Recommender(proxy.url) as recs:
        recs.learn(two_camps())
        proxy.before_exec(":snapshot", lambda: evict_uploads(server))
        recs.learn([click("u", "b-1", 5000)])
        assert proxy.sprung
    with Recommender(server.url) as restarted:
        restarted.learn([click("v", "b-1", 5000)])
        assert {item[0] for item in ids(restarted.recommend("v", 5))} == {"b"}


def test_a_snapshot_that_never_fits_is_logged_and_holds_up_nothing(server, monkeypatch, caplog):
    with Recommender(server.url) as recs:
        recs.learn(two_camps())
        monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_BYTES", -(10**9))
        send = snapshots.Upload.send
        monkeypatch.setattr(snapshots.Upload, "send", lambda *both: (send(*both), evict_uploads(server)))
        for item in "AB":
            assert recs.learn([click("v", item)]).accepted == 1
    assert caplog.text.count("evicted a snapshot") == 1
