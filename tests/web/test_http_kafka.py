"""With Kafka set, posted events go to the topics, and a worker learns them."""

import json

from stream_recs import Recommender
from stream_recs.store import dead_letters
from stream_recs.store.server import throwaway_server


def test_posts_wait_in_kafka_for_a_worker(stack, start):
    served = start("serve", **stack.settings)
    clicks = [{"user": "a", "item": "x"}, {"user": "a", "item": "y"}, {"user": 7, "item": "x"}]
    receipt = served.post([clicks[0], {"user": "a"}, *clicks[1:], {"kind": "item", "item": "y", "title": "Why"}]).json()
    assert [verdict["status"] for verdict in receipt["verdicts"]] == ["accepted", "rejected", *["accepted"] * 3]
    assert stack.recs.stats().events == 0
    (letter,) = stack.read("dead-letters", 1)
    assert (json.loads(letter.value()), dict(letter.headers())["reason"]) == ({"user": "a"}, b"item: required")
    (kept,) = served.http.get("/v1/admin/dead-letters").json()
    assert (json.loads(kept["payload"]), kept["reason"], kept["origin"]) == ({"user": "a"}, "item: required", "http[1]")

    stack.worker(rating_max=10)
    stack.learned(3, rejected=1)
    (entry,) = served.http.get("/v1/users/7/recommendations").json()["items"]
    assert (entry["item"], entry["title"], entry["because"]) == ("y", "Why", "x")
    what_if = served.http.post("/v1/admin/what-if", json={"user": "new", "clicks": ["x"]}).json()
    assert [entry["item"] for entry in what_if["items"]] == ["y"]

    on_the_workers_scale = served.post([{"user": "a", "item": "x", "rating": rating} for rating in (9, 11)]).json()
    assert [verdict["status"] for verdict in on_the_workers_scale["verdicts"]] == ["accepted", "rejected"]
    stack.learned(4, rejected=2)
    assert len(dead_letters.latest(stack.recs.store, 10)) == 2


def test_posts_with_rejects_go_on_while_redis_is_down(stack, start):
    with throwaway_server() as url:
        with Recommender(url, namespace=stack.recs.settings.namespace) as recs:
            recs.learn([{"user": "a", "item": "x"}])
        served = start("serve", **stack.settings | {"redis_url": url})
        assert served.post({"user": "a", "item": "y"}).status_code == 200
    receipt = served.post([{"user": "a", "item": "z"}, 7]).json()
    assert (receipt["accepted"], receipt["rejected"]) == (1, 1)
    assert [letter.value() for letter in stack.read("dead-letters", 1)] == [b"7"]


def test_nothing_is_acknowledged_while_kafka_is_down(stack, broker, start):
    served = start("serve", **stack.settings)
    broker.stop()
    try:
        assert served.post({"user": "a", "item": "x"}).status_code == 503
        assert served.items("/v1/trending") == []
    finally:
        broker.start()
    assert served.post({"user": "a", "item": "x"}).status_code == 200
