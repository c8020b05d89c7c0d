"""Exact answers do not depend on the number of shards, whether Python, the command line or HTTP asks."""

import io
import json
import random
import uuid
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from stream_recs import Recommender
from stream_recs.cli import main
from stream_recs.evaluate.protocol import MIN_REQUESTS
from stream_recs.store import busiest, catalogue, fatigue, raters
from stream_recs.store.layout import shard_number
from stream_recs.store.server import free_port
from stream_recs.web.overview import read_overview
from tests.core.scenes import CRITICS, DAY, START, buy, click, forget, listing, rate, refund, scores, show
from tests.core.test_known_answers import FOR_TOBY, LIKE_SUPERMAN, rounded
from tests.web.conftest import browser, page, running, start  # noqa: F401

SHARDS = 4
USERS, ITEMS = [f"user {k}" for k in range(60)], [f"item {k}" for k in range(25)]
METRICS = ("pearson", "euclidean", "cosine")
RATING_MODELS = ("user-pearson", "user-euclidean", "item-pearson", "item-euclidean")


def a_week():
    """Ratings that are changed and withdrawn, showings with their clicks and orders, and a few instructions."""
    dice, events = random.Random(0), [listing(item, title=item.title()) for item in ITEMS]
    for step in range(1500):
        stock = ITEMS if step < 1000 else ITEMS[:-1]
        user, item, at = dice.choice(USERS), dice.choice(stock), 400 * step
        if step == 1000:
            events.append(listing(ITEMS[-1], at, deleted=True))
        if (draw := dice.random()) < 0.6:
            events.append(rate(user, item, dice.randrange(1, 11) / 2, at))
        elif draw < 0.65:
            events.append(click(user, item, at, "unrate"))
        else:
            events.append(show(user, [item, *dice.sample(stock, 3)], at, dice.choice(["home", "cart"])))
            answers = [click(user, item, at + 1), buy(user, item, at + 2, value=step / 10), refund(user, item, at + 3)]
            events += answers[: dice.randrange(4)]
    last = [forget(USERS[-1], 7 * DAY), {"user": "no item"}]
    return [*events, *last, show(USERS[0], ITEMS[:2], 9 * DAY, "mail")]  # only one shard has this last day


RATINGS = [event for event in a_week() if event.get("kind") == "rating"]


@pytest.fixture(scope="module")
def both(redis_url):
    """The same week in a namespace with one shard and in one with several. The last events are still in the logs."""
    events = a_week()
    with ExitStack() as stack:
        opened = [
            stack.enter_context(Recommender(redis_url, namespace=f"t{uuid.uuid4().hex[:12]}", shards=shards))
            for shards in (1, SHARDS)
        ]
        for recs in opened:
            recs.experiments.start("home", ["for_you", "trending"], at=START)
            recs.learn(events[:-200])
            with patch("stream_recs.engine.compaction.is_due", return_value=False):
                recs.learn(events[-200:])
        yield opened


@pytest.fixture(scope="module")
def served(both, redis_url):
    """Neither server is told the number of shards."""
    with ExitStack() as stack:
        yield [
            stack.enter_context(running("serve", redis_url=redis_url, namespace=recs.settings.namespace))
            for recs in both
        ]


