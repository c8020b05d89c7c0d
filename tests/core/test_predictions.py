"""Predicted ratings follow from the ratings that stand, whatever was given and taken back on the way."""

import json
import math
import random
import statistics
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from stream_recs import BadInput, Recommender
from stream_recs.cli import main
from stream_recs.models import predicted_ratings
from stream_recs.store import co_ratings
from stream_recs.store.head import current_head

from .scenes import chart, click, contents, crowd, forget, listing, merge, rate
from .test_format import saved_in

FILMS = [f"{genre}-{k}" for genre in ("horror", "romance") for k in range(8)]
END = 100_000
LAST = crowd("anything", 100, END)  # so that namespaces with different events have the same clock


def two_tastes(users=120):
    """Even users love horror and hate romance, and odd ones the reverse. So every film has the same mean."""
    dice = random.Random(0)
    return [
        rate(f"u{k}", film, (4 if film.startswith("horror") != k % 2 else 1) + dice.randrange(2), 100 * k + step)
        for k in range(users)
        for step, film in enumerate(dice.sample(FILMS, 10))
    ]


def predictions(recs):
    return [recs.predict(user, [*FILMS, "unknown"]) for user in ("u0", "u1", "u2", "stranger")]


def totals(recs):
    return recs.store.redis.hgetall(recs.store.keys.rating_totals)


def without_compaction():
    return patch("stream_recs.engine.compaction.is_due", return_value=False)


def test_with_no_ratings_everything_gets_the_middle_of_the_scale(open_recs):
    recs = open_recs(rating_min=1, rating_max=10)
    assert recs.predict("ann", ["A", 7, "A"]) == [5.5] * 3
    recs.learn([*chart("AB"), click("ann", "A")])
    assert recs.predict("ann", ["A", "B", "unknown"]) == [5.5] * 3
    assert recs.predict("ann", []) == []
    assert totals(recs) == {}


@pytest.mark.parametrize(("user", "items"), [("ann", "tent"), ("ann", None), ("ann", [""]), (None, ["tent"])])
def test_what_is_no_id_or_no_list_is_refused(recs, user, items):
    with pytest.raises(BadInput):
        recs.predict(user, items)


def test_items_and_users_have_biases_and_an_own_rating_stands(recs):
    recs.learn(rate(k, item, rating, k) for k in range(30) for item, rating in (("good", 4.5), ("bad", 1.5), ("so", 3)))
    recs.learn([rate("kind", "so", 5, 40), rate("harsh", "so", 0.25, 40), rate(0, "one fan", 5, 41)])
    good, one_fan, unknown, bad = recs.predict("stranger", ["good", "one fan", "unknown", "bad"])
    assert good > one_fan > unknown > bad
    assert (good, unknown, bad) == pytest.approx((4.5, 3, 1.5), abs=0.2)
    assert recs.predict("kind", ["unknown"])[0] > unknown > recs.predict("harsh", ["unknown"])[0]
    assert recs.predict("harsh", ["so"]) == [0.25]


def test_pearson_tells_tastes_apart(recs, monkeypatch):
    recs.learn([*two_tastes(), rate("fan", "horror-0", 5, END), rate("fan", "romance-0", 1, END)])
    horror, romance = recs.predict("fan", ["horror-1", "romance-1"])
    assert horror > romance + 1
    monkeypatch.setattr(predicted_ratings, "PEARSON_PRIOR", math.inf)
    horror, romance = recs.predict("fan", ["horror-1", "romance-1"])
    assert horror == pytest.approx(romance, abs=0.5)


def test_an_items_latest_ratings_count_for_more(recs):
    recs.learn(
        rate(k, item, 5 if (k < 50) == (item == "fell") else 1, k) for k in range(100) for item in ("fell", "rose")
    )
    fell, rose = recs.predict("stranger", ["fell", "rose"])
    assert fell + 0.5 < 3 < rose - 0.5


def test_the_scale_only_stretches_predictions_and_holds_them_all(open_recs):
    events = [*two_tastes(40), *(rate(k, item, 5, k) for k in range(30) for item in ("best", "next best"))]
    events += [rate("fan", film, 5, END) for film in FILMS]
    stars, points = open_recs(), open_recs(rating_min=-10, rating_max=10)
    stars.learn(events)
    points.learn(event | {"rating": 4 * event["rating"] - 10} for event in events)
    for own, stretched in zip(predictions(stars), predictions(points), strict=True):
        assert [4 * rating - 10 for rating in own] == pytest.approx(stretched, abs=0.001)
    assert (stars.predict("fan", ["best"]), points.predict("fan", ["best"])) == ([5], [10])


@pytest.mark.parametrize("together", [True, False], ids=["in one batch", "one at a time"])
def test_what_is_taken_back_leaves_no_trace(open_recs, together):
    events, plain, changed = two_tastes(40), open_recs(), open_recs()
    plain.learn([*events, *LAST])
    as_guest = [event | {"user": "guest"} if event["user"] == "u1" else event for event in events]
    rated = {event["item"] for event in events if event["user"] == "u0"}
    unrated = min({*FILMS} - rated)
    changed.learn(
        [
            *(event | {"rating": 0, "ts": event["ts"] - 1} for event in as_guest[:10]),
            *(rate("shill", film, 5, 5000) for film in FILMS),
            *(rate(user, "withdrawn", 0, 5000) for user in ("u0", "u2", "u4")),
            *as_guest[10:],
            rate("u0", unrated, 0, 5000),
            *LAST,
        ]
    )
    assert predictions(changed) != predictions(plain)
    corrections = [
        *events[:10],
        merge("guest", "u1", 6000),
        forget("shill", 6000),
        click("u0", unrated, 6000, "unrate"),
    ]
    corrections += [listing("withdrawn", 6000, deleted=True), click("u4", "anything", 6000)]
    with without_compaction():
        for some in [corrections] if together else [[event] for event in corrections]:
            changed.learn(some)
    assert predictions(changed) == predictions(plain)
    assert sorted(totals(changed).values()) == sorted(totals(plain).values())
    assert changed.predict("u0", ["withdrawn"]) == changed.predict("u0", ["unknown"])


