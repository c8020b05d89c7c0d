"""Several writers on one namespace, and writers that start, stop and die."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from stream_recs.engine.engine import Engine
from stream_recs.errors import OffsetsMoved
from stream_recs.recommender import Recommender
from stream_recs.shop import Shop
from stream_recs.store.head import current_head
from stream_recs.store.offsets import Span, stored_offsets

from .scenes import START, chart, click, contents, forget, ids, listing, merge, rate, scores, two_camps, visit


def batch_of(engine, events, **spans):
    batch = engine.batch()
    for event in events:
        batch.add(event, "test")
    batch.spans |= spans
    return batch


def restart(recs):
    """From here on it writes through a new engine, which knows only what Redis holds."""
    recs.engine = Engine(recs.store)


@pytest.mark.parametrize("snapshot_after", [3, 1000], ids=["from a snapshot", "from the journal"])
def test_a_restart_changes_no_list(open_recs, monkeypatch, snapshot_after):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", snapshot_after)
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_BYTES", snapshot_after * 20_000)
    monkeypatch.setattr("stream_recs.store.journal.OVERLAP", 0)
    shop, steady, restarted = Shop(), open_recs(retention_days=9), open_recs(retention_days=9)
    events = [event | {"id": k} for k, event in enumerate(shop.events(6000, end=START))]
    for k in range(12):
        some = events[500 * k : 500 * k + 500]
        users, at = [event["user"] for event in some], some[-1]["ts"] - START
        some += [
            events[0],
            listing(some[0]["item"], at, boost=2),
            merge(users[0], users[99], at),
            forget(users[200], at),
        ]
        restart(restarted)
        assert restarted.learn(some) == steady.learn(some)

    assert bool(current_head(restarted.store).snapshot) == (snapshot_after == 3)
    assert restarted.blend() == steady.blend()
    assert restarted.trending(200) == steady.trending(200)
    for event in events[::100]:
        assert restarted.similar(event["item"]) == steady.similar(event["item"])
        # Ranked now, since a writer renews the cached lists only of the absent users whom it has met itself.
        assert restarted.what_if(event["user"], []) == steady.what_if(event["user"], [])
        assert restarted.recommend(event["user"], model="lfm") == steady.recommend(event["user"], model="lfm")
    for event in events[-10:]:
        assert restarted.recommend(event["user"]) == steady.recommend(event["user"])


def test_a_forget_straight_after_a_restart_invents_no_neighbours(recs, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", 0)
    recs.learn([*visit("stays", "CD"), click("g", "A"), click("u", "B"), merge("g", "u", 5)])
    restart(recs)
    recs.learn([forget("u", 10)])
    recs.learn([click("v", "A", 11)])
    assert recs.similar("A", metric="co-occurrence") == []


def test_a_writer_that_fell_behind_the_journal_catches_up(recs, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", 2)
    monkeypatch.setattr("stream_recs.store.journal.OVERLAP", 0)
    sleeper = Engine(recs.store)
    list(sleeper.learn([batch_of(sleeper, [click("first", "A")])]))
    for k in range(10):
        recs.learn(visit(k, ["A", f"i{k}"]))
    list(sleeper.learn([batch_of(sleeper, visit("last", ["A", "Z"]))]))
    assert scores(recs.popular(20)) == {"A": 12, "Z": 1} | {f"i{k}": 1 for k in range(10)}
    assert len(recs.similar("A", 20, "co-occurrence")) == 11


@pytest.mark.parametrize("heir", ["new", "running"])
def test_lists_that_a_dead_writer_owed_get_made(recs, heir, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.refresh.ABANDONED_AFTER", 0)
    recs.learn(two_camps())
    dead = Engine(recs.store)
    dead.commit(batch_of(dead, [*visit("u", ["b-1", "Z"], 5000), *chart(["hit", *range(40)], 5000)]))
    assert {entry.source for entry in recs.recommend("u")} == {"trending"}

    if heir == "new":
        restart(recs)
    while recs.engine.refresh():
        pass
    assert "b-1" in {entry.because for entry in recs.recommend("u", 100)}
    assert ids(recs.similar("Z", 1)) == ["b-1"]
    assert ids(recs.trending(1)) == ["hit"]


def test_a_stale_list_does_not_replace_a_fresh_one(recs):
    recs.learn(chart("ABC"))
    slow = Engine(recs.store)
    slow.commit(batch_of(slow, [click("u", "A")]))
    recs.learn([click("u", "B")])
    slow.refresh()
    assert ids(recs.recommend("u")) == ["C"]


def test_a_batch_that_does_not_start_at_the_stored_offset_changes_nothing(recs):
    engine = recs.engine
    list(engine.learn([batch_of(engine, chart("AB"), log=Span(None, 3))]))
    before = contents(recs)
    for start in (None, 2, 4):
        with pytest.raises(OffsetsMoved) as refusal:
            engine.commit(batch_of(engine, [click("u", "C", id="e"), {}], log=Span(start, 5), other=Span(None, 1)))
        assert refusal.value.stored == {"log": 3}
    assert contents(recs) == before
    assert engine.commit(batch_of(engine, [click("u", "C", id="e")], log=Span(3, 5))).accepted == 1
    assert stored_offsets(recs.store) == {"log": 5}


def test_what_was_read_before_a_source_failed_is_in_the_lists(recs):
    def failing():
        yield from [*chart("AB"), *[click("u", "A")] * 5000]
        raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        recs.learn(failing())
    assert ids(recs.recommend("u")) == ["B"]


def without_visits(history):
    """Where one visit ends and the next begins cannot be told of events that are out of order."""
    return {replace(each, visits=0) for each in history}


def test_writers_at_the_same_time_count_as_one_does(redis_url, namespace):
    events = list(Shop().events(3000, end=START))

    def write(share):
        with Recommender(redis_url, namespace=namespace) as recs:
            for first in range(0, len(share), 25):
                recs.learn(share[first : first + 25])

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, [events[k::3] for k in range(3)]))
    with (
        Recommender(redis_url, namespace=namespace) as shared,
        Recommender(redis_url, namespace=f"{namespace}1") as alone,
    ):
        alone.learn(events)
        assert shared.stats() == alone.stats()
        assert scores(shared.popular(500)) == scores(alone.popular(500))
        for user in {event["user"] for event in events}:
            assert without_visits(shared.history(user)) == without_visits(alone.history(user))
            assert not set(ids(shared.recommend(user, 200))) & set(ids(alone.history(user)))


def _learn_ratings(recs):
    recs.learn([rate(f"child {k % 100}", f"i{k // 100}", 3) for k in range(300)])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("inherited", [False, True], ids=["with its own recommender", "with its parent's"])
def test_a_forked_child_can_learn(redis_url, namespace, inherited):
    with Recommender(redis_url, namespace=namespace) as recs:
        _learn_ratings(recs)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: _learn_ratings(recs if inherited else Recommender(redis_url, namespace=namespace))
        )
        child.start()
        child.join(120)
        child.kill()
        assert child.exitcode == 0
        _learn_ratings(recs)
        assert recs.stats().events == 900
