"""`bought_together`: what makes an order, and what a cart is offered."""

import random
from collections import Counter
from itertools import permutations

import pytest

from stream_recs.engine.engine import Engine

from .scenes import DAY, HOUR, buy, click, contents, crowd, ids, listing, merge, two_camps


def shelf(recs, cart, n=10, **options):
    return recs.page(None, [{"list": "bought_together", "items": list(cart), "n": n, **options}])[0]


def companions(recs, cart, n=200, **options):
    return [entry for entry in shelf(recs, cart, n, **options) if entry.source == "bought_together"]


def supports(recs, item):
    return {entry.item: entry.support for entry in companions(recs, [item])}


def orders(items, count):
    return [buy(f"buyer {k} of {items}", item, k) for k in range(count) for item in items]


def shared_orders(events):
    """For each two items, the orders that hold both."""
    found, last = [], {}
    for event in sorted((each for each in events if each["kind"] == "purchase"), key=lambda each: each["ts"]):
        ts, order = last.get(event["user"], (0, None))
        if event["ts"] - ts > 5:
            found.append(order := set())
        order.add(event["item"])
        last[event["user"]] = event["ts"], order
    return Counter(pair for order in found for pair in permutations(order, 2))


def shopping(dice):
    """Regulars who look at items and buy some, with up to 7 seconds between two events."""
    events = []
    for visit in range(150):
        user, at = f"u{dice.randrange(12)}", visit * HOUR
        for item in dice.choices(range(25), k=dice.randrange(1, 9)):
            at += dice.choice((0, 0, 1, 2, 5, 6, 7))
            events.append(click(user, f"i{item}", at, dice.choice(("purchase",) * 4 + ("view", "cart"))))
    return events


def assert_counted(recs, events):
    found = {(f"i{k}", other): count for k in range(25) for other, count in supports(recs, f"i{k}").items()}
    assert found == shared_orders(events)


@pytest.mark.parametrize("batch", [1, 7, 2000])
def test_support_is_the_number_of_orders_however_they_are_batched(recs, batch):
    events = shopping(random.Random(batch))[: 200 * batch]
    for first in range(0, len(events), batch):
        recs.learn(events[first : first + batch])
    assert_counted(recs, events)


@pytest.mark.parametrize("snapshot_after", [2, 1000], ids=["from a snapshot", "from the journal"])
def test_writers_that_take_turns_and_restart_agree(recs, monkeypatch, snapshot_after):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", snapshot_after)
    events, steady = shopping(random.Random(0)), Engine(recs.store)
    for k, first in enumerate(range(0, len(events), 90)):
        (steady if k % 2 else Engine(recs.store)).learn_events(events[first : first + 90])
    assert_counted(recs, events)


def test_an_order_that_comes_late_and_backwards_is_paired(recs, learn):
    learn([buy("u", "Z", DAY), buy("u", "C", 8), click("u", "C", HOUR), buy("u", "B", 4), buy("u", "A")])
    assert supports(recs, "A") == {"B": 1, "C": 1}


def test_the_gap_that_ends_an_order_is_not_rounded(recs, learn):
    learn([buy("u", "A", 0.75), buy("u", "B", 5.75), buy("u", "C", 10.875)])
    assert supports(recs, "B") == {"A": 1}


def test_a_merge_counts_no_order_again(recs, learn):
    learn([buy("guest", "A"), buy("guest", "B"), merge("guest", "u", 1), buy("u", "C", 2)])
    assert supports(recs, "A") == {"B": 1, "C": 1}


def test_a_long_order_pairs_each_line_with_thirty_on_each_side(recs):
    lines = [buy("u", f"i{k}") for k in range(100)]
    recs.learn(lines[:45])
    recs.learn(lines[45:])
    assert supports(recs, "i90").keys() == {f"i{k}" for k in range(60, 100)} - {"i90"}
    assert supports(recs, "i14").keys() == {f"i{k}" for k in range(45)} - {"i14"}


def test_without_purchases_nothing_is_stored_and_trending_fills_the_list(recs):
    recs.learn(two_camps(40))
    assert {entry.source for entry in shelf(recs, ["a-1", "unknown"])} == {"trending"}
    assert len(shelf(recs, [])) == 10
    assert not [key for key in contents(recs) if key.endswith((b"companions", b"buyers")) or b"sellers" in key]


@pytest.fixture
def shop(recs):
    """Clocks sell best, and mostly with other clocks."""
    clocks = [f"alarm clock bakelite {colour}" for colour in ("green", "red", "pink", "ivory", "blue", "black")]
    others = ["battery", "jam set", "labels", "hot water bottle", "blanket", *(f"thing{k}" for k in range(40))]
    recs.learn(listing(item, title=item) for item in clocks + others)
    recs.learn([*orders(clocks, 40), *orders([clocks[0], "battery"], 5), *orders([clocks[0], "thing0"], 1)])
    recs.learn([*orders(["jam set", "labels"], 3), *orders(["hot water bottle", "blanket"], 1)])
    return recs


CART = ["alarm clock bakelite green", "jam set", "hot water bottle"]


def test_each_item_of_a_cart_gets_something_before_more_of_the_same(shop):
    found = companions(shop, CART)
    assert {entry.because: entry.item for entry in found[:3]} == dict(
        zip(CART, ("battery", "labels", "blanket"), strict=True)
    )
    assert all("clock" in item for item in ids(found[3:8]))
    assert ids(shelf(shop, CART[:1], 1)) == ["battery"]


def test_a_boost_of_zero_keeps_an_item_from_leading(shop):
    shop.learn([listing("battery", 1, boost=0)])
    assert ids(companions(shop, CART[:1]))[-1] == "battery"


def test_a_deleted_item_leaves_and_its_successor_inherits_nothing(shop):
    shop.learn([listing(item, 100, deleted=True) for item in ["labels", "blanket", "battery", "thing0"]])
    shop.learn([*crowd("labels", 3, 200), *(buy("u", item, 200) for item in ("jam set", "spoon"))])
    assert (supports(shop, "jam set"), supports(shop, "labels")) == ({"spoon": 1}, {})
    assert supports(shop, "spoon") == {"jam set": 1}


@pytest.mark.parametrize("size", [1, 2, 5, 6, 30, 100])
def test_scores_never_rise_and_pages_never_overlap(recs, size):
    dice = random.Random(size)
    recs.learn(buy(user, f"i{item}", user) for user in range(300) for item in dice.sample(range(250), 12))
    cart = [f"i{k}" for k in range(size)]
    found = companions(recs, cart)
    assert len({*ids(found)} - {*cart}) == len(found) >= 50
    assert [entry.score for entry in found] == sorted((entry.score for entry in found), reverse=True)
    assert {entry.because for entry in found} <= {*cart}
    assert [entry for first in range(0, 50, 5) for entry in shelf(recs, cart, 5, offset=first)] == found[:50]
