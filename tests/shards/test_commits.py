"""Commits to a hub and its shards: what they count, and what a crash or a lost second does to that."""

import random
import time

import numpy as np
import pytest

from stream_recs.engine import sampling
from stream_recs.engine.committer import Committer
from stream_recs.engine.loading import Load
from stream_recs.errors import Incompatible, OffsetsMoved
from stream_recs.ingest.files import Source
from stream_recs.models import co_ratings as sums
from stream_recs.models import profiles
from stream_recs.models.records import EXAMPLE, INTERACTION
from stream_recs.store import co_ratings, offsets
from stream_recs.store.head import current_head, current_heads
from stream_recs.store.offsets import Span
from stream_recs.store.writer import Writer

START = 1_700_000_000


def stream(count, seed=0, gap=30.0):
    """Clicks, ratings and purchases, in which new items keep coming."""
    rng, events = random.Random(seed), []
    for k in range(count):
        event = {"user": f"u{rng.randrange(60)}", "item": f"i{rng.randrange(10 + k // 20)}", "ts": START + k * gap}
        event |= rng.choice([{}, {"id": f"e{k}"}, {"rating": rng.randint(1, 5)}, {"kind": "purchase"}])
        events.append(event)
    return events


def counted(recs):
    """What must be exact: the interactions, each item's users in every part, and the co-rating sums."""
    with recs.engine.replica() as replica:
        names, users = replica.registry.names, replica.registry.status["users"]
        by_item = {name: int(users[number]) for name, number in replica.registry.numbers.items() if users[number]}
    items = np.arange(len(names))
    table = sums.add_up(*(own for shard in recs.store.shards for own in co_ratings.read(shard, items)))
    pairs = {(names[key >> 32], names[key & sums.OTHER]): rest for key, *rest in table.T.tolist()}
    for part in recs.store.parts:
        stored = part.redis.zrange(part.keys.popular, 0, -1, withscores=True)
        assert sorted(count for _, count in stored) == sorted(by_item.values())
    events = sum(current_head(shard).events for shard in recs.store.shards)
    return events, by_item, {pair: own for pair, own in pairs.items() if None not in pair}


def undisturbed(open_recs, events):
    one = open_recs("one")
    one.learn(events)
    return counted(one)


def commit(recs, events, start, stop):
    batch = recs.engine.batch()
    for event in events[start:stop]:
        batch.add(event, "a test")
    batch.spans["log"] = Span(start or None, stop)
    report = recs.engine.commit(batch)
    while recs.engine.refresh():
        pass
    return report


def read_on(recs, events):
    """As a worker does after a crash."""
    start = offsets.stored_offsets(recs.store).get("log", 0)
    for stop in sorted({*offsets.further_offsets(recs.store).get("log", ()), len(events)}):
        commit(recs, events, start, stop)
        start = stop


def keys_of(part):
    """Those of a hub are the ones that are no shard's."""
    namespace = part.settings.namespace
    keys = set(part.redis.scan_iter(f"{namespace}:*", 1000))
    own = {key for key in keys if key.decode().startswith((part.keys.own, part.keys.read))}
    return own if part.index else keys.difference(*map(keys_of, part.shards))


def saved(part):
    return {key: part.redis.dump(key) for key in keys_of(part)}


def roll_back(part, values):
    part.redis.delete(*keys_of(part))
    for key, value in values.items():
        part.redis.restore(key, 0, value)


@pytest.mark.parametrize("seed", range(3))
def test_several_writers_count_on_shards_what_one_shard_does(open_recs, seed):
    events, rng = stream(900, seed), random.Random(seed)
    events[400:400] = [{"kind": "item", "item": "i3", "deleted": True, "ts": events[400]["ts"]}]
    events += events[-50:]  # those of them that have an id count once
    writers, done = [open_recs(shards=4), open_recs(shards=4), open_recs()], 0
    one = open_recs("one")
    while done < len(events):
        some = events[done : (done := done + rng.choice([1, 7, 150]))]
        assert rng.choice(writers[: 3 if done > 200 else 2]).learn(some) == one.learn(some)
    assert counted(writers[2]) == counted(writers[0]) == counted(one)

    fingerprints = set()
    for recs in (*writers, open_recs()):
        with recs.engine.replica() as replica:
            fingerprints.add(replica.fingerprints[replica.registry.commit])
    assert len(fingerprints) == 1
    assert not any(recs.engine.setbacks.reloads for recs in writers)