def command(recs, *words):
    where = ["--redis-url", recs.settings.redis_url, "--namespace", recs.settings.namespace]
    result = CliRunner().invoke(main, [*words, *where], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def exported(recs):
    recs.export(file := io.BytesIO(), 5, format="csv", list="recently_viewed")
    return [row.split(",")[:4] for row in file.getvalue().decode().splitlines()[1:]]


@pytest.mark.parametrize("store", [{}, {"redis_url": None}], ids=["redis", "fakeredis"])
def test_the_books_numbers(open_recs, monkeypatch, store):
    monkeypatch.setattr("stream_recs.store.server.find_server", lambda: None)
    recs = open_recs(shrink=0, shards=SHARDS, **store)
    recs.learn(CRITICS)
    assert len({recs.store.shard_of(event["user"]) for event in CRITICS}) > 2
    assert [(like.user, round(like.score, 4)) for like in recs.similar_users("Toby", n=5)] == [
        ("Lisa Rose", 0.9912),
        ("Mick LaSalle", 0.9245),
        ("Claudia Puig", 0.8934),
        ("Jack Matthews", 0.6628),
        ("Gene Seymour", 0.3812),
    ]
    assert {model: rounded(recs.recommend("Toby", n=3, model=model)) for model in FOR_TOBY} == FOR_TOBY
    assert rounded(recs.similar("Superman Returns", n=5, metric="pearson")) == LIKE_SUPERMAN
    stats = recs.stats()
    assert (stats.events, stats.rejected, stats.users, stats.items) == (35, 0, 7, 6)
    assert [entry.score for entry in recs.popular()] == [7, 7, 6, 6, 5, 4]


@pytest.mark.parametrize("model", ["user-pearson", "item-euclidean"])
def test_the_books_numbers_from_the_cache(open_recs, model):
    recs = open_recs(shrink=0, shards=SHARDS, model=model, similarity="pearson")
    recs.learn(CRITICS)
    assert rounded(recs.recommend("Toby")) == FOR_TOBY[model]
    assert scores(recs.similar("Superman Returns", n=3)) == pytest.approx(dict(LIKE_SUPERMAN), abs=1e-4)


QUESTIONS = {
    "stats": lambda recs: recs.stats(),
    "popular": lambda recs: scores(recs.popular(100)),
    "history": lambda recs: [each for user in USERS for each in recs.history(user)],
    "similar items": lambda recs: [
        {entry.item: (entry.score, entry.support) for entry in recs.similar(item, 100, metric)}
        for item in ITEMS
        for metric in METRICS
    ],
    "similarity": lambda recs: [recs.similarity(ITEMS[0], other) for other in ITEMS],
    "similar users": lambda recs: [recs.similar_users(user, 20, metric) for user in USERS[:8] for metric in METRICS],
    "models of ratings": lambda recs: [
        scores(recs.recommend(user, 3, model)) for user in USERS[:8] for model in RATING_MODELS
    ],
    "predictions": lambda recs: [recs.predict(user, [*ITEMS, "unknown"]) for user in [*USERS[:8], "stranger"]],
    "outcomes": lambda recs: [recs.outcomes(days) for days in (None, 1, 5)],
    "outcomes by day": lambda recs: [list(recs.outcomes_by_day(days).items()) for days in (None, 1, 5)],
    "experiments": lambda recs: recs.experiments.reports(),
    "export": exported,
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_python_gives_the_same_answers(both, question):
    one, several = map(QUESTIONS[question], both)
    assert one
    assert several == one


@pytest.mark.parametrize(
    "words",
    [["status", "--json"], ["predict", USERS[1], *ITEMS], ["similar", ITEMS[0], "--metric", "pearson"], ["outcomes"]],
    ids=lambda words: words[0],
)
def test_the_command_line_gives_the_same_answers(both, words):
    one, several = (command(recs, *words) for recs in both)
    assert several == one != ""


def test_http_gives_the_same_answers(served):
    for path, query in {
        "stats": {},
        "outcomes": {"days": 5},
        "experiments": {},
        "predictions": {"user": USERS[2], "items": ITEMS},
        "admin/history": {"user": USERS[3]},
        "admin/items": {"items": ITEMS},
    }.items():
        one, several = (each.http.get(f"/v1/{path}", params=query).raise_for_status().json() for each in served)
        assert one, path
        assert several == one, path
    one, several = (
        sorted(line for line in each.http.get("/metrics").text.splitlines() if line.startswith("stream_recs_placement"))
        for each in served
    )
    assert several == one != []


def test_what_if_starts_from_the_users_own_history(both):
    recs = both[1]
    for user in USERS[:8]:
        had = {each.item for each in recs.history(user)}
        clicked, *others = set(ITEMS[:-1]) - had
        assert {entry.item for entry in recs.what_if(user, [clicked], 50)} == set(others)


def test_the_dashboard_shows_every_shard(both, served, page):  # noqa: F811
    recs = both[1]
    page.goto(served[1].url)
    expect(page.locator("#namespace")).to_have_text(f"{recs.settings.namespace}, {SHARDS} shards")
    expect(page.locator("#totals dd").first).to_have_text(f"{both[0].stats().events:,}")
    expect(page.locator("#outcomes tbody th")).to_have_count(3)
    (sample := page.locator(".sample").nth(1)).click()
    user = sample.inner_text()
    expect(page.locator("#history .name")).to_have_text([each.title for each in both[0].history(user)])
    expect(page.locator("#list .name")).to_have_text([entry.title for entry in recs.recommend(user)])
    samples = served[1].http.get("/v1/admin/users").json()
    assert len({shard_number(user, SHARDS) for user in samples}) > 1


def test_the_dashboard_gives_fatigue_over_all_shards(open_recs):
    dice, events = random.Random(0), []
    for user in USERS:
        events.append(click(user, "first"))
        for step in range(1, 40):
            events.append(show(user, ITEMS[:5], 60 * step))
            events += [click(user, item, 60 * step + 1) for item in ITEMS[:5] if dice.random() < 0.15]
    one, several = open_recs("one"), open_recs("several", shards=SHARDS)
    for recs in (one, several):
        recs.learn([*map(listing, ITEMS), *sorted(events, key=lambda event: event["ts"])])
    whole, combined = (read_overview(recs, engine_is_failing=False).fatigue for recs in (one, several))
    strengths = [fatigue.learned(shard).strength for shard in several.store.shards]
    assert combined.showings == whole.showings
    assert min(strengths) <= combined.strength <= max(strengths)


@pytest.mark.parametrize("latest", [1, 40, 400])
def test_the_latest_raters_are_found_however_they_are_spread(open_recs, latest):
    crowd = [f"user {k}" for k in range(300)]
    events = [rate(user, "even", k % 5, k // 7) for k, user in enumerate(crowd)]
    events += [rate(user, "one shard last", 3, shard_number(user, SHARDS)) for user in crowd]
    found = []
    for recs in (open_recs("one"), open_recs("several", shards=SHARDS)):
        recs.learn(events)
        items = np.array(catalogue.item_numbers(recs.store, ["even", "one shard last"]))
        found.append(list(map(list, raters.read_all_shards(recs.store, items, latest))))
    assert found[1] == found[0]
    assert found[0][2] == [min(latest, 300)] * 2


def test_status_names_the_shards_and_a_bot_that_fills_one(redis_url, namespace, monkeypatch):
    monkeypatch.setattr(busiest, "STRETCH", 200)
    with Recommender(redis_url, namespace=namespace, shards=SHARDS) as recs:
        for first in range(0, 4000, 200):
            recs.learn(click("bot" if k % 2 else f"user {k}", ITEMS[k % 25], k) for k in range(first, first + 200))
        said = command(recs, "status")
        counts = busiest.read(recs.store)["user"]
    assert f"shards    {SHARDS}\n" in said
    assert "the user 'bot' owns" in said
    assert counts["bot"] / counts.total() == pytest.approx(0.5, abs=0.1)


def test_a_stopped_experiment_leaves_every_shard(open_recs):
    recs = open_recs(shards=SHARDS)
    recs.learn([click("someone", "A")])
    experiment = recs.experiments.start("home", ["for_you", "trending"], at=START)

    def arms():
        return {recs.page(user, [{"list": "for_you"}], "home").arm for user in USERS}

    assert arms() == {"for_you", "trending"}
    recs.learn(show(user, ["A"], 1) for user in USERS)
    assert sum(arm.visitors for arm in recs.experiments.stop("home").arms) == len(USERS)
    assert arms() == {None}
    recs.experiments.delete(experiment.name)
    assert not recs.store.redis.keys(f"{recs.settings.namespace}:*experiments*")


def test_an_experiment_that_began_before_there_were_shards_runs_in_each(redis_url, namespace):
    with Recommender(redis_url, namespace=namespace) as early:
        early.experiments.start("home", ["for_you", "trending"], at=START)
    with Recommender(redis_url, namespace=namespace, shards=SHARDS) as recs:
        recs.learn(show(user, ["A"], 1) for user in USERS)
        assert all(recs.page(user, [{"list": "for_you"}], "home").arm for user in USERS)
        assert sum(arm.visitors for arm in recs.experiments.report("home").arms) == len(USERS)


def test_load_takes_the_number_of_shards(redis_url, namespace, tmp_path):
    (path := tmp_path / "log.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in RATINGS))
    with Recommender(redis_url, namespace=namespace) as recs:
        command(recs, "load", str(path), "--shards", "3")
        assert (len(recs.store.shards), recs.stats().events) == (3, len(RATINGS))


def test_evaluate_takes_the_number_of_shards(tmp_path, monkeypatch):
    """Ratings are predicted from exact sums, so their error is the same. The log has few moments, to be quick."""
    log = [rate(event["user"], event["item"], event["rating"], k // 100) for k, event in enumerate(RATINGS)]
    (path := tmp_path / "log.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in log))
    opened, throwaway = [], Recommender.throwaway
    monkeypatch.setattr(
        Recommender, "throwaway", lambda settings: opened.append(settings.shards) or throwaway(settings)
    )
    words = ["evaluate", str(path), "--json", "--history", "0.1", "--requests", str(MIN_REQUESTS), "--shards"]
    one, several = (json.loads(CliRunner().invoke(main, [*words, shards]).stdout)["ratings"] for shards in "12")
    assert opened == [1, 2]
    assert several == one is not None


def test_up_takes_the_number_of_shards(start, tmp_path):  # noqa: F811
    up = start("up", "--data", tmp_path, "--redis-port", free_port(), "--shards", 3)
    up.post(CRITICS).raise_for_status()
    overview = up.http.get("/v1/admin/overview").json()
    assert (overview["shards"], overview["stats"]["users"], overview["trouble"]) == (3, 7, None)
    assert set(up.items("/v1/users/Toby/recommendations")) == {item for item, _ in FOR_TOBY["user-pearson"]}
