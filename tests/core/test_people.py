"""Guests, `merge` and `forget`."""

import json
from base64 import b64encode

import pytest

from stream_recs.engine.engine import Engine
from stream_recs.store import dead_letters

from .scenes import chart, click, contents, forget, ids, merge, rate, scores, two_camps, visit


def test_a_guest_is_personalised_and_takes_that_into_the_account(recs):
    recs.learn([*two_camps(), click("guest", "b-1", 5000, "view")])
    as_guest = recs.recommend("guest", 5)
    assert {(entry.item[0], entry.because) for entry in as_guest} == {("b", "b-1")}
    recs.learn([merge("guest", "account", 5001)])
    merged = recs.recommend("account", 5), recs.history("account"), recs.popular(), recs.trending(), recs.stats()
    assert merged[0] == as_guest
    assert recs.history("guest") == []
    recs.learn([merge("guest", "account", 5002)])
    assert merged == (
        recs.recommend("account", 5),
        recs.history("account"),
        recs.popular(),
        recs.trending(),
        recs.stats(),
    )


def test_a_guests_late_events_follow_a_chain_of_merges(recs, learn):
    learn([click("g", "A"), merge("g", "u", 5), click("g", "B", 1), merge("u", "v", 6), click("g", "C", 2)])
    learn([merge("v", "g", 7), merge("v", "v", 7), click("u", "A", 3, "purchase")])
    assert [(touch.item, touch.bought) for touch in recs.history("v")] == [("A", True), ("C", False), ("B", False)]
    assert scores(recs.popular()) == {"A": 1, "B": 1, "C": 1}
    assert recs.stats().users == 1


def test_merging_keeps_the_later_rating_and_one_vote(recs, learn):
    learn(
        [
            rate("g", "A", 1, 10),
            rate("u", "A", 5, 20),
            rate("g", "B", 2, 20),
            rate("u", "B", 4, 10),
            merge("g", "u", 30),
        ]
    )
    assert {touch.item: touch.rating for touch in recs.history("u")} == {"A": 5, "B": 2}
    assert recs.similarity("A", "B").support == 1
    assert scores(recs.popular()) == {"A": 1, "B": 1}


@pytest.mark.parametrize("name", ["erika-mustermann", 'Zoë "quoted" \\ Müllner'])
def test_no_trace_of_a_forgotten_id_is_left(recs, learn, name, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", 2)
    guest, stays = f"guest of {name}", "someone-else"

    def mentions(text):
        """The ends of an id are spelled the same in UTF-8, in JSON and in a repr."""
        return text[-4:] in repr(contents(recs))

    recs.learn([rate(stays, "A", 3), rate(stays, "B", 4), rate(stays, "A", 99)])
    learn([click(guest, "C"), rate(name, "A", 5), rate(name, "B", 1), merge(guest, name, 1), click(name, "D", id="e1")])
    learn([rate(name, "A", 99), {"user_id": guest}, {"kind": "merge", "into": name}])
    batch = recs.engine.batch()
    batch.add_json(f'{{"user": "{name}", "item": '.encode(), "cut short")
    list(recs.engine.learn([batch]))
    assert mentions(name)

    learn([rate(name, "B", 99), forget(name, 10)])
    assert not mentions(name)
    assert len(dead_letters.latest(recs.store, 10)) == 1
    assert recs.stats().users == 1
    assert scores(recs.popular()) == {"A": 1, "B": 1}
    assert recs.similarity("A", "B").support == 1
    assert recs.similar_users(stays, metric="euclidean") == []
    assert recs.recommend(name) == recs.trending()


def test_forget_erases_dead_letters_of_any_shape(recs):
    inner = json.dumps({"data": [{"id": "erika"}]})
    shapes = [{"who": {"ids": ["erika"]}}, {"co": inner}, {"cx": b64encode(inner.encode()).decode().rstrip("=")}]
    assert recs.learn([*shapes, {"item": "erika"}, {"who": "erika's friend"}]).rejected == 5
    recs.learn([forget("erika")])
    assert len(dead_letters.latest(recs.store, 10)) == 2


def test_a_tombstone_drops_older_events_only(recs, learn):
    learn([click("g", "A"), merge("g", "u", 1), forget("u", 100)])
    late = recs.learn([click("u", "A", 99), click("g", "A", 50), merge("g", "u", 1), rate("u", "B", 5, 0)])
    assert (late.accepted, late.rejected, recs.stats().users) == (0, 0, 0)
    learn([click("u", "C", 101), click("g", "D", 101)])
    assert (ids(recs.history("u")), ids(recs.history("g"))) == (["C"], ["D"])


def test_an_older_forget_never_shortens_a_tombstone(recs, learn):
    learn([forget("g", 100), merge("g", "u", 200)])
    learn([forget("u", 50)])
    assert recs.learn([click("g", "A", 70)]).accepted == 0


def test_a_list_still_owed_is_not_written_after_another_writers_forget(recs):
    recs.learn(chart("AB"))
    slow = Engine(recs.store)
    batch = slow.batch()
    batch.add(click("erika-mustermann", "A"), "test")
    slow.commit(batch)
    recs.learn([forget("erika-mustermann", 1)])
    slow.refresh()
    assert "mustermann" not in repr(contents(recs))


def test_forgetting_takes_nothing_from_other_users(recs):
    recs.learn([*visit("stays", "AB"), click("g", "A"), click("u", "B")])
    recs.learn([merge("g", "u", 5), forget("u", 10)])
    assert recs.similarity("A", "B", "co-occurrence").support == 1
