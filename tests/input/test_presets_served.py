"""A preset behind HTTP and Kafka."""

import json

from tests.input.shop_messages import bigquery, enriched, segment, visit
from tests.web.conftest import serving


def items_of(recs, user):
    return {entry.item for entry in recs.history(user)}


def test_a_webhook_posts_straight_to_the_engine(redis_url):
    with serving(redis_url, mapping="segment") as served:
        receipt = served.post({"batch": visit(segment)}).json()
        assert (receipt["accepted"], receipt["rejected"]) == (9, 0)
        assert served.post({"batch": visit(segment)}).json()["accepted"] == 0
        assert items_of(served.recs, "ann") == {"pot", "mug", "tea"}


def test_posted_messages_reach_a_worker_as_plain_events(stack):
    post = stack.serve(mapping="snowplow")
    assert post([*visit(enriched)[:-1], enriched("view", None, [])])["rejected"] == 1
    stack.worker(mapping="snowplow")
    stack.learned(6, rejected=1)
    assert items_of(stack.recs, "ann") == {"pot", "mug", "tea"}


def test_a_worker_reads_a_shops_own_topic(stack):
    stack.create_topic("clicks")
    messages, no_product = visit(bigquery)[:-1], bigquery("view", "ann", [])
    stack.send("clicks", [*messages, *messages, no_product], key="ann")
    stack.worker(mapping="ga4")
    stack.learned(6, rejected=1)
    assert items_of(stack.recs, "ann") == {"pot", "mug", "tea"}
    [letter] = stack.read("dead-letters", 1)
    assert (json.loads(letter.value()), dict(letter.headers())["reason"]) == (no_product, b"lines: nothing at items")
