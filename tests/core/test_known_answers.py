"""The example of Toby Segaran's Programming Collective Intelligence, and what `shrink` does to the formulas."""

import pytest

from .scenes import CRITICS, ids, rate, scores

FOR_TOBY = {
    "user-pearson": [("The Night Listener", 3.3478), ("Lady in the Water", 2.8325), ("Just My Luck", 2.5310)],
    "user-euclidean": [("The Night Listener", 3.5002), ("Lady in the Water", 2.7561), ("Just My Luck", 2.4620)],
    "item-euclidean": [("The Night Listener", 3.1826), ("Just My Luck", 2.5983), ("Lady in the Water", 2.4731)],
}
LIKE_SUPERMAN = [("You, Me and Dupree", 0.6580), ("Lady in the Water", 0.4880), ("Snakes on a Plane", 0.1118)]


def rounded(entries):
    return [(entry.item, round(entry.score, 4)) for entry in entries]


@pytest.mark.parametrize("batches", [[CRITICS], [[event] for event in reversed(CRITICS)]], ids=["at once", "backwards"])
def test_the_books_numbers(open_recs, batches):
    recs = open_recs(shrink=0)
    assert sum(recs.learn(batch).accepted for batch in batches) == 35

    assert [(like.user, round(like.score, 4), like.support) for like in recs.similar_users("Toby", n=5)] == [
        ("Lisa Rose", 0.9912, 3),
        ("Mick LaSalle", 0.9245, 3),
        ("Claudia Puig", 0.8934, 3),
        ("Jack Matthews", 0.6628, 3),
        ("Gene Seymour", 0.3812, 3),
    ]
    assert {model: rounded(recs.recommend("Toby", n=3, model=model)) for model in FOR_TOBY} == FOR_TOBY
    assert rounded(recs.similar("Superman Returns", n=5, metric="pearson")) == LIKE_SUPERMAN
    unlike = recs.similarity("Superman Returns", "Just My Luck", metric="pearson")
    assert (round(unlike.score, 4), unlike.support) == (-0.4229, 4)
    stats = recs.stats()
    assert (stats.events, stats.rejected, stats.users, stats.items) == (35, 0, 7, 6)
    assert [entry.score for entry in recs.popular()] == [7, 7, 6, 6, 5, 4]


@pytest.mark.parametrize("model", FOR_TOBY)
def test_the_books_numbers_from_the_cache(open_recs, model):
    recs = open_recs(shrink=0, model=model, similarity="pearson")
    recs.learn(CRITICS)
    assert rounded(recs.recommend("Toby")) == FOR_TOBY[model]
    assert scores(recs.similar("Superman Returns", n=3)) == pytest.approx(dict(LIKE_SUPERMAN), abs=1e-4)


@pytest.mark.parametrize("metric", ["pearson", "euclidean", "cosine"])
def test_by_default_more_shared_ratings_count_for_a_pair(recs, metric):
    recs.learn([rate(k, "A", 1 + k % 4) for k in range(40)])
    recs.learn([rate(k, item, 2 + k % 4) for item, shared in (("thin", 4), ("solid", 40)) for k in range(shared)])
    solid, thin = recs.similar("A", metric=metric)
    assert (solid.item, solid.support, thin.item, thin.support) == ("solid", 40, "thin", 4)
    assert solid.score > 2 * thin.score


def test_by_default_one_fan_does_not_outrank_a_crowd(open_recs):
    events = [rate(user, item, rating) for user in ["me", *range(20)] for item, rating in (("A", 1), ("B", 5))]
    events += [rate(0, "one fan", 5), *(rate(user, "a crowd", 4.5) for user in range(20))]
    for shrink, best in ((0, "one fan"), (None, "a crowd")):
        recs = open_recs(shrink=shrink)
        recs.learn(events)
        assert ids(recs.recommend("me", 1, "user-pearson")) == [best]


def test_no_overlap_and_no_variance_give_zero(open_recs):
    recs = open_recs(shrink=0)
    recs.learn(
        [*(rate(k, "flat", 3.1) for k in range(30)), *(rate(k, "B", k % 5) for k in range(30)), rate("x", "C", 4)]
    )
    flat = recs.similarity("flat", "B", "pearson")
    assert (flat.score, flat.support) == (0, 30)
    for metric in ("pearson", "euclidean", "cosine", "co-occurrence"):
        for pair in (("B", "C"), ("B", "unknown"), ("unknown", "B")):
            apart = recs.similarity(*pair, metric)
            assert (apart.score, apart.support) == (0, 0)
