"""The event clock: gaps, clocks that are far off, and retention."""

import json
import random
import time

import pytest

from stream_recs.engine.engine import Engine

from .scenes import (
    DAY,
    START,
    chart,
    click,
    contents,
    crowd,
    forget,
    ids,
    listing,
    merge,
    rate,
    scores,
    two_camps,
    visit,
)


def as_of(recs):
    return json.loads(recs.lookups.trending(0, {}))["as_of"]


def pass_days(recs, first, last):
    for day in range(first, last):
        recs.learn([click("regular", "evergreen", day * DAY)])


def test_only_interactions_advance_the_clock(recs):
    recs.learn([click("u", "A", 10), click("u", "B", 5)])
    recs.learn(
        [listing("A", at=DAY), merge("u", "v", DAY), {"kind": "forget", "user": "w"}, click("v", "A", DAY, "unrate")]
    )
    assert as_of(recs) == START + 10


@pytest.mark.parametrize("shift", [0, -START], ids=["2020", "1970"])
def test_an_old_backfill_then_a_live_click_leaves_lists_full_and_sensible(recs, shift):
    recs.learn(event | {"ts": event["ts"] + shift} for event in [*two_camps(), *crowd("hit", 200, 4000)])
    recs.learn([{"user": "live", "item": "a-1"}])
    assert as_of(recs) == pytest.approx(time.time(), abs=600)
    assert recs.stats().users == 601
    assert "hit" in ids(recs.trending(2))
    assert len(recs.trending(50)) == 50
    for user, camp in (("live", "a"), ("b1", "b")):
        assert sum(item[0] == camp for item in ids(recs.recommend(user))) >= 8
    assert {item[0] for item in ids(recs.similar("b-1"))} == {"b"}


def test_one_clock_far_ahead_does_not_spoil_a_backfill(recs):
    recs.learn([{"user": "wrong", "item": "X", "ts": time.time() + DAY / 2}])
    recs.learn([*two_camps(), *crowd("hit", 200, 4000)])
    assert "hit" in ids(recs.trending(2))
    assert sum(item[0] == "b" for item in ids(recs.recommend("b1"))) >= 8


def test_clocks_far_behind_do_not_trend(recs):
    recs.learn(chart("AB"))
    recs.learn(crowd("from 1970", 5, -START))
    assert ids(recs.trending()) == ["A", "B", "from 1970"]
    assert as_of(recs) == START


def test_idle_visitors_expire_and_customers_stay(open_recs):
    recs = open_recs(retention_days=6)
    recs.learn([click("visitor", "passing"), click("visitor", "listed"), listing("listed"), merge("guest", "buyer")])
    recs.learn([rate("rater", "rated", 4), click("buyer", "bought", 0, "purchase")])
    pass_days(recs, 1, 6)
    assert recs.stats().users == 4
    pass_days(recs, 6, 9)
    assert recs.stats().users == 3
    for gone in ("b'visitor'", "b'guest'"):
        assert gone not in repr(contents(recs))
    assert set(ids(recs.recommend("buyer"))) == {"evergreen", "rated", "listed"}
    assert set(ids(recs.recommend("rater"))) == {"evergreen", "bought", "listed"}


def test_distinct_users_are_exact_within_the_retention(open_recs):
    recs = open_recs(retention_days=6)
    for day in range(0, 30):
        recs.learn([click("regular", "B", day * DAY), *([click("weekly", "A", day * DAY)] if day % 5 == 0 else [])])
    assert scores(recs.popular()) == {"A": 1, "B": 1}


def test_a_dislike_outlasts_the_retention(open_recs):
    recs = open_recs(retention_days=3)
    recs.learn([click("u", "A", 0, "dislike")])
    pass_days(recs, 1, 8)
    recs.learn([click("v", "A", 8 * DAY)])
    assert ids(recs.recommend("u")) == ["evergreen"]


def test_an_item_that_comes_back_starts_afresh(open_recs):
    recs = open_recs(retention_days=3)
    recs.learn([*visit("u", ["seasonal", "evergreen"]), click("u", "kept", 3, "purchase")])
    pass_days(recs, 1, 8)
    assert "seasonal" not in ids(recs.trending() + recs.similar("evergreen") + recs.history("u"))
    recs.learn([click("v", "seasonal", 8 * DAY), {"kind": "forget", "user": "u"}])
    assert scores(recs.popular()) == {"seasonal": 1, "evergreen": 1}


@pytest.mark.parametrize("days_at_a_time", [1, 20], ids=["live", "backfill"])
def test_redis_levels_off_as_visitors_and_items_come_and_go(open_recs, days_at_a_time):
    recs, sizes = open_recs(retention_days=3), []
    for first in range(0, 60, days_at_a_time):
        days = range(first, first + days_at_a_time)
        visits = [
            (f"v{d}.{k}", [f"i{d}.{k % 9}", f"i{d}.{k % 7}"], d * DAY + 200 * k) for d in days for k in range(300)
        ]
        recs.learn(event for each in visits for event in visit(*each))
        if days[-1] % 20 == 19:
            logs = (b":journal", b":receipts", b":snapshot")  # trimmed by size, not by time
            sizes.append(sum(len(value) for key, value in contents(recs).items() if not key.endswith(logs)))
    assert max(sizes) < 1.2 * min(sizes)
    assert recs.stats().users < 300 * 8


def test_the_models_level_off_and_new_items_inherit_nothing_from_retired_ones(open_recs, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", 7)
    recs, dice, sizes = open_recs(retention_days=3), random.Random(0), []
    recs.learn([click("buyer", "staple", 0, "purchase"), click("buyer", "0.0")])
    for day in range(40):
        items = [f"{day}.{k}" for k in range(100)]
        recs.engine = Engine(recs.store)
        recs.learn(e for k in range(150) for e in visit(f"{day}.{k}", dice.sample(items, 3), day * DAY + 500 * k))
        recs.learn([click(f"{day}.0", "staple", day * DAY + 80_000)])
        for item in dice.sample(items, 5):
            assert set(ids(recs.similar(item, 200, "co-occurrence"))) <= {*items, "staple"}
        assert len(recs.similar("staple", 500, "co-occurrence")) <= 3 * 5
        assert {item.partition(".")[0] for item in ids(recs.trending())} <= {str(day), "staple"}
        with recs.engine.replica() as replica:
            sizes.append(sum(array.nbytes for array in replica.snapshot().arrays.values()))
    assert {entry.because for entry in recs.recommend("buyer", 200, "blend")} <= {"staple", None}
    assert max(sizes[30:]) < 1.2 * max(sizes[10:20])


def test_a_guest_who_rates_just_after_their_account_is_forgotten_does_not_expire(open_recs):
    recs = open_recs(retention_days=3)
    recs.learn([click("guest", "A"), merge("guest", "account", 1)])
    recs.learn([forget("account", 2), rate("guest", "B", 4, 3)])
    pass_days(recs, 1, 8)
    assert ids(recs.history("guest")) == ["B"]
