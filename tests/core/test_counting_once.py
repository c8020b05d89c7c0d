"""Repeated events, users who come back to an item, and ids that own too much."""

import pytest
from click.testing import CliRunner

from stream_recs import Incompatible, Recommender
from stream_recs.cli import main
from stream_recs.engine.engine import Engine

from .scenes import DAY, START, buy, click, contents, forget, ids, listing, merge, rate, scores, visit


def test_only_the_same_event_is_a_repeat(recs):
    different = [
        *(click("u", "A"), click("u", "B"), click("v", "A"), click("u", "A", DAY), rate("u", "A", 1)),
        *(rate("u", "A", 2), buy("u", "A", value=1), buy("u", "A", value=2), merge("g", "u"), merge("h", "u")),
        *(listing("A", hidden=True), listing("B", hidden=True), listing("B", hidden=False), forget("v", 1)),
        *(buy("u", "A", value=1, quantity=2), rate("u", "A", 1, 5), click("v", "C", 5), forget("v", 9)),
    ]
    events = [event | {"id": 1} for event in different]
    assert recs.learn(events + events).accepted == len(events)
    assert (ids(recs.trending()), recs.history("v")) == (["B"], [])
    assert recs.learn(events).accepted == 0


def test_a_retry_may_be_spelled_or_stamped_anew(recs):
    recs.learn([click(7, "A", id=1), {"user": 7, "item": "A", "id": "untimed"}])
    retries = [click("7", "A", 1800, id="1"), {"user_id": 7, "item_id": "A", "timestamp": START * 1000, "id": 1}]
    assert recs.learn([*retries, {"user": 7, "item": "A", "id": "untimed", "attempt": 2}]).ignored == [0, 1, 2]


def test_a_user_with_a_full_profile_counts_once_for_each_item(recs):
    items = [f"i{k}" for k in range(5300)]
    for turn in range(4):
        recs.engine = Engine(recs.store)
        recs.learn(visit("crawler", items, turn * 6000))
    assert (recs.stats().items, set(scores(recs.popular(200)).values())) == (5300, {1})
    assert recs.similarity("i1", "i2", "co-occurrence").support == 1
    recs.learn([forget("crawler", DAY)])
    assert recs.stats().items == 0
    assert "crawler" not in repr(contents(recs))


@pytest.mark.parametrize("size", [200, 70_000])
def test_status_names_an_id_that_owns_an_outsized_share(redis_url, namespace, size):
    def status():
        return CliRunner().invoke(main, ["status", "--redis-url", redis_url, "--namespace", namespace]).output

    with Recommender(redis_url, namespace=namespace) as recs:
        recs.learn(click(f"u{k % 5000}", f"i{k % 499}") for k in range(size))
        assert "owns" not in status()
        recs.learn(click("undefined", f"i{k % 499}") if k % 2 else click(f"u{k}", "null") for k in range(2 * size))
        assert "the user 'undefined' owns" in status()
        assert "the item 'null' owns" in status()
        recs.learn([forget("undefined", 1)])
        assert "undefined" not in status()


def test_the_scale_is_fixed_by_the_first_rating(redis_url, namespace):
    def open_one(**settings):
        return Recommender(redis_url, namespace=namespace, **settings)

    with open_one() as writer, open_one() as ranker:
        for recs in (writer, ranker):
            assert recs.learn([listing("A", title="A"), click("u", "A"), rate("u", "A", 9)]).rejected == 1
        with open_one(rating_max=10) as loader:
            assert loader.learn([rate("u", "A", 9), rate("v", "low", 4)]).accepted == 2
        assert writer.learn([rate("u", "B", 8)]).accepted == 1
        ranker.learn([click("v", "A")])
        assert ranker.settings.rating_max == 10
    with pytest.raises(Incompatible, match="rating_max=10"):
        open_one(rating_max=5)
