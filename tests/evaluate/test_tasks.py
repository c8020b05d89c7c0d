"""The task with repeats, and predicted ratings."""

import json
import random
import re

import pytest

from stream_recs.evaluate import measures
from stream_recs.evaluate.baselines import OWN_HISTORY
from stream_recs.evaluate.protocol import DAY, plan_requests
from stream_recs.evaluate.replay import DAILY, replay
from stream_recs.ingest.files import Source
from stream_recs.settings import Settings

from .test_evaluate import T, evaluate, tribes, write_log


def regulars():
    """Each week, 30 customers each buy the same two staples as before, and something that is new to all."""
    for week in range(10):
        for user in range(30):
            for item in (f"staple {user % 3}a", f"staple {user % 3}b", f"new {week} {user}"):
                yield f"u{user}", item, "purchase", "", T + 7 * DAY * week + user


def test_with_repeats_the_users_own_items_are_asked_for_and_count(tmp_path):
    log, report = write_log(tmp_path / "log.csv", regulars()), tmp_path / "out.html"
    found = json.loads(evaluate(log, "--repeats", "--requests", 100, "--json", "--report", report).stdout)
    assert (found["repeats"], found["repeated_share"], found["ratings"]) == (True, pytest.approx(2 / 3), None)
    assert found["models"][OWN_HISTORY]["ndcg"]["value"] == pytest.approx(measures.ndcg("ab", {*"abc"}))
    assert min(found["models"][model]["hit_rate"]["value"] for model in ("blend", "popular", DAILY)) > 0.5
    assert "liked most often" in found["verdicts"][OWN_HISTORY]
    assert report.read_text().count(f'data-model="{OWN_HISTORY}">') == 3  # a card, a row and a curve
    assert "RMSE" not in report.read_text()


def test_without_repeats_they_earn_nothing_and_the_flag_is_suggested(tmp_path):
    printed = evaluate(write_log(tmp_path / "log.csv", regulars()), "--requests", 100).stdout
    assert re.search(r"^blend +0\.0000", printed, re.MULTILINE)
    assert re.search(r"^67% .* --repeats", printed, re.MULTILINE)
    assert OWN_HISTORY not in printed
    assert "RMSE" not in printed


def test_predicted_ratings_beat_the_items_mean_where_users_differ(tmp_path):
    dice, report = random.Random(0), tmp_path / "out.html"
    rows = [
        (f"u{user}", f"i{(step + user) % 30}", "", 1 + 3 * (user % 2) + dice.randrange(2), T + 60 * step + user)
        for step in range(20)
        for user in range(40)
    ]
    printed = evaluate(write_log(tmp_path / "log.csv", rows), "--requests", 100, "--report", report).stdout
    own, baseline = re.findall(r"^(?:predict|item-mean) +(\S+) \+/- \S+ +100$", printed, re.MULTILINE)
    assert 0.5 < float(own) < 0.9 < 1.5 < float(baseline)
    for text in (own, baseline, "Predicted ratings have an RMSE of"):
        assert text in report.read_text()


def test_a_rating_is_predicted_before_any_of_its_instant_is_learned(tmp_path):
    at = T + 30 * DAY
    rows = [*tribes(60, rating=True), *((f"critic {k}", "flop", "", 0, at) for k in range(20))]
    with Source(write_log(tmp_path / "log.csv", [*rows, ("late", "flop", "", 0, at + 1)]), Settings()) as source:
        plan = plan_requests([source], source.settings, 0.3, 1000)
        answers = replay([source], source.settings, plan, lambda _: None, lambda _: None)
    for *at_once, late in (answers.ratings[-21:], [rating.item_mean for rating in plan.ratings[-21:]]):
        assert min(at_once) > 4 > 1 > late


def test_a_few_ratings_among_clicks_are_not_judged(tmp_path):
    rows = [*tribes(100), ("ann", "s0-0", "", 5, T + 30 * DAY)]
    with Source(write_log(tmp_path / "log.csv", rows), Settings()) as source:
        plan = plan_requests([source], source.settings, 0.5, 1000)
    assert (plan.has_ratings, plan.ratings) == (True, [])


def test_known_errors():
    errors, others = [("u", 1), ("v", -7)], [("u", 7), ("v", 17)]
    # The squares are 1 and 49, so their mean of 25 has a standard error of 24.
    assert measures.rmse(errors) == measures.Estimate(5, pytest.approx(1.96 * 24 / 10))
    assert measures.rmse_gap(errors, others).value == 13 - 5
    assert measures.rmse([("u", 0)]) == measures.rmse_gap([("u", 0)], [("u", 0)]) == measures.Estimate(0, 0)
