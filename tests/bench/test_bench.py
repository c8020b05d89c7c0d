"""That the benchmark counts and judges rightly. How fast anything is, these tests do not say."""

import csv
import gzip
import json
import subprocess
import sys
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest

from bench import generated
from bench.drain import Finish
from bench.logs import Log
from bench.processes import ROOT, Process
from bench.report import Row, Target, p99, rounded
from bench.rig import Rig
from bench.sections import SECTIONS, catalogue, churn, freshness, mapped, stories, up
from bench.traffic import Watch
from scripts import kafka
from stream_recs import Recommender
from stream_recs.errors import BadInput, Unavailable
from stream_recs.ingest.mappings import read_mapping
from stream_recs.ingest.spellings import epoch_seconds
from stream_recs.store.server import find_server

HEADER = "user,item,kind,rating,ts\n"


@pytest.fixture
def recs(redis_url, namespace):
    with Recommender(redis_url, namespace=namespace) as recs:
        yield recs


def commit(recs, *clicks):
    batch = recs.engine.batch()
    for user, item in clicks:
        batch.add({"user": user, "item": item}, "test")
    recs.engine.commit(batch)


def rows_of(log):
    with log.path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("figure", "target", "cells"),
    [
        (200, Target("at least", 2, "ratio"), "at least 2x | met: 2.00x"),
        (199, Target("at least", 2, "ratio"), "at least 2x | **missed**: 1.99x"),
        (340, Target("at most", 250, "excess"), "at most 250 ms more | met: 240 ms more"),
        (360, Target("at most", 250, "excess"), "at most 250 ms more | **missed**: 260 ms more"),
        (11, Target("at most", 10), "at most 10 ms | **missed**"),
        (50, None, " | 0.500x"),
    ],
)
def test_a_row_is_judged_on_what_its_target_bounds(figure, target, cells):
    assert Row("a", "b", figure, "ms", ("peer", 100), target).as_markdown().endswith(f"peer: 100 ms | {cells} |")


def test_figures_are_summarised():
    assert [rounded(number) for number in (0, 0.012345, -3.456, 1_234_567)] == ["0", "0.0123", "-3.46", "1,230,000"]
    assert (p99(range(1000, 0, -1)), p99([3, 9, 1])) == (990, 9)


@pytest.mark.parametrize(("rating", "scale"), [("", (0, 5)), ("4.5", (0, 5)), ("9.5", (0, 10)), ("-1", (-1, 5))])
def test_a_log_gives_its_scale_and_keeps_its_ids(tmp_path, rating, scale):
    path = tmp_path / "it's.csv.gz"
    path.write_bytes(gzip.compress(f"{HEADER}007,01,click,,5\n007,02,click,{rating},9\n".encode()))
    log = Log.read(path)
    assert (log.name, log.events, log.scale, log.rated) == ("it's", 2, scale, bool(rating))
    assert log.latest()[0] == {"user": "007", "item": "01", "kind": "click", "ts": 9}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("userId,movieId\n1,2\n", "must have the columns"),
        (HEADER, "no events"),
        (HEADER + "a,b,click,,x\n", "cannot read"),
    ],
)
def test_an_unfit_log_is_refused(tmp_path, text, cause):
    (path := tmp_path / "log.csv").write_text(text)
    with pytest.raises(BadInput, match=cause):
        Log.read(path)


def test_the_skewed_log_has_the_size_asked_for(tmp_path):
    rows = rows_of(generated.skewed(tmp_path / "log.csv", 20_000, 4000, 400))
    users, items = (Counter(row[column] for row in rows) for column in ("user", "item"))
    assert (len(rows), len(users), len(items)) == (20_000, 4000, 400)
    assert sum(count for _, count in items.most_common(4)) > 0.15 * len(rows)
    assert rows == sorted(rows, key=lambda row: int(row["ts"]))
    assert rows == rows_of(generated.skewed(tmp_path / "again.csv", 20_000, 4000, 400))


def test_the_rapid_log_has_the_rate_asked_for(tmp_path):
    log = generated.rapid(tmp_path / "log.csv", 20_000, 4000, 400, rate=200_000)
    assert (log.events, log.last_ts - log.first_ts) == (20_000, pytest.approx(0.1, abs=1e-4))


def test_in_the_churning_log_nothing_stays(tmp_path):
    days = defaultdict(list)
    for row in rows_of(generated.churning(tmp_path / "log.csv", 20_000, 540)):
        for name in (row["user"], row["item"]):
            days[name].append((int(row["ts"]) - generated.START) / generated.DAY)
    assert 20 < max(seen[-1] - seen[0] for seen in days.values()) < 32
    assert max(seen[-1] for seen in days.values()) == pytest.approx(540, abs=1)


def test_in_the_wide_log_every_item_has_a_user_and_the_clock_passes_the_retention(tmp_path, recs):
    recs.learn([{"user": "early", "item": "i0", "ts": generated.START - 151 * generated.DAY}])
    recs.learn(up.events_of(generated.wide(tmp_path / "log.csv", 300)))
    assert recs.stats().items == len(recs.popular(1000)) == 300
    assert not recs.history("early")


