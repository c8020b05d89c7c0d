"""`load` counts each row once, however it is interrupted, repeated or raced."""

import gzip
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import islice

import pytest
from click.testing import CliRunner

from stream_recs import Recommender
from stream_recs.cli import main
from stream_recs.engine.loading import Load
from stream_recs.ingest.files import Source
from stream_recs.store import dead_letters
from tests.input.ways_in import CASES, as_json_lines

HEADER = "user,item,ts\n"


def clicks(count, seed=0):
    """Rows out of time order, each of a user of its own, so that a lost or repeated one shows in the counts."""
    rng = random.Random(seed)
    return "".join(f"u{seed}-{k},i{k % 7},{1_600_000_000 + rng.randrange(5000)}\n" for k in range(count))


def run_load(recs, *paths, commits=None):
    with ExitStack() as stack:
        job = Load(recs.engine, [stack.enter_context(Source(path, recs.settings)) for path in paths])
        return sum(report.accepted for report in islice(job.run(), commits))


def counts(recs):
    stats = recs.stats()
    return stats.events, stats.users


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text(HEADER + clicks(2500))
    return tmp_path / "log.csv"


def test_an_interrupted_load_resumes_in_other_company_and_under_another_name(recs, log, tmp_path):
    other, renamed = tmp_path / "other.csv", tmp_path / "renamed.gz"
    other.write_text(HEADER + clicks(500, seed=1))
    renamed.write_bytes(gzip.compress(log.read_bytes()))
    assert 0 < run_load(recs, log, other, commits=1) < 3000
    run_load(recs, renamed)
    run_load(recs, other, log, other)
    assert counts(recs) == (3000, 3000)
    assert run_load(recs, log, other) == 0


@pytest.mark.parametrize("commits", [1, None], ids=["interrupted", "finished"])
def test_a_file_that_grows_gives_only_its_new_rows(recs, log, commits):
    for seed in (1, 2):
        run_load(recs, log, commits=commits)
        log.write_text(log.read_text() + clicks(130, seed))
    run_load(recs, log)
    assert counts(recs) == (2760, 2760)


def test_a_file_and_its_own_beginning_count_once(recs, log, tmp_path):
    (tmp_path / "head.csv").write_text(HEADER + clicks(250))
    run_load(recs, log, tmp_path / "head.csv")
    assert counts(recs) == (2500, 2500)


