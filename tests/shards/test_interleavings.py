"""What other writers, or a second reading of a batch, may do between two of a writer's transactions."""

import itertools

import numpy as np
import pytest

from stream_recs.engine.committer import Committer
from stream_recs.engine.refresh import Refresher
from stream_recs.store import dead_letters
from stream_recs.store.connection import HUB
from stream_recs.store.head import current_heads
from tests.shards.test_commits import START, commit, counted, die_at_commit, read_on, stream, undisturbed


def test_a_refresh_ends_while_another_writer_keeps_changing_the_catalogue(open_recs, monkeypatch):
    recs, other, titles = open_recs(shards=2), open_recs(shards=2), itertools.count()
    recs.learn(stream(50))
    mark_written = Refresher._mark_written

    def changing_the_catalogue(*arguments):
        mark_written(*arguments)
        title = next(titles)
        assert title < 30, "the refresh keeps starting again"
        batch = other.engine.batch()
        batch.add({"kind": "item", "item": "i1", "title": str(title)}, "a test")
        other.engine.commit(batch)

    batch = recs.engine.batch()
    batch.add({"user": "u1", "item": "new"}, "a test")
    recs.engine.commit(batch)
    before = current_heads(recs.store)[HUB].commit
    monkeypatch.setattr(Refresher, "_mark_written", changing_the_catalogue)
    recs.engine.refresh()
    assert min(head.similar for head in current_heads(recs.store)) >= before


def test_a_forget_erases_the_rejects_of_its_batch_whoever_delivers_it(open_recs, monkeypatch):
    recs, other, commit_to_part = open_recs(shards=2), open_recs(shards=2), Committer._commit_unless_past

    def after_a_refresh(self, index, *arguments):
        if index == HUB:
            other.engine.refresh()
        return commit_to_part(self, index, *arguments)

    monkeypatch.setattr(Committer, "_commit_unless_past", after_a_refresh)
    report = recs.learn([{"user": "ann"}, {"user": "bob"}, {"kind": "forget", "user": "ann"}])
    assert report.rejected == 2
    assert [dead_letters.users_in(letter.payload) for letter in dead_letters.latest(recs.store, 10)] == [["bob"]]


@pytest.mark.parametrize("commits", [2, 3])
def test_a_deletion_that_is_read_again_spares_the_interactions_after_it(open_recs, monkeypatch, commits):
    events, recs = stream(200), open_recs(shards=2)
    events[120:120] = [{"kind": "item", "item": "i3", "deleted": True, "ts": events[120]["ts"]}]
    commit(recs, events, 0, 100)
    die_at_commit(monkeypatch, commits)
    with pytest.raises(KeyboardInterrupt):
        commit(recs, events, 100, 201)
    read_on(after := open_recs(), events)
    assert counted(after) == undisturbed(open_recs, events)


def test_an_item_that_was_listed_and_deleted_at_once_stays_deleted_when_that_is_read_again(open_recs, monkeypatch):
    events, recs = stream(200), open_recs(shards=2)
    brief = {"kind": "item", "item": "brief", "ts": events[120]["ts"]}
    events[120:120] = [brief | {"title": "Brief"}, brief | {"deleted": True}]
    commit(recs, events, 0, 100)
    die_at_commit(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        commit(recs, events, 100, 202)
    (after := open_recs()).engine.refresh()
    read_on(after, events)
    with after.engine.replica() as replica:
        assert "brief" not in replica.registry.numbers


def test_pearson_neighbours_come_from_the_last_shard_to_compact(open_recs, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.maintenance.COMPACTION_SLICE", 60)
    rng = np.random.default_rng(0)
    events = [
        {
            "user": f"u{user}",
            "item": f"i{item}",
            "rating": int(np.clip(user % 5 + rng.integers(0, 3), 1, 5)),
            "ts": START,
        }
        for user in range(60)
        for item in range(6)
        if item < 3 or rng.random() < 0.7
    ]
    found = []
    for recs in (open_recs(shards=4), open_recs("one")):
        recs.learn(events)
        with recs.engine.replica() as replica:
            models = replica.models
            found.append(models.state.pearson[models.rows.of[:6]].tolist())
    assert str(found[0]) == str(found[1])
