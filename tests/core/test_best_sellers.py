"""`best_sellers` against a count of the events themselves."""

import random
from collections import Counter, defaultdict

import pytest

from stream_recs.engine.engine import Engine
from stream_recs.models.records import DAYS_OF_BUYERS
from stream_recs.store.limits import MAX_DAYS

from .scenes import DAY, HOUR, buy, click, contents, crowd, forget, ids, listing, merge, refund, scores

WINDOWS = (1, 2, 7, 8, 30, 31, 100, 365)


def best(recs, n=200, **options):
    return recs.page(None, [{"list": "best_sellers", "n": n, **options}])[0]


def buyers(events, days):
    """Each item's buyers. The window begins on the hour, or past 30 days at midnight."""
    step = HOUR if days <= 30 else DAY
    since = (max(event["ts"] for event in events if event["kind"] in ("purchase", "click")) - days * DAY) // step * step
    accounts = {event["user"]: event["into"] for event in events if event["kind"] == "merge"}
    gone = {event["user"] for event in events if event["kind"] == "forget"}
    purchases, refunds = defaultdict(list), Counter()
    for event in events:
        pair = accounts.get(event["user"], event["user"]), event.get("item")
        if event["kind"] == "purchase" and pair[0] not in gone:
            purchases[pair].append(event["ts"])
        refunds[pair] += event["kind"] == "refund"
    kept = {pair: sorted(times)[refunds[pair] :] for pair, times in purchases.items()}
    return Counter(item for (_, item), times in kept.items() if times and times[-1] >= since)


def trade(dice, count, days, items=60):
    """Purchases in the order of time, of items that come and go. Some are looked at again later."""
    events = []
    for at in sorted(dice.uniform(0, days * DAY) for _ in range(count)):
        user, item = f"u{dice.randrange(80)}", f"i{int(items * (dice.random() ** 3 + at / (days * DAY))) % items}"
        events.append((buy if dice.random() < 0.8 else click)(user, item, at))
    return events


def assert_exact(recs, events, allowed=None, **options):
    for days in WINDOWS:
        expected = {item: count for item, count in buyers(events, days).items() if not allowed or item in allowed}
        found = best(recs, days=days, **options)
        assert [entry.score for entry in found] == sorted(expected.values(), reverse=True)[:200]
        assert scores(found).items() <= expected.items()
        assert best(recs, 3, days=days, **options) + best(recs, 7, days=days, offset=3, **options) == found[:10]


def test_buyers_are_kept_for_the_longest_window():
    assert DAYS_OF_BUYERS >= MAX_DAYS


@pytest.mark.parametrize("days", [3, 45, 500])
def test_it_is_exact_as_the_stream_goes_on(recs, days):
    events = trade(random.Random(days), 1500, days)
    for end in range(150, 1501, 150):
        recs.learn(events[end - 150 : end])
        assert_exact(recs, events[:end])


@pytest.mark.parametrize("seed", range(3))
def test_it_is_exact_under_refunds_merges_and_forgetting_in_any_order(recs, seed):
    dice = random.Random(seed)
    events, end = trade(dice, 1200, 60), 60 * DAY
    bought = [event for event in events if event["kind"] == "purchase"]
    events += [refund(event["user"], event["item"], end) for event in dice.sample(bought, 200)]
    events += [merge(f"u{k}", f"u{k + 10}", end) for k in range(10)]
    events += [forget(f"u{k}", end + 1) for k in range(20, 25)]
    dice.shuffle(events)
    for first in range(0, len(events), 100):
        recs.learn(events[first : first + 100])
    assert_exact(recs, events)


def test_a_visit_that_turns_out_to_be_anothers_takes_its_purchase_along(recs):
    recs.learn([*crowd("x", 30), buy("ann", "A"), merge("tablet", "ann", 10)])
    recs.learn([buy("tablet", "A", 5 * DAY), buy("bob", "A", 5 * DAY)])
    assert scores(best(recs, days=1)) == {"A": 2}
    recs.learn([merge("tablet", "bob", 5 * DAY + 10)])
    assert (scores(best(recs, days=1)), scores(best(recs))) == ({"A": 1}, {"A": 2})


def test_purchases_leave_as_the_clock_moves_and_then_take_no_room(recs):
    events = [buy(k, "A") for k in range(30)]
    recs.learn(events)
    for day in (2, 9, 40, 120, 380, 420):
        recs.learn(later := crowd("x", 25, day * DAY))
        assert_exact(recs, events := events + later)
    assert not [key for key in contents(recs) if b"sellers" in key or b"buyers" in key]


def test_a_backfill_after_a_few_live_events_is_counted_whole(recs):
    recs.learn(crowd("x", 3, 900 * DAY))
    events = trade(random.Random(0), 1000, 20)
    for first in range(0, 1000, 100):
        recs.learn(events[first : first + 100])
    assert_exact(recs, events)


@pytest.mark.parametrize("every", [2, 7, 300])
def test_it_stays_full_and_exact_under_a_filter(recs, every):
    dice, items = random.Random(every), [f"i{k}" for k in range(2600)]
    events = trade(dice, 3000, 40, len(items)) + [buy("all", item, dice.uniform(0, 40 * DAY)) for item in items]
    recs.learn(listing(item, attributes={"sale": k % every == 0}) for k, item in enumerate(items))
    recs.learn(sorted(events, key=lambda event: event["ts"]))
    assert_exact(recs, events, set(items[::every]), where={"sale": True})
    assert_exact(recs, events)


def test_a_deleted_item_leaves_and_comes_back_with_no_buyers(recs):
    recs.learn([buy("u", "A"), buy("v", "A"), buy("v", "B")])
    recs.learn([listing("A", 1, deleted=True)])
    assert ids(best(recs)) == ["B"]
    recs.learn([buy("u", "A", 2), forget("v", 3)])
    assert scores(best(recs)) == {"A": 1}
    assert recs.store.redis.hlen(recs.store.keys.buyers) == recs.store.redis.zcard(recs.store.keys.sellers_due) == 1


@pytest.mark.parametrize("snapshot_after", [2, 1000], ids=["from a snapshot", "from the journal"])
def test_writers_that_take_turns_and_restart_agree(recs, monkeypatch, snapshot_after):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", snapshot_after)
    events, steady = trade(random.Random(1), 1000, 50), Engine(recs.store)
    for k in range(10):
        (steady if k % 2 else Engine(recs.store)).learn_events(events[100 * k : 100 * k + 100])
        assert_exact(recs, events[: 100 * k + 100])
