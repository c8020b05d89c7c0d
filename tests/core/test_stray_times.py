"""No handful of events, however they are dated, expires the data, takes over the lists or spoils a backfill."""

import json
import random
import time

import pytest

from stream_recs.engine.engine import Engine

from .scenes import DAY, HOUR, START, buy, click, crowd, ids, rate, visit


def as_of(recs):
    return json.loads(recs.lookups.trending(0, {}))["as_of"]


def stories(visits, first=0):
    """A visit every 10 seconds, each to three stories. One comes out every 10 minutes, and is read for a few hours."""
    for k in range(first, first + visits):
        dice = random.Random(k)
        yield from visit(f"u{k}", [f"s{k // 60 - int(dice.expovariate(1 / 8))}" for _ in range(3)], 10 * k)


def hit_rate(recs, events):
    hits = 0
    for first in range(0, len(events), 100):
        lists = [ids(recs.recommend(event["user"], 5)) for event in events[first : first + 100]]
        hits += sum(event["item"] in shown for event, shown in zip(events[first:], lists, strict=False))
        recs.learn(events[first : first + 100])
    return hits / len(events)


@pytest.mark.parametrize("days", [(200, 400, 900), range(25, 400, 25), (0.5,)])
def test_stray_times_move_neither_the_clock_nor_retention(recs, learn, days):
    recs.learn(stories(1500))
    before = as_of(recs), ids(recs.trending(5))
    learn([click("stray", f"x{day}", day * DAY) for day in days])
    recs.engine = Engine(recs.store)
    assert (as_of(recs), ids(recs.trending(5))) == before
    for k in range(30):
        recs.learn([{"user": f"live {k}", "item": "today"}])
        assert as_of(recs) == pytest.approx(time.time(), abs=600)
    assert recs.stats().users == 1500 + 1 + 30
    assert ids(recs.trending(1)) == ["today"]


@pytest.mark.parametrize(
    ("visits", "days"), [(1500, range(22, 900, 22)), (1500, [200, 400, 900] * 20), (17, [200, 400, 900])]
)
def test_more_strays_or_a_short_history_expire_nothing(recs, learn, visits, days):
    recs.learn(stories(visits))
    learn([click("stray", f"x{k}", day * DAY + k) for k, day in enumerate(sorted(days))])
    for k in range(30):
        recs.learn([{"user": f"live {k}", "item": "today"}])
    assert recs.stats().users == visits + 1 + 30


def test_strays_in_the_middle_of_a_stream_never_add_up(recs):
    for k in range(30):
        recs.learn([*stories(200, 200 * k), *([click("stray", "x", (100 + 50 * k) * DAY)] if k > 3 else [])])
    assert (as_of(recs), recs.stats().users) == (START + 59_992, 6001)


def test_the_clock_follows_a_stream_that_really_has_moved_on(recs):
    recs.learn(stories(700))
    for day in range(20, 160, 10):
        recs.learn(crowd(f"day {day}", 20, day * DAY))
        assert as_of(recs) == START + day * DAY
    assert recs.stats().users <= 10 * 20


@pytest.mark.parametrize("after", [3000, DAY, None], ids=["within the hour", "next day", "now"])
@pytest.mark.parametrize("items", [("made up", "invented"), ("s90", "s90")])
def test_two_events_never_outweigh_a_history(recs, after, items):
    recs.learn(stories(12_000))
    when = {"ts": after and START + 120_000 + after}
    recs.learn([click("tester", items[0]) | when, buy("other", items[1]) | when])
    for entries in (recs.trending(2), *(recs.recommend(f"u{k}", 2) for k in range(11_000, 12_000, 50))):
        assert not set(items) & set(ids(entries))


@pytest.mark.parametrize("live", [3, 600])
def test_a_backfill_after_live_events_is_about_as_good_as_one_before_them(open_recs, live):
    events = list(stories(8000))
    old, new, later = events[: -900 - live], events[-900 - live : -900], events[-900:]
    in_order, backfilled = open_recs(), open_recs()
    in_order.learn(old + new)
    backfilled.learn(new)
    for first in range(0, len(old), 6000):
        backfilled.learn(old[first : first + 6000])
        backfilled.engine = Engine(backfilled.store)
    expected, found = (recs.blend()["stranger"]["loss"] for recs in (in_order, backfilled))
    assert found == pytest.approx(expected, rel=0.05)
    assert hit_rate(backfilled, later) > 0.93 * hit_rate(in_order, later)


def test_one_live_click_does_not_spoil_the_backfill_after_it(open_recs):
    alone, after_a_click = open_recs(), open_recs()
    after_a_click.learn([{"user": "tester", "item": "test"}])
    for recs in (alone, after_a_click):
        recs.learn(stories(2000))
    assert as_of(after_a_click) == as_of(alone)
    assert set(ids(after_a_click.trending(3))) <= set(ids(alone.trending(5)))


def test_a_backfill_leaves_what_trends_now_on_top(recs):
    recs.learn(crowd("today", 100, 30 * DAY))
    recs.learn(stories(3000))
    assert (ids(recs.trending(1)), as_of(recs)) == (["today"], START + 30 * DAY)


def test_a_backlog_gives_what_the_live_stream_gave(recs):
    batch = recs.engine.batch()
    for event, sent in ((rate("u", "A", 1, 9 * HOUR), 0), (rate("u", "A", 5, 60), 60), (click("u", "B", 2 * DAY), 60)):
        batch.add_json(json.dumps(event).encode(), "topic", START + sent)
    (report,) = recs.engine.learn([batch])
    assert (recs.history("u")[0].rating, as_of(recs)) == (5, START + 60)
    assert [reject.reason for reject in report.rejects] == ["ts: more than a day in the future when it was sent"]