def test_a_load_gives_way_to_another_of_the_same_file(recs, log, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.loading.TAKEOVER_PAUSE", 0)
    with Source(log, recs.settings) as source:
        late = Load(recs.engine, [source])
        early = run_load(recs, log, commits=1)
        assert sum(report.accepted for report in late.run()) == 2500 - early
    assert counts(recs) == (2500, 2500)


@pytest.fixture
def live(redis_url, namespace):
    with Recommender(redis_url, namespace=namespace) as recs:
        yield recs


@pytest.fixture
def load(redis_url, namespace):
    flags = ["--redis-url", redis_url, "--namespace", namespace]
    return lambda *arguments, **more: CliRunner().invoke(main, ["load", *flags, *map(str, arguments)], **more)


def test_the_summary_names_rejects_and_the_rest_is_learned(load, live, log):
    log.write_text(log.read_text() + "\x1b[31m,i,05-10-2020 03:31\n" + ",i,1\n" * 6)
    result = load(log)
    assert (result.exit_code, counts(live), live.stats().rejected) == (0, (2500, 2500), 7)
    assert "Learned 2,500 events" in result.stdout
    assert "log.csv line 2503: user: required" in result.stderr
    assert "and 2 more" in result.stderr
    letter = dead_letters.latest(live.store, 1)[0]
    assert (letter.origin, "ISO 8601" in letter.reason) == (f"{log} line 2502", True)

    assert "already loaded" in load(log).stdout
    assert (counts(live), live.stats().rejected) == ((2500, 2500), 7)
    log.write_text(HEADER + clicks(10) + clicks(1, seed=1))
    assert "differs from it" in load(log).stdout


def test_one_unfit_file_stops_all_before_anything_is_written(load, live, log, tmp_path, namespace):
    (tmp_path / "ten.dat").write_text("1::007::9::1381945744\n2::007::10::1381945745\n")
    result = load(log, tmp_path / "ten.dat")
    assert (result.exit_code, "--rating-max 10" in result.stderr) == (1, True)
    assert live.store.redis.keys(f"{namespace}:*") == []

    assert load(tmp_path / "ten.dat", "--rating-max", 10).exit_code == 0
    assert load("-", input="user,item,rating\n3,007,8\n").exit_code == 0  # the namespace remembers its scale
    assert [(entry.item, entry.score) for entry in live.popular()] == [("007", 3)]


def test_flags_describe_the_file(load, live):
    flags = [
        "--columns",
        "user=who,item=what",
        "--columns",
        "ts=when",
        "--kind",
        "purchase",
        "--time-format",
        "%d/%m/%Y",
    ]
    assert load("-", *flags, input="who,what,when\nAnn,tea,02/01/1970\n").exit_code == 0
    assert [(touch.item, touch.ts, touch.bought) for touch in live.history("Ann")] == [("tea", 86_400, True)]
    assert "is not one of user" in load("-", "--columns", "person=who").stderr


def test_an_earlier_catalogue_can_be_loaded_again(load, live, log):
    load(log)
    for hidden in ("true", "false", "true"):
        assert load("-", input=f"item,hidden\ni1,{hidden}\n").exit_code == 0
        assert ("i1" in [entry.item for entry in live.trending()]) == (hidden == "false")


def test_killed_and_then_run_twice_at_once(live, log, redis_url, namespace):
    log.write_text(HEADER + clicks(60_000))
    command = [sys.executable, "-m", "stream_recs", "load", str(log), "--namespace", namespace]
    environment = os.environ | {"STREAM_RECS_REDIS_URL": redis_url}
    with subprocess.Popen(command, env=environment) as victim:
        while not live.stats().events and victim.poll() is None:
            time.sleep(0.005)
        victim.send_signal(signal.SIGKILL)
    assert 0 < live.stats().events < 60_000

    loads = [subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert any(["resuming" in load.communicate()[0] for load in loads])  # noqa: C419 - both must be waited for
    assert [load.returncode for load in loads] == [0, 0]
    assert counts(live) == (60_000, 60_000)
    assert live.store.redis.hlen(live.store.keys.lists) == 60_000


def test_two_files_may_each_number_their_rows(load, live):
    assert load("-", input="id,user,item,ts\n1,u,a,5\n2,u,b,6\n").exit_code == 0
    assert load("-", "--kind", "purchase", input="id,user,item,ts\n1,u,a,7\n2,u,c,8\n").exit_code == 0
    assert {each.item: each.bought for each in live.history("u")} == {"a": True, "b": False, "c": True}


def test_a_file_with_an_unknown_kind_is_learned_whole_once_that_has_an_alias(load, live):
    rows = "user,item,event,ts\nu,a,view,5\nu,b,paid,6\nu,,ping,7\n"
    refused = load("-", input=rows)
    assert (refused.exit_code, "kind_aliases" in refused.stderr, counts(live)) == (1, True, (0, 0))
    loaded = load("-", "--kind-aliases", '{"paid": "purchase", "ping": null}', input=rows)
    assert (loaded.exit_code, counts(live), live.stats().rejected) == (0, (2, 1), 0)
    assert "Ignored 1: each has a kind that kind_aliases skips (ping)" in loaded.stdout


def test_a_load_that_rejects_a_large_share_fails(load, live):
    result = load(CASES / "missing-user.csv")
    assert (result.exit_code, counts(live)) == (1, (1, 1))
    assert "4 of 5 rows are rejected" in result.stderr
    assert result.stderr.endswith("user: required\n")


def test_mapped_messages_count_once_however_often_their_file_is_loaded(load, live, tmp_path):
    order = {"type": "track", "event": "Order Completed", "userId": "u", "timestamp": "2024-03-09T16:00:00Z"}
    order["properties"] = {"products": [{"product_id": "a"}, {"product_id": "b"}]}
    path = as_json_lines([order], tmp_path / "orders")
    assert ["already loaded" in load(path, "--mapping", "segment").stdout for _ in range(2)] == [False, True]
    assert counts(live) == (2, 1)
