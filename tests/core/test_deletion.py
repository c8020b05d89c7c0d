"""Deleting items, and what a catalogued item keeps once it is idle."""

import random

import pytest

from stream_recs.engine.engine import Engine
from stream_recs.store import catalogue, encoding
from stream_recs.store.head import current_head

from .reference import Reference
from .scenes import DAY, chart, click, contents, forget, ids, listing, rate, scores, two_camps, visit
from .test_sums import stored_sums


def delete(item, at):
    return listing(item, at, deleted=True)


def rows_in_use(recs):
    with recs.engine.replica() as replica:
        return len(replica.models.rows)


def test_a_deleted_item_leaves_every_list_and_every_key_at_once(recs):
    rated = [
        rate(user, item, 3 + (k + n) % 3, 4000) for k, user in enumerate("uvw") for n, item in enumerate(["a-1", "a-2"])
    ]
    recs.learn([*two_camps(), *rated, listing("a-1", title="Gone", tags=["only its own"], boost=5)])
    (number,), rows = catalogue.item_numbers(recs.store, ["a-1"]), rows_in_use(recs)

    assert recs.learn([delete("a-1", 5000)]).accepted == 1
    for listed in (
        *(recs.recommend("a0", 200, model, repeats=True) for model in ("blend", "lfm", "item-euclidean")),
        *(recs.similar("a-2", 200, metric) for metric in (None, "co-occurrence", "euclidean")),
        *(recs.trending(200), recs.popular(200), recs.history("u")),
    ):
        assert "a-1" not in ids(listed)
    assert (recs.stats().items, rows_in_use(recs)) == (59, rows - 1)
    its_own = {b"a-1", b"%d" % number, *encoding.codes([number])}
    for key, value in contents(recs).items():
        assert not key.endswith((b":raters:%d" % number, b"only its own"))
        assert not its_own & {pair[0] for pair in value if isinstance(pair, tuple)}, key


@pytest.mark.parametrize("together", [True, False], ids=["in one batch", "one at a time"])
def test_older_events_are_ignored_and_a_later_one_starts_afresh(recs, together):
    events = [
        *chart("AB"),
        listing("A", 1, title="Old"),
        delete("A", 10),
        click("late", "A", 9),
        listing("A", 9, title="Late"),
        click("on time", "A", 10),
        click("late again", "A", 9),
    ]
    reports = [recs.learn(some) for some in ([events] if together else [[event] for event in events])]
    assert sum(len(report.ignored) for report in reports) == 3
    assert {(entry.item, entry.score, entry.title) for entry in recs.popular()} == {("A", 1, None), ("B", 1, None)}
    assert recs.history("fan 0 of A at 0") == []


def test_a_deletion_that_is_older_than_the_items_entry_is_ignored(recs):
    recs.learn([*chart("AB"), listing("A", 20, title="Back")])
    assert recs.learn([delete("A", 10), listing("B", 10, deleted=False)]).ignored == [0]
    assert ids(recs.trending()) == ["A", "B"]


def test_a_deletion_is_remembered_through_a_snapshot(recs, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_BYTES", -(10**9))
    recs.learn([*chart("AB"), delete("A", 10), delete("never seen", 10)])
    recs.engine = Engine(recs.store)
    assert recs.learn([click("u", "A", 5), click("u", "never seen", 5), click("u", "B", 5)]).ignored == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_the_other_items_sums_stay_exact(recs, seed):
    dice, items, standing = random.Random(seed), list("ABCDEF"), []
    for at in range(40):
        events = [rate(f"u{dice.randrange(8)}", dice.choice(items), dice.randrange(6), 2 * at) for _ in range(6)]
        events += [forget(f"u{dice.randrange(8)}", 2 * at + 1)] * (at % 7 == 6)
        standing += events
        if at % 3 == 2:
            events.append(delete(gone := dice.choice(items), 2 * at + 1))
            standing = [event for event in standing if event.get("item") != gone]
        recs.learn(events)
        expected = Reference(standing)
        assert stored_sums(recs, items) == expected.sums()
        assert scores(recs.popular()) == expected.users_of_items()


def test_new_items_inherit_nothing_from_the_deleted_ones_whose_rows_they_take(recs):
    old = [f"old {k}" for k in range(20)]
    recs.learn(rate(user, item, 3 + (user + len(item)) % 3, user) for user in range(9) for item in ["staple", *old])
    recs.learn(delete(item, 100) for item in old)
    recs.learn([*(click(f"v{k}", f"new {k}", 200) for k in range(20)), click("w", "staple", 200)])
    with recs.engine.replica() as replica:
        assert replica.models.rows.end == 22
    assert recs.similar("staple", metric="co-occurrence") == recs.similar("new 0", metric="co-occurrence") == []
    assert recs.recommend("w", 20, "co-occurrence")[0].source == "trending"
    assert len({entry.score for entry in recs.trending(21) if entry.item != "staple"}) == 1


def test_the_rows_of_a_site_that_catalogues_each_story_level_off(open_recs):
    recs, rows = open_recs(retention_days=3), []
    recs.learn(listing(f"announced {k}") for k in range(50))
    for day in range(20):
        stories = [f"{day}.{k}" for k in range(20)]
        recs.learn(
            [*(listing(story, day * DAY, tags=[f"day {day}"]) for story in stories), *visit(day, stories, day * DAY)]
        )
        rows.append(rows_in_use(recs))
    assert rows[0] == 20
    assert max(rows) <= 100

    assert len(recs.trending(50, tags=["day 0"])) == 20
    recs.learn(visit("reader", ["0.0", "19.0"], 20 * DAY))
    assert scores(recs.popular(5, tags=["day 0"]))["0.0"] == 2
    assert ids(recs.similar("0.0", metric="co-occurrence")) == ["19.0"]


def test_a_deletion_that_is_sent_again_spares_what_came_since(recs):
    recs.learn([click("u", "A"), delete("A", 10), click("v", "A", 20)])
    assert recs.learn([delete("A", 10)]).ignored == [0]
    assert scores(recs.popular()) == {"A": 1}
    recs.learn([delete("A", 30), click("w", "A", 30), delete("A", 30)])
    assert recs.popular() == []


@pytest.mark.parametrize("metric", ["blend", "euclidean"])
def test_other_neighbours_take_the_place_of_deleted_ones(open_recs, metric):
    recs, close = open_recs(similarity=metric), [f"close {k}" for k in range(60)]
    pairs = [(f"{user} {item}", item) for user in "uv" for item in close] + [("w", "far")]
    recs.learn(rate(user, each, 5, k) for user, item in pairs for k, each in enumerate(["hub", item]))
    assert "far" not in ids(recs.similar("hub", 50))
    recs.learn(delete(item, 10) for item in close)
    assert [(entry.item, entry.source) for entry in recs.similar("hub")] == [("far", metric)]


def test_ratings_are_compacted_as_promptly_after_many_rated_items_are_deleted(recs):
    items = [f"i{k}" for k in range(200)]
    recs.learn(rate("u", item, 3) for item in items)
    recs.learn(delete(item, 10) for item in items)
    recs.learn([rate("v", "A", 3, 20), rate("v", "B", 3, 20)])
    assert current_head(recs.store).logged_records == 0
