"""What people buy again."""

import random

from .scenes import DAY, HOUR, buy, click, ids, merge, rate, refund, two_camps, visit

STAPLES, GADGETS = [f"staple {k}" for k in range(40)], [f"gadget {k}" for k in range(300)]


def grocer(weeks=12, customers=60):
    """Each week a customer buys most of their own twelve staples, and two gadgets, which no one buys twice."""
    dice = random.Random(0)
    staples = {f"c{k}": dice.sample(STAPLES, 12) for k in range(customers)}
    gadgets = {user: dice.sample(GADGETS, 2 * weeks) for user in staples}
    orders = [
        buy(user, item, week * 7 * DAY + k * 2 * HOUR)
        for week in range(weeks)
        for k, user in enumerate(staples)
        for item in [*dice.sample(staples[user], 9), *gadgets[user][2 * week : 2 * week + 2]]
    ]
    return orders, staples


def test_a_grocers_customers_are_offered_their_staples_and_not_their_gadgets(recs):
    orders, staples = grocer()
    recs.learn(orders)
    for user, own in staples.items():
        entries = recs.recommend(user, 12, repeats=True)
        assert len(set(ids(entries)) & set(own)) >= 11
        assert {(entry.source, entry.because) for entry in entries if entry.item in own} == {("blend", None)}
        assert not set(ids(recs.recommend(user, 50) + recs.recommend(user, 50, repeats="unbought"))) & set(own)
    assert recs.recommend("c0", 12, repeats=True) == recs.what_if("c0", [], 12, repeats=True)


def test_where_no_one_comes_back_repeats_give_way_to_new_items(recs):
    for events in zip(*[iter(two_camps(users=1200))] * 300, strict=False):
        recs.learn(events)
    had = {each.item for each in recs.history("a0")}
    assert not had & set(ids(recs.recommend("a0", 10, repeats=True)))
    assert had <= set(ids(recs.recommend("a0", 100, repeats=True)))


def test_what_was_returned_or_rated_low_is_not_offered_again(recs):
    orders, staples = grocer(weeks=6)
    first, second, *_ = staples["c0"]
    returns = [refund("c0", first, 50 * DAY) for order in orders if (order["user"], order["item"]) == ("c0", first)]
    recs.learn([*orders, *returns, rate("c0", second, 1, 50 * DAY)])
    assert not {first, second} & set(ids(recs.recommend("c0", 12, repeats=True)))


def test_history_shows_the_counts_and_the_kinds(open_recs):
    recs = open_recs(kind_weights={"share": 2})
    recs.learn([click("u", "milk", 0, "view"), buy("u", "milk", 60), *visit("u", ["jam", "jam"], 120)])
    recs.learn([buy("guest", "milk", 7 * DAY), merge("guest", "u", 7 * DAY), click("u", "milk", 9 * DAY, "share")])
    assert [(each.item, each.visits, each.purchases, each.kinds) for each in recs.history("u")] == [
        ("milk", 3, 2, ("view", "purchase", "other")),
        ("jam", 1, 0, ("click",)),
    ]