def test_predicting_writes_nothing_and_each_item_is_predicted_alone(recs):
    items = [f"i{k}" for k in range(150)]
    recs.learn(rate(k % 7, item, k * k % 6, k) for k, item in enumerate(items * 2))
    before = contents(recs)
    assert recs.predict(3, items[::-1]) == [recs.predict(3, [item])[0] for item in items[::-1]]
    assert contents(recs) == before


def test_a_full_profile_costs_no_more_reads_than_its_latest_ratings(redis_url, namespace):
    with Recommender(redis_url, namespace=namespace) as recs:
        recs.learn(rate("critic", k, 1 if k < 4700 else 4, k) for k in range(5000))
        with patch.object(recs.store, "fields", wraps=recs.store.fields) as fields:
            oldest, unknown = recs.predict("critic", [0, "unknown"])
    assert (oldest, unknown) == pytest.approx((1, 4), abs=0.4)
    assert max(len(call.args[1]) for call in fields.call_args_list) <= predicted_ratings.USER_RATINGS + 2


def test_a_reader_that_keeps_the_log_agrees_with_a_new_one(redis_url, namespace):
    def afresh():
        with Recommender(redis_url, namespace=namespace) as other:
            return predictions(other)

    events = [event | {"rating": 2 * event["rating"]} for event in two_tastes(60)]
    with (
        Recommender(redis_url, namespace=namespace) as reader,  # which opens before there is a scale
        Recommender(redis_url, namespace=namespace, rating_max=10) as writer,
    ):
        redis = reader.store.redis
        with without_compaction():
            writer.learn(events[:200])
            writer.learn(events[200:300])
            assert predictions(reader) == afresh()
            saved = {key: redis.dump(key) for key in contents(reader)}
            writer.learn(events[300:400])
            with patch.object(co_ratings, "read_log", wraps=co_ratings.read_log) as read_log:
                followed = predictions(reader)
            assert [call.args[1:] for call in read_log.call_args_list] == [(3, 1)]
            assert followed == afresh()

            redis.delete(*contents(reader))  # Redis loses the last commit, and another takes its place
            for key, dump in saved.items():
                redis.restore(key, 0, dump)
            writer.learn(events[400:500])
            assert predictions(reader) == afresh() != followed
        writer.learn(events[500:])
        assert current_head(reader.store).compactions
        assert predictions(reader) == afresh()
        assert max(predictions(reader)[0]) > 5


def test_totals_that_were_never_stored_are_counted_from_the_raters(open_recs):
    old, new = open_recs(), open_recs()
    for recs in (old, new):
        recs.learn([*two_tastes(40), *LAST])
    old.store.redis.delete(old.store.keys.rating_totals)
    assert predictions(old) == predictions(new)
    for recs in (old, new):
        recs.learn([forget("u3", END), rate("u0", "horror-1", 2, END), listing("romance-2", END, deleted=True)])
    assert totals(old) == totals(new)


def test_a_namespace_of_format_1_predicts_at_once(redis_url, namespace):
    saved = saved_in(1)
    with Recommender(redis_url, namespace=namespace) as recs:
        for key, dump in saved["keys"].items():
            recs.store.redis.restore(f"{namespace}:{key}", 0, dump)
    with Recommender(redis_url, namespace=namespace) as recs:
        given = [each.rating for user in saved["users"] for each in recs.history(user) if each.rating is not None]
        before = recs.predict("stranger", ["unknown", *saved["items"]])
        assert before[0] == pytest.approx(statistics.mean(given), abs=0.5)
        assert len(set(before)) > 3
        assert recs.predict(saved["users"][1], ["unknown"]) != before[:1]
        assert current_head(recs.store).format == 1
        recs.learn([rate("newcomer", "new", 3)])
        assert recs.predict("stranger", ["unknown", *saved["items"]]) == pytest.approx(before, abs=0.15)


def test_the_command_prints_what_python_returns(redis_url, namespace):
    with Recommender(redis_url, namespace=namespace) as recs:
        recs.learn(two_tastes(10))
        ratings = recs.predict("u0", FILMS[:2])
    line = ["predict", "u0", *FILMS[:2], "--redis-url", redis_url, "--namespace", namespace]
    assert CliRunner().invoke(main, line).stdout.split() == [
        f"{ratings[0]:.2f}",
        FILMS[0],
        f"{ratings[1]:.2f}",
        FILMS[1],
    ]
    printed = json.loads(CliRunner().invoke(main, [*line, "--json"]).stdout)
    assert printed == {"items": [{"item": FILMS[0], "rating": ratings[0]}, {"item": FILMS[1], "rating": ratings[1]}]}