def test_each_story_is_catalogued_once_before_its_first_click(tmp_path):
    log = generated.churning(tmp_path / "log.csv", 2000, 540)
    kinds = defaultdict(list)
    for event in stories.catalogued(up.events_of(log)):
        kinds[event["item"]].append(event["kind"])
    assert all(first == "item" and set(rest) == {"click"} for first, *rest in kinds.values())
    assert sum(map(len, kinds.values())) == log.events + len(kinds)


def test_the_mapped_stream_holds_the_logs_events():
    log = [
        {"user": "a", "item": "x", "kind": "click", "ts": 5},
        {"user": "a", "item": "x", "kind": "purchase", "ts": 6},
        {"user": "a", "item": "y", "kind": "purchase", "ts": 6},
        {"user": "b", "item": "y", "kind": "rating", "rating": 4, "ts": 6.5},
    ]
    messages = list(mapped.as_segment(log))
    events = [event for message in messages for event in read_mapping("segment").events(message)]
    assert len(messages) == 3
    for event, logged in zip(events, log, strict=True):
        assert (event | {"ts": epoch_seconds(event["ts"])}).items() >= logged.items()


def test_a_run_ends_only_when_every_list_is_readable(recs):
    finish = Finish(recs.store, 3)
    recs.learn([{"user": "u", "item": "a"}])
    assert not finish.reached()
    commit(recs, ("u", "b"), ("v", "b"))
    assert not finish.reached()
    recs.engine.refresh()
    assert finish.reached()
    redis, keys = recs.store.redis, recs.store.keys
    for mark in ("similar", "trending"):
        redis.hincrby(keys.head, mark, -1)
        assert not finish.reached()
        redis.hincrby(keys.head, mark, 1)
    redis.hset(keys.stale_lists, "a note", "")
    assert not finish.reached()


def test_a_probe_is_visible_once_listed_and_not_once_counted(recs):
    watch = Watch(recs.store, recs.store.keys.lists, ("similar", "trending"))
    recs.learn([{"user": "u", "item": "a"}])
    watch.add("probe")
    watch.look()
    commit(recs, ("probe", "a"))
    watch.look()
    assert not any(watch.delays.values())
    recs.engine.refresh()
    watch.look()
    assert not watch.waiting
    assert list(map(len, watch.delays.values())) == [1, 1, 1]


def test_a_process_that_fails_is_not_timed():
    with (
        Process([sys.executable, "-c", "exit('no' + ' luck')"]) as process,
        pytest.raises(Unavailable, match="no luck"),
    ):
        process.finish()


def test_the_command_prints_a_table_and_writes_json(need, tmp_path):
    need(kafka.installed() and find_server(), "Kafka and Redis")
    log, results = generated.skewed(tmp_path / "news.csv", 2000, 400, 40), tmp_path / "results.json"
    command = [sys.executable, "-m", "bench", log.path, "--only", "memory", "--json", results]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "at most 250 MB | met |" in printed
    assert [row["met"] for row in json.loads(results.read_text())["rows"]] == [True, None, True]


@pytest.mark.timeout(1500)
def test_every_section_runs(need, tmp_path, monkeypatch):
    need(kafka.installed() and find_server(), "Kafka and Redis")
    # rtrec would have to be fetched.
    monkeypatch.setattr("bench.peers.streaming_rate", lambda log: 1)
    monkeypatch.setattr("bench.peers.bulk_fit_seconds", lambda log: 1)
    monkeypatch.setattr(churn, "EVENTS_A_PERIOD", 1000)
    monkeypatch.setattr(stories, "EVENTS_A_PERIOD", 1000)
    monkeypatch.setattr(catalogue, "SIZES", (100, 300))
    monkeypatch.setattr(catalogue, "CLICKS", 10)
    monkeypatch.setattr(SECTIONS["export"], "USERS", (100, 300))
    for name, size in {"ITEMS": 1000, "USERS": 5}.items():
        monkeypatch.setattr(SECTIONS["pages"], name, size)
    for name, size in {"TRICKLE": 10, "HISTORY": 100, "CLICKS": 10}.items():
        monkeypatch.setattr(SECTIONS["bytes"], name, size)
    for name, size in {"EVENTS": 3000, "SHARDS": 2, "BUSIEST_WORKER": {2: 0.6}}.items():
        monkeypatch.setattr(SECTIONS["shards"], name, size)
    monkeypatch.setattr(SECTIONS["shard-nodes"], "HIDINGS", 2)
    monkeypatch.setattr(SECTIONS["shard-quality"], "REQUESTS", 100)
    monkeypatch.setattr(SECTIONS["one-shard"], "release", SimpleNamespace(unpacked=lambda _: ROOT))  # spares a compile
    monkeypatch.setattr(freshness, "SECONDS_AT", {2000: 1, 1: 1})
    with Rig([generated.skewed(tmp_path / "log.csv", 3000, 600, 60)], scale_events=5000) as rig:
        for name, section in SECTIONS.items():
            rows = list(section.measure(rig))
            assert rows, name
            assert all(row.figure >= 0 and row.as_markdown() for row in rows), name
