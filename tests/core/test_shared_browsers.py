"""One guest id that several people log in from."""

import random
from itertools import permutations

import pytest

from .scenes import DAY, HOUR, buy, click, contents, forget, ids, listing, merge, rate, scores, visit

ALICES = [click("cookie", "kettle", 0), merge("cookie", "alice", 60)]
BOBS = [click("cookie", "ring", DAY), merge("cookie", "bob", DAY + 60)]


def state(recs, user):
    return {each.item: (each.rating, each.bought, each.disliked) for each in recs.history(user)}


def test_each_has_their_own_visit_in_any_order_and_the_latest_merge_stands(recs):
    for k, order in enumerate(permutations([*ALICES, *BOBS])):
        own = [event | {name: f"{event[name]}{k}" for name in ("user", "into") if name in event} for event in order]
        for events in [own] if k % 2 else [[event] for event in own]:
            recs.learn(events)
        recs.learn([click(f"cookie{k}", "later", 3 * DAY)])
        assert (ids(recs.history(f"alice{k}")), ids(recs.history(f"bob{k}"))) == (["kettle"], ["later", "ring"])
    assert scores(recs.popular()) == {"kettle": 24, "ring": 24, "later": 24}


def test_events_with_no_times_go_by_their_arrival(recs, learn):
    learn([{name: value for name, value in event.items() if name != "ts"} for event in [*ALICES, *BOBS]])
    assert (ids(recs.history("alice")), ids(recs.history("bob"))) == (["kettle"], ["ring"])


def test_a_visit_with_no_login_stays_with_the_last_account(recs, learn):
    learn([*ALICES, click("cookie", "lamp", DAY - 5 * HOUR), click("cookie", "ring", DAY - 4 * HOUR), *BOBS])
    assert (ids(recs.history("alice")), ids(recs.history("bob"))) == (["ring", "lamp", "kettle"], ["ring"])


def test_the_list_loses_the_visit_too(recs):
    recs.learn([*visit("someone", ["ring", "necklace"]), *ALICES, BOBS[0]])
    assert "ring" not in ids(recs.recommend("alice"))
    recs.learn([BOBS[1]])
    assert "ring" in ids(recs.recommend("alice"))
    assert "ring" not in {entry.because for entry in recs.recommend("alice")}


def test_what_the_other_overwrote_comes_back(recs, learn):
    learn([*ALICES, rate("alice", "kettle", 5, 100), rate("alice", "lamp", 4, 101), buy("alice", "mug", 102)])
    before = recs.history("alice")
    visit_ = [rate("cookie", "kettle", 1, DAY), click("cookie", "lamp", DAY, "dislike"), click("cookie", "mug", DAY)]
    learn([*visit_, buy("cookie", "lamp", DAY - 1), BOBS[1]])
    assert recs.history("alice") == before
    assert state(recs, "bob") == {"kettle": (1, False, False), "lamp": (None, True, True), "mug": (None, False, False)}
    assert recs.similarity("kettle", "lamp").support == 1


def test_what_the_account_did_itself_meanwhile_stays(recs, learn):
    learn([*ALICES, buy("cookie", "ring", DAY, rating=1), click("alice", "ring", DAY + 5, "like"), BOBS[1]])
    assert (state(recs, "alice")["ring"], state(recs, "bob")) == ((None, False, False), {"ring": (1, True, False)})
    assert scores(recs.popular()) == {"ring": 2, "kettle": 1}


@pytest.mark.parametrize(("gone", "stays", "item"), [("alice", "bob", "ring"), ("bob", "alice", "kettle")])
def test_forgetting_one_leaves_the_other_with_only_their_own(recs, learn, gone, stays, item):
    learn([*ALICES, *BOBS, forget(gone, 2 * DAY), click("cookie", "late", 30 if gone == "alice" else DAY + 30)])
    assert ids(recs.history(stays)) == [item] == ids(recs.popular())
    assert gone not in repr(contents(recs))


def test_a_visit_moves_though_the_account_had_the_item_in_between(recs, learn):
    between = [buy("cookie", "ring", DAY - 20), click("alice", "ring", DAY - 10, "view")]
    learn([*ALICES, *between, *BOBS])
    assert (state(recs, "alice")["ring"], state(recs, "bob")) == ((None, False, False), {"ring": (None, True, False)})


def test_a_forget_that_overtakes_its_merge_still_takes_the_visit(recs, learn):
    learn([*ALICES, BOBS[0], forget("bob", 2 * DAY), BOBS[1], click("cookie", "late", DAY + 5)])
    assert ids(recs.history("alice")) == ["kettle"] == ids(recs.popular())


def test_logins_that_follow_their_visits_in_one_batch_tell_one_item_apart(recs):
    recs.learn([buy("cookie", "ring"), BOBS[0], ALICES[1], BOBS[1]])
    assert (state(recs, "alice"), state(recs, "bob")) == ({"ring": (None, True, False)}, {"ring": (None, False, False)})


def test_a_long_visit_moves_whole_and_a_deleted_item_does_not_return(recs):
    items = [f"i{k}" for k in range(400)]
    recs.learn([*ALICES, *visit("cookie", items, DAY)])
    recs.learn([listing("i7", DAY + 500, deleted=True), merge("cookie", "bob", DAY + 600)])
    assert (ids(recs.history("alice")), set(ids(recs.history("bob")))) == (["kettle"], set(items) - {"i7"})
    assert len(recs.recommend("alice", 200)) == 200


def test_a_link_stays_small_however_much_its_guest_does(recs):
    recs.learn([*ALICES, *BOBS])
    for day in range(2, 42):
        recs.learn([*visit("cookie", [f"{day}.{k}" for k in range(30)], day * DAY), merge("cookie", "bob", day * DAY)])
    assert len(recs.store.redis.hget(recs.store.keys.links, "cookie")) < 15_000
    assert (ids(recs.history("alice")), len(recs.history("bob"))) == (["kettle"], 1201)


@pytest.mark.parametrize("seed", range(4))
def test_a_family_shares_a_browser(recs, seed):
    """Each visit has a login, and the events arrive shuffled."""
    dice, events, expected = random.Random(seed), [], {name: {} for name in ("ann", "bob", "cy")}
    for day in range(12):
        name = dice.choice(list(expected))
        events.append(merge("cookie", name, day * DAY + dice.randrange(600)))
        for k, item in enumerate(dice.sample("ABCDEF", 3)):
            expected[name][item] = rating = dice.randrange(6)
            events.append(rate("cookie", item, rating, day * DAY + 200 * k))
    dice.shuffle(events)
    while events:
        size = dice.choice([1, 3, 9])
        recs.learn(events[:size])
        del events[:size]
    assert {name: {each.item: each.rating for each in recs.history(name)} for name in expected} == expected
    assert scores(recs.popular()) == {item: sum(item in own for own in expected.values()) for item in "ABCDEF"}
