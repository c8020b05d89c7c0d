"""What every model and every metric promises, whether it is cached or asked for."""

import math
from typing import get_args

import pytest

from stream_recs import BadInput
from stream_recs.settings import Metric, Model

from .scenes import CRITICS, click, contents, ids, listing, rate, two_camps

FALLBACKS = {"trending", "catalogue"}
# Ratings as well as clicks, so that every model has something to say.
HISTORY = [
    rate(e["user"], e["item"], 3 + int(e["user"][1:]) % 3 / 2 + k % 3 / 4, k) for k, e in enumerate(two_camps(100))
]
ALL_ITEMS = {event["item"] for event in HISTORY}
TOUCHED = {event["item"] for event in HISTORY if event["user"] == "a0"}


def assert_well_formed(entries, n):
    assert len(set(ids(entries))) == len(entries) == n
    assert all(math.isfinite(entry.score) for entry in entries)
    assert [entry.score for entry in entries] == sorted((entry.score for entry in entries), reverse=True)


@pytest.mark.parametrize("cached", [False, True], ids=["asked for", "cached"])
@pytest.mark.parametrize("model", get_args(Model))
def test_every_model(open_recs, model, cached):
    recs = open_recs(model=model if cached else "popular" if model == "blend" else "blend")

    def recommend(user, n=10, **options):
        return recs.recommend(user, n, None if cached else model, **options)

    assert recommend("a0") == []
    recs.learn(HISTORY)
    before = contents(recs)

    entries = recommend("a0")
    assert_well_formed(entries, 10)
    assert model in {entry.source for entry in entries} <= {model, *FALLBACKS}
    assert {entry.because for entry in entries} <= {None, *TOUCHED}
    assert recommend("a0", 4) + recommend("a0", 6, offset=4) == entries
    assert set(ids(recommend("a0", 200))) == ALL_ITEMS - TOUCHED
    assert set(ids(recommend("a0", 200, repeats=True))) == ALL_ITEMS
    assert ids(recommend("a0", 8, exclude=ids(entries[:2]))) == ids(entries[2:])
    assert recommend("a0", 0) == []
    assert recommend("stranger") == (recs.popular() if model == "popular" else recs.trending())
    assert contents(recs) == before

    clicked, disliked, hidden = ids(entries[:3])
    recs.learn([click("a0", clicked, 999), click("a0", disliked, 999, "dislike"), listing(hidden, hidden=True)])
    assert set(ids(recommend("a0", 200))) == ALL_ITEMS - TOUCHED - {clicked, disliked, hidden}
    assert set(ids(recommend("a0", 200, repeats=True))) == ALL_ITEMS - {disliked, hidden}


@pytest.mark.parametrize("model", get_args(Model))
def test_a_list_is_the_same_cached_or_asked_for(open_recs, model):
    caching, other = open_recs(model=model), open_recs(model="popular" if model == "blend" else "blend")
    for recs in (caching, other):
        recs.learn(HISTORY)
        recs.learn([click("a0", "a-0", 999, "view")])  # compacting the ratings has since changed the models
    assert caching.recommend("a0") == other.recommend("a0", model=model)


@pytest.mark.parametrize("metric", get_args(Metric))
def test_every_metric(open_recs, metric):
    recs = open_recs(similarity=metric)
    assert recs.similar("a-0") == recs.similar("a-0", metric=metric) == []
    recs.learn(HISTORY)
    before = contents(recs)

    cached, exact = recs.similar("a-0", 3), recs.similar("a-0", 3, metric)
    assert_well_formed(cached, 3)
    assert [(e.item, e.source, e.support) for e in cached] == [(e.item, metric, e.support) for e in exact]
    assert [entry.score for entry in cached] == pytest.approx([entry.score for entry in exact], abs=1e-6)
    for entry in exact:
        pair = recs.similarity("a-0", entry.item, metric)
        assert (pair.score, pair.support) == (pytest.approx(entry.score, abs=1e-6), entry.support)
        assert entry.item.startswith("a-")
        assert 0 < entry.score <= 1
    assert set(ids(recs.similar("a-0", 200))) == ALL_ITEMS - {"a-0"}
    assert ids(recs.similar("a-0", 2, metric, exclude=[exact[0].item])) == ids(exact[1:])
    assert ids(recs.similar("unknown")) == ids(recs.trending())
    assert contents(recs) == before


def test_cached_pearson_neighbours_follow_a_changed_rating(open_recs):
    recs = open_recs(similarity="pearson", shrink=0)
    recs.learn(CRITICS)
    recs.learn([{"user": "Toby", "item": "Snakes on a Plane", "rating": 5, "ts": 1_700_003_000}])
    exact = recs.similar("Superman Returns", 3, "pearson")
    assert [e.score for e in recs.similar("Superman Returns", 3)] == pytest.approx([e.score for e in exact], abs=1e-6)


def test_an_unknown_model_or_metric_is_refused(recs):
    for call in (
        lambda: recs.recommend("u", model="magic"),
        lambda: recs.similar("A", metric="magic"),
        lambda: recs.similarity("A", "B", "magic"),
        lambda: recs.similar_users("u", metric="co-occurrence"),
    ):
        with pytest.raises(BadInput, match="pearson"):
            call()
