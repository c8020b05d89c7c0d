"""What a later event overrules or takes back: dislikes, purchases, and a forgotten user's weight."""

from itertools import permutations

import pytest

from .scenes import DAY, HOUR, buy, chart, click, crowd, forget, ids, listing, merge, rate, refund, scores, two_camps

OVERRULING = [{"kind": "like"}, {"kind": "purchase"}, {"kind": "rating", "rating": 3.5}, {"kind": "unrate"}]
NOT_OVERRULING = [{"kind": "click"}, {"kind": "cart"}, {"kind": "rating", "rating": 3}, {"kind": "refund"}]


def is_barred(recs, user):
    return "A" not in ids(recs.recommend(user, repeats=True))


def test_the_latest_opinion_stands_in_any_order(recs):
    recs.learn(chart("AB"))
    for k, other in enumerate(OVERRULING + NOT_OVERRULING):
        for disliked_at in (10, 30):
            for n, order in enumerate(permutations([({"kind": "dislike"}, disliked_at), (other, 20), ({}, 40)])):
                user = f"{k} {disliked_at} {n}"
                for fields, at in order:
                    recs.learn([click(user, "A", at, "view") | fields])
                assert is_barred(recs, user) == (disliked_at == 30 or other in NOT_OVERRULING), order


def test_a_withdrawn_dislike_leaves_nothing(recs, learn):
    learn([*chart("AB"), click("u", "A", 1, "dislike"), click("u", "A", 2, "unrate")])
    assert (recs.history("u"), ids(recs.recommend("u")), scores(recs.popular())["A"]) == ([], ["A", "B"], 2)


def test_a_refund_takes_back_one_purchase_in_any_order(recs):
    recs.learn(chart("AB"))
    for purchases in (1, 2):
        story = [(click, 0), *((buy, 10 + k) for k in range(purchases)), (refund, 20)]
        for n, order in enumerate(permutations(story)):
            user = f"{purchases} {n}"
            for event, at in order:
                recs.learn([event(user, "A", at)])
            assert [each.bought for each in recs.history(user)] == [purchases > 1]
            assert ("A" in ids(recs.recommend(user, repeats="unbought"))) == (purchases == 1)


def test_a_refund_does_not_cancel_a_later_purchase(recs, learn):
    learn([refund("u", "A", 0), buy("u", "A", 100), buy("v", "A", 100)])
    learn([refund("v", "A", 0)])
    assert (recs.history("u")[0].bought, recs.history("v")[0].bought) == (True, True)


@pytest.mark.parametrize("fields", [{"kind": "refund", "value": 12.5}, {"quantity": -1}, {"value": -12.5}])
def test_a_refund_is_no_sign_of_interest(recs, fields):
    recs.learn(chart("AB"))
    before = recs.trending(), recs.popular(), recs.stats()
    assert recs.learn([buy(f"u{k}", item, 5) | fields for k in range(20) for item in ("B", "boot")]).accepted == 40
    assert (recs.trending(), recs.popular(), recs.stats()) == before
    assert (recs.history("u1"), recs.recommend("u1")) == ([], recs.trending())


def test_refunded_purchases_leave_trending(recs):
    recs.learn([*(buy(f"u{k}", "boot") for k in range(30)), *(buy(f"v{k}", "kettle") for k in range(5))])
    assert ids(recs.trending()) == ["boot", "kettle"]
    recs.learn([refund(f"u{k}", "boot", DAY) for k in range(28)])
    assert ids(recs.trending()) == ["kettle", "boot"]


@pytest.mark.parametrize(("days", "pause"), [(1, 0), (3, 0), (1, 5 * HOUR)])
def test_forget_takes_a_crowds_weight_out_of_trending(recs, days, pause):
    recs.learn([*two_camps(), click("real", "spam", 4000)])
    for day in range(days):
        recs.learn(click(f"bot {k}", "spam", 4000 + day * DAY) for k in range(300))
    at = 4000 + (days - 1) * DAY + pause
    recs.learn(event for k in range(25) for event in crowd(f"a-{k}", 1, at))
    assert ids(recs.trending(1)) == ["spam"]
    recs.learn(forget(f"bot {k}", at + 1) for k in range(300))
    assert "spam" not in ids(recs.trending(20) + recs.recommend("a0") + recs.recommend("b1"))


@pytest.mark.parametrize("how", ["slowly", "in a backfill", "as guests"])
def test_forget_takes_the_weight_however_it_came(recs, how):
    if how == "in a backfill":
        recs.learn(crowd("today", 30, 400 * DAY))
    step = 300 if how == "slowly" else 0
    bots = [click(f"bot {k}", "spam", 4100 + step * k) for k in range(300)]
    recs.learn([*two_camps(), click("real", "spam", 4000), *bots])
    assert "spam" in ids(recs.trending(2))
    names = [bot["user"] for bot in bots]
    if how == "as guests":
        recs.learn(merge(name, "master", 5000) for name in names)
    recs.learn(forget(name, 500 * DAY) for name in (["master"] if how == "as guests" else names))
    assert "spam" not in ids(recs.trending(10) + recs.recommend("a0") + recs.recommend("b1"))


def test_forget_rewrites_the_lists_even_if_little_probability_moves(recs, monkeypatch):
    recs.learn([*two_camps(), click("real", "spam", 4000), *crowd("spam", 300, 4000)])
    assert "spam" in ids(recs.recommend("a0"))
    monkeypatch.setattr("stream_recs.engine.hot_lists.MAX_DRIFT", 1)
    recs.learn(forget(fan["user"], 4001) for fan in crowd("spam", 300, 4000))
    assert "spam" not in ids(recs.recommend("a0"))


def test_forget_leaves_what_others_added(recs):
    recs.learn([*chart("ABC"), *(rate(f"gone {k}", "A", 5) for k in range(10))])
    recs.learn(forget(f"gone {k}", 1) for k in range(10))
    assert ids(recs.trending()) == ["A", "B", "C"]


def test_an_option_keeps_lists_to_the_catalogue(recs):
    recs.learn([*chart(["undefined", "bare", "titled"]), listing("bare"), listing("titled", title="T")])
    recs.learn([click("u", "undefined"), click("u", "other")])
    assert ids(recs.trending(1)) == ["undefined"]
    for lookup in (recs.trending, recs.popular, lambda **options: recs.similar("other", **options)):
        assert ids(lookup(catalogued=True)) == ["bare", "titled"]