def test_a_batch_is_reported_as_on_one_shard(open_recs):
    events = [*stream(30), {"user": "u1"}, {"kind": "item", "item": "i1", "title": "One"}, *stream(30)]
    events += [{"user": "u1", "item": "gone"}, {"kind": "item", "item": "gone", "deleted": True}]
    sharded, one = open_recs(shards=4), open_recs("one")
    assert sharded.learn(events) == one.learn(events)
    assert counted(sharded) == counted(one)
    assert "gone" not in counted(sharded)[1]


def test_the_number_of_shards_is_saved(open_recs):
    early = open_recs()
    open_recs(shards=3).learn(stream(20))
    early.learn(stream(20, seed=1))
    assert early.settings.shards == open_recs().settings.shards == 3
    open_recs("one").learn(stream(1))
    for name in ("a", "one"):
        with pytest.raises(Incompatible, match=r"was built with shards=.*`restore --shards`"):
            open_recs(name, shards=2)


def test_a_commit_does_not_wait_for_the_turn_of_another_shard(open_recs):
    recs = open_recs(shards=4)
    recs.learn(stream(100))
    other = next(shard for shard in recs.store.shards if shard is not recs.store.shard_of("u1"))
    other.redis.set(other.keys.turn_holder, "a slow writer")
    batch = recs.engine.batch()
    batch.add({"user": "u1", "item": "new"}, "a test")
    assert recs.engine.commit(batch).accepted == 1
    assert other.redis.get(other.keys.turn_holder) == b"a slow writer"


def test_a_hidden_item_is_gone_from_every_shard_once_it_is_committed(open_recs):
    recs = open_recs(shards=4)
    recs.learn(stream(200))
    first = recs.trending(1)[0].item
    batch = recs.engine.batch()
    batch.add({"kind": "item", "item": first, "hidden": True}, "a test")
    recs.engine.commit(batch)
    for part in recs.store.parts:
        reply = part.redis.fcall_ro("recs_trending", 1, part.keys.lookup, 50)
        assert b'"item"' in reply
        assert f'"{first}"'.encode() not in reply


def die_at_commit(monkeypatch, count):
    commit_to_part, left = Committer._commit, iter(range(count, -1, -1))

    def dying(*arguments, **keywords):
        if not next(left, 1):
            raise KeyboardInterrupt
        return commit_to_part(*arguments, **keywords)

    monkeypatch.setattr(Committer, "_commit", dying)


@pytest.mark.parametrize("commits", range(6))
def test_a_writer_that_dies_between_two_commits_of_a_batch(open_recs, monkeypatch, commits):
    events, recs = [*stream(300), {"user": "bad"}, *stream(300, seed=1)], open_recs(shards=4)
    commit(recs, events, 0, 100)
    die_at_commit(monkeypatch, commits)
    with pytest.raises(KeyboardInterrupt):
        commit(recs, events, 100, 400)
    read_on(after := open_recs(), events)
    assert counted(after) == undisturbed(open_recs, events)
    assert current_head(after.store).rejected == 1


