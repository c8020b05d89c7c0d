"""Workers do not repeat each other's lists, and what one of them leaves undone still gets done."""

import time
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from stream_recs import Recommender
from stream_recs.engine import stale_lists
from stream_recs.engine.engine import Engine
from stream_recs.engine.neighbour_lists import NeighbourLists
from stream_recs.store import lists, neighbour_lease
from stream_recs.store.transaction import TryAgain
from tests.core.scenes import click, visit

MANY = stale_lists.MAX_LISTS + 100  # items
LOG = [event for k in range(0, MANY, 10) for event in visit(f"user {k}", map(str, range(k, k + 10)), k)]


@pytest.fixture
def recs(redis_url, namespace, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.refresh.ABANDONED_AFTER", 3600)
    monkeypatch.setattr("stream_recs.engine.neighbour_schedule.SHORTEST_REST", 3600)
    with Recommender(redis_url, namespace=namespace, shards=2) as recs:
        yield recs


def commit(engine, events):
    batch = engine.batch()
    for event in events:
        batch.add(event, "test")
    engine.commit(batch)


def others(name):
    """The same items again, from other users."""
    return [event | {"user": f"{name} {event['user']}"} for event in LOG]


def users_of_the_top_item(recs):
    """It is written along with the neighbours."""
    return recs.popular(1)[0].score


def test_a_group_rewrites_many_neighbours_once_and_again_when_all_are_done(recs):
    first, second = Engine(recs.store), Engine(recs.store)
    commit(first, LOG)
    first.refresh(hurried=True, in_a_group=True)
    commit(second, others("more"))
    second.refresh(hurried=True, in_a_group=True)
    assert users_of_the_top_item(recs) == 1
    assert recs.recommend("more user 0")[0].source != "trending"

    commit(second, others("last"))
    first.refresh(in_a_group=True)
    assert users_of_the_top_item(recs) == 1
    second.refresh(in_a_group=True)
    assert users_of_the_top_item(recs) == 3


def test_only_large_rewrites_by_workers_wait_for_the_lease(recs):
    recs.learn(LOG)
    neighbour_lease.renew(recs.store, "another")
    commit(recs.engine, [click("fan", "unrelated", MANY), click("other fan", "unrelated", MANY)])
    recs.engine.refresh(in_a_group=True)
    assert users_of_the_top_item(recs) == 2

    commit(recs.engine, [*others("more"), *others("last")])
    neighbour_lease.renew(recs.store, "another")
    recs.engine.refresh(in_a_group=True)
    assert users_of_the_top_item(recs) == 2
    recs.learn([])
    assert users_of_the_top_item(recs) == 3


def test_a_refresh_that_starts_again_keeps_its_lease(recs, monkeypatch):
    failures, write = [TryAgain], NeighbourLists.write

    def fail_once(*arguments):
        if failures:
            raise failures.pop()
        write(*arguments)

    commit(recs.engine, LOG)
    monkeypatch.setattr(NeighbourLists, "write", fail_once)
    recs.engine.refresh(in_a_group=True)
    assert not failures
    assert len(recs.popular(2 * MANY)) == MANY


def test_a_long_refresh_leaves_notes_that_show_it_is_alive(recs, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.refresh.ABANDONED_AFTER", 0)
    commit(recs.engine, [click(f"user {k}", "A") for k in range(3 * stale_lists.MAX_LISTS)])
    with patch.object(lists, "note_stale", wraps=lists.note_stale) as note_stale:
        recs.engine.refresh()
    assert {call.args[0].store.index for call in note_stale.mock_calls} == {1, 2}
    assert not any(map(lists.count_notes, recs.store.shards))


def test_a_writer_takes_over_only_the_lists_of_one_that_is_silent(recs, monkeypatch):
    def notes():
        return sum(map(lists.count_notes, recs.store.shards))

    def heir_refreshes(hours_from_now):
        clock.time = clock.monotonic = lambda: now + 3600 * hours_from_now
        heir.refresh()

    heir, busy, now = Engine(recs.store), Engine(recs.store), time.time() + 1
    clock = SimpleNamespace(time=lambda: now, monotonic=lambda: now)
    monkeypatch.setattr(lists, "time", clock)
    monkeypatch.setattr(stale_lists, "time", clock)
    commit(busy, [click("u", "A")])
    heir_refreshes(0.75)
    commit(busy, [click("u", "B")])
    heir_refreshes(1.5)
    assert notes() == 2
    heir_refreshes(2)
    assert notes() == 0
