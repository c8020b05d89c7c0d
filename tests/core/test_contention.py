"""Every batch lands, however slow it is and however busy the other writers are."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest

from stream_recs import Recommender, Unavailable
from stream_recs.store import dead_letters
from tests.kafka.proxies import Link, Proxy
from tests.kafka.servers import wait_until

from .scenes import chart, click, forget, merge

pytestmark = pytest.mark.timeout(120)


@contextmanager
def busy_writer(url):
    """Learns a click every few milliseconds. Yields the list of its users so far."""
    users, over = [], threading.Event()

    def write():
        with Recommender(url) as recs:
            for k in count():
                users.extend([f"busy {k}"] * recs.learn([click(f"busy {k}", "A")]).accepted)
                if over.wait(0.02):
                    return

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            wait_until(lambda: users, "it has begun")
            yield users
        finally:
            over.set()
        writing.result()


def test_a_thousand_merges_and_forgets_take_few_round_trips(server):
    users = [f"u{k}" for k in range(1000)]
    with Link(server.port, delay=0.001) as link, Recommender(link.url) as recs:
        recs.learn([click(f"guest of {user}", "A") for user in users])
        for events in ([merge(f"guest of {user}", user, 1) for user in users], [forget(user, 2) for user in users]):
            link.round_trips = 0
            assert recs.learn(events).accepted == 1000
            assert link.round_trips < 200
        assert recs.stats().users == 0


def test_forgets_land_beside_a_busy_writer_and_ten_thousand_long_dead_letters(server):
    users = [f"user-{k:04}" for k in range(1000)]
    with Recommender(server.url) as recs:
        recs.learn(click(user, "A") for user in users)
        recs.learn({"note": "user-" * 1000, "user": "long"} for _ in range(dead_letters.KEPT - 1))
        recs.learn([{"user": users[-1], "note": "x" * 5000}])
        with busy_writer(server.url) as busy:
            assert recs.learn(forget(user, 1) for user in users).accepted == 1000
        assert recs.stats().users == len(busy)
        assert len(dead_letters.latest(recs.store, dead_letters.KEPT)) == dead_letters.KEPT - 1


def test_a_writer_whose_every_turn_is_slow_gets_through_and_says_what_it_took(server, caplog):
    with Link(server.port) as far, Recommender(far.url) as slow:
        slow.learn(chart("AB"))
        batch = slow.engine.batch()
        batch.add(click("slow", "B"), "test")
        with busy_writer(server.url) as busy:
            far.delay = 0.5
            assert slow.engine.commit(batch).accepted == 1
            far.delay = 0
        assert slow.stats().events == 3 + len(busy) + 1
    assert "another writer" in caplog.text
    assert min(slow.engine.setbacks.conflicts, slow.engine.setbacks.retries) >= 1


def test_a_writer_that_can_never_get_through_gives_up_and_names_redis(server, monkeypatch):
    monkeypatch.setattr("stream_recs.store.writer.GIVE_UP_AFTER", 0.5)
    with Proxy(server.port) as proxy, Recommender(proxy.url) as recs:
        recs.learn(chart("AB"))
        for _ in range(10_000):
            proxy.before_exec(":profiles", lambda: server.client.hincrby("recs:head", "rejected"))
        with pytest.raises(Unavailable, match=rf"Redis at 127\.0\.0\.1:{proxy.port} took no write"):
            recs.learn([click("u", "A")])
        assert recs.stats().events == 3
