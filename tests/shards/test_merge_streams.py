"""Random streams with merges, shared browsers and forgets, on one shard and on four."""

from itertools import groupby

import pytest

from stream_recs.store import outbox
from tests.core.scenes import ids

from .people import assert_in_step, in_batches, open_shop, state, stream


@pytest.fixture
def both(open_sharded):
    one, four = open_sharded("one", shards=1), open_sharded()
    for recs in (one, four):
        open_shop(recs)
    return one, four


def commit(recs, events):
    """Without the lists, which would take most of the time. Returns the places of the events that are ignored."""
    batch = recs.engine.batch()
    for event in events:
        batch.add(event, "a test")
    return recs.engine.commit(batch).ignored


@pytest.mark.parametrize("seed", range(2))
def test_events_that_come_one_by_one_give_just_what_one_shard_does(both, seed):
    one, four = both
    for event in stream(seed, 200, forgets=0.03, chains=0.03):
        assert commit(four, [event]) == commit(one, [event])
    assert one.learn([]) == four.learn([])
    assert state(four) == state(one)
    assert_in_step(four)


@pytest.mark.parametrize("seed", range(2))
def test_batches_give_the_same_in_all_that_does_not_depend_on_their_order(both, seed):
    """Within a batch, an account has its own events before its guests'. So forgets come in batches of their own."""
    one, four = both
    for _, events in groupby(stream(seed, 400, chains=0), lambda event: event["kind"] == "forget"):
        for batch in in_batches(events, seed):
            assert commit(four, batch) == commit(one, batch)
    assert one.learn([]) == four.learn([])
    expected, found = state(one), state(four)
    for name in ("logins", "stats", "popular", "sums", "outcomes", "visitors", "arms"):
        assert found[name] == expected[name]
    for user, history in expected["histories"].items():
        assert set(ids(found["histories"][user])) == set(ids(history))


@pytest.mark.parametrize(("seed", "is_dated"), [(0, True), (1, True), (2, False)])
def test_merges_and_forgets_that_cross_leave_the_shards_in_step(open_sharded, seed, is_dated):
    open_shop(recs := open_sharded())
    events = stream(seed, 250, lateness=0.3, forgets=0.06, chains=0.2)
    for batch in in_batches(events, seed):
        recs.learn(event if is_dated else event | {"ts": None} for event in batch)
        assert_in_step(recs)
        positions = list(map(outbox.positions, recs.store.parts))
        assert not any(outbox.undelivered(positions, sender) for sender in range(len(positions)))