def test_a_batch_that_a_shard_has_half_of_is_refused(open_recs, monkeypatch):
    events, recs = stream(300), open_recs(shards=4)
    die_at_commit(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        commit(recs, events, 0, 100)
    with pytest.raises(OffsetsMoved):
        commit(recs, events, 0, 200)


def test_a_load_that_dies_between_two_shards_resumes(open_recs, monkeypatch, tmp_path):
    events = [{name: event.get(name, "") for name in ("user", "item", "rating", "ts")} for event in stream(5000)]
    files = [tmp_path / "odd.csv", tmp_path / "even.csv"]
    for file, own in zip(files, (events[1::2], events[::2]), strict=True):
        file.write_text("\n".join(["user,item,rating,ts", *(",".join(map(str, each.values())) for each in own)]))

    def load(recs):
        with Source(files[0], recs.settings) as odd, Source(files[1], recs.settings) as even:
            list(Load(recs.engine, [odd, even]).run())
        return counted(recs)

    expected = load(open_recs("one"))
    die_at_commit(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        load(recs := open_recs(shards=4))
    assert len(offsets.further_offsets(recs.store)) == 2
    assert load(open_recs()) == expected


@pytest.mark.parametrize("index", [0, 2], ids=["the hub", "a shard"])
@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_part_that_loses_its_last_commits(open_recs, monkeypatch, index, is_restarted):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_BYTES", -(10**9))
    events, recs = stream(900), open_recs(shards=4)
    events[450:450] = [{"kind": "item", "item": "i1", "title": "One", "attributes": {"price": 3}, "ts": START}]
    commit(recs, events, 0, 200)
    with monkeypatch.context() as patch:
        patch.setattr("stream_recs.store.next_snapshot.WAIT", 0)
        recs.engine.refresh()
    assert current_head(recs.store).snapshot
    before = saved(part := recs.store.parts[index])
    commit(recs, events, 200, 500)
    commit(recs, events, 500, 700)
    assert current_head(recs.store).next_snapshot  # which has learned what is now lost

    roll_back(part, before)
    recs = open_recs() if is_restarted else recs
    recs.learn([{"kind": "item", "item": "new"}])  # it must not get a number that a shard has for another item
    read_on(recs, events)
    monkeypatch.setattr("stream_recs.store.next_snapshot.WAIT", 0)
    recs.engine.refresh()
    assert counted(recs) == counted(open_recs()) == undisturbed(open_recs, events)
    assert recs.popular(1, where={"price": 3})[0].title == "One"


def test_a_snapshot_trims_every_journal_once_it_has_waited(open_recs, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", 20)
    monkeypatch.setattr("stream_recs.store.journal.OVERLAP", 0)
    events, recs = stream(600), open_recs(shards=2)
    for start in range(0, 600, 20):
        recs.learn(events[start : start + 20])
    lengths = lambda: [[p.redis.xlen(p.keys.journal), p.redis.xlen(p.keys.copies)] for p in recs.store.parts]  # noqa: E731
    before, now = lengths(), time.time()
    assert [length for length, _ in before] == [head.commit for head in current_heads(recs.store)]
    monkeypatch.setattr("time.time", lambda: now + 31)
    recs.engine.refresh()
    assert (np.array(lengths()) < before).all()
    assert counted(open_recs()) == undisturbed(open_recs, events)


def test_what_a_hub_writes_outside_the_engine_reaches_the_shards(open_recs):
    recs = open_recs(shards=2)
    recs.learn(stream(10))
    writer = Writer(recs.store)
    writer.commit(lambda transaction: transaction.write("HSET", transaction.keys.running, "home", "{}"))
    writer.copy_to_shards()
    assert [part.redis.hget(part.keys.running, "home") for part in recs.store.parts] == [b"{}"] * 3


def test_a_fast_stream_trains_on_a_sample_and_counts_it_all(open_recs):
    events = stream(6000, gap=0.001)
    sampled, whole = open_recs(shards=2, training_rate=100), open_recs("whole", shards=2)
    for start in range(0, 6000, 300):
        for recs in (sampled, whole):
            recs.learn(events[start : start + 300])
    assert current_head(sampled.store).training_share == pytest.approx(0.1, rel=0.05)
    assert current_head(whole.store).training_share == 1
    assert counted(sampled) == counted(whole)
    with sampled.engine.replica() as less, whole.engine.replica() as more:
        assert np.array_equal(less.models.state.popularity.counts, more.models.state.popularity.counts)
        assert 0 < less.models.blend.metrics["examples"].sum() < more.models.blend.metrics["examples"].sum() / 3


def test_a_sampled_example_keeps_its_whole_sequence():
    rng, scale = np.random.default_rng(0), profiles.Scale(0, 500, 4.0)
    new = np.zeros(500, INTERACTION)
    new["item"], new["ts"], new["weight"], new["flags"] = rng.integers(0, 999, 500), np.arange(500), 1, profiles.CLICKED
    new["rating"] = profiles.NO_RATING
    updated = profiles.update(
        np.frombuffer(b"", INTERACTION), np.zeros(101, int), new, rng.integers(0, 100, 500), scale
    )
    sequences, examples = sampling.sampled(updated.sequences, updated.examples, 0.3, seed=7)
    assert examples.dtype == EXAMPLE
    assert 0.15 < examples["is_target"].mean() < 0.45
    for old, kept in zip(updated.examples, examples, strict=True):
        own = updated.sequences[old["start"] : old["position"] + 1].tolist()
        assert sequences[kept["start"] : kept["position"] + 1].tolist() == (own if kept["is_target"] else own[-1:])
        assert (kept["past_end"] == kept["start"]) == (old["past_end"] == old["start"])


def test_events_that_a_shard_loses_for_good_leave_every_count(open_recs):
    events, recs = stream(300), open_recs(shards=4)
    recs.learn(events)
    before = saved(shard := recs.store.shard_of("u1"))
    recs.learn([{"user": "u1", "item": "lost", "rating": 5}])
    roll_back(shard, before)
    recs.learn(events[-1:])
    assert counted(recs) == undisturbed(open_recs, [*events, events[-1]])


def test_an_emptied_hub_is_not_taken_for_a_new_namespace(open_recs):
    (recs := open_recs(shards=2)).learn(stream(20))
    roll_back(recs.store, {})
    with pytest.raises(Incompatible, match="restore a backup"):
        open_recs().learn(stream(1))
