"""What goes from one shard to another: under faults, and when two messages cross."""

from contextlib import suppress
from itertools import count, pairwise, permutations

import pytest

from stream_recs.engine.committer import Committer
from stream_recs.engine.parcels import courier
from stream_recs.errors import Unavailable
from stream_recs.store import dead_letters, guests, outcomes
from tests.core.scenes import DAY, buy, click, contents, forget, ids, listing, merge, rate, scores, show

from .people import ACCOUNTS, BROWSERS, ITEMS, SHARDS, in_shard, open_shop, state
from .test_commits import commit, read_on, roll_back, saved

GUEST, ANN, BOB = in_shard(0, "guest"), in_shard(1, "ann"), in_shard(2, "bob")
CUTS = 0, 5, 12, 13  # of the events of `shared_browser`, into batches


def shared_browser(recs):
    """Ann's history and late events, and a visit that turns out to be Bob's. The three are in different shards."""
    browser, ann, bob = next(
        (browser, ann, bob)
        for browser in BROWSERS
        for ann, bob in permutations(ACCOUNTS, 2)
        if len(recs.store.by_shard([browser, ann, bob])) == 3
    )

    def visit(item, at):
        return [show(browser, [item], at), click(browser, item, at + 1), buy(browser, item, at + 2, value=10)]

    first, late, last = ITEMS[:3]
    events = [*visit(first, 10), rate(browser, first, 4, 15), merge(browser, ann, 20), *visit(late, 30)]
    return (browser, ann, bob), [*events, rate(browser, late, 2, 35), *visit(last, DAY), merge(browser, bob, DAY + 9)]


def in_three_commits(recs, events):
    for start, stop in pairwise(CUTS):
        commit(recs, events, start, stop)


@pytest.fixture
def undisturbed(open_sharded):
    open_shop(recs := open_sharded("undisturbed"))
    users, events = shared_browser(recs)
    in_three_commits(recs, events)
    assert [ids(recs.history(user)) for user in users] == [[], [ITEMS[1], ITEMS[0]], [ITEMS[2]]]
    return users, events, state(recs)


def test_another_writer_finishes_a_delivery_wherever_it_was_cut_short(open_sharded, undisturbed, monkeypatch):
    _, events, expected = undisturbed
    deliver, unfinished = Committer._commit_delivery, 0
    for deliveries in count():
        open_shop(dying := open_sharded(deliveries))
        left = iter(range(deliveries))

        def deliver_or_die(*arguments, left=left):
            if next(left, None) is None:
                raise Unavailable("killed")
            return deliver(*arguments)

        with monkeypatch.context() as patch, suppress(Unavailable):
            patch.setattr(Committer, "_commit_delivery", deliver_or_die)
            in_three_commits(open_sharded(deliveries), events)
            break
        unfinished += state(dying) != expected  # the last parcel changes nothing that `state` shows
        read_on(other := open_sharded(deliveries), events)
        assert state(other) == expected
    assert unfinished >= max(deliveries - 1, 4)


def test_a_refresh_alone_delivers_what_a_dead_writer_left(open_sharded, monkeypatch):
    dying = open_sharded()
    with monkeypatch.context() as patch:
        patch.setattr(courier.Courier, "_deliver", lambda *_: False)
        dying.learn([rate(GUEST, "A", 5), merge(GUEST, ANN, 1)])
    assert dying.history(ANN) == []
    open_sharded().engine.refresh()
    assert (ids(dying.history(ANN)), scores(dying.popular())) == (["A"], {"A": 1})


def test_a_parcel_that_two_writers_have_read_counts_once(open_sharded, monkeypatch):
    slow, quick, deliver = open_sharded(), open_sharded(), courier.Courier._deliver

    def overtaken(*arguments):
        monkeypatch.setattr(courier.Courier, "_deliver", deliver)
        quick.engine.refresh()
        return deliver(*arguments)

    monkeypatch.setattr(courier.Courier, "_deliver", overtaken)
    slow.learn([buy(GUEST, "A"), merge(GUEST, ANN, 1), buy(GUEST, "B", 2)])
    assert [each.purchases for each in slow.history(ANN)] == [1, 1]


@pytest.mark.parametrize("lost", [1, 2, 3])
@pytest.mark.parametrize("whose", range(3), ids=["the guest's", "the first account's", "the second account's"])
def test_a_shard_that_loses_its_last_commits_counts_nothing_twice(open_sharded, undisturbed, whose, lost):
    """The guest's shard sends its parcels again, and the others receive theirs again."""
    users, events, expected = undisturbed
    open_shop(recs := open_sharded())
    shard, states = recs.store.shard_of(users[whose]), []
    for start, stop in pairwise(CUTS):
        states.append(saved(shard))
        commit(recs, events, start, stop)
    roll_back(shard, states[-lost])
    other = open_sharded()
    if lost == 2:  # a worker may deliver before it reads again
        other.engine.refresh()
    read_on(other, events)
    assert state(other) == expected


def test_equal_purchases_count_twice_as_long_as_no_shard_has_lost_any(open_sharded):
    recs = open_sharded()
    for event in (merge(GUEST, ANN), buy(GUEST, "A", 1), buy(GUEST, "A", 1)):
        recs.learn([event])
    assert recs.history(ANN)[0].purchases == 2


def test_late_events_travel_in_one_parcel_for_each_pair_of_shards(open_sharded):
    recs = open_sharded()
    recs.learn(merge(f"guest {k}", f"account {k // 2}") for k in range(200))
    outboxes = [f"{shard.keys.outbox}{other.index}" for shard in recs.store.shards for other in recs.store.shards]
    before = sum(map(recs.store.redis.xlen, outboxes))
    events = [click(f"guest {k % 200}", f"item {k % 7}", k) for k in range(1400)]
    assert commit(recs, events, 0, len(events)).accepted == 1400
    assert 0 < sum(map(recs.store.redis.xlen, outboxes)) - before <= SHARDS * (SHARDS - 1)
    assert (recs.stats().events, set(scores(recs.popular()).values())) == (1400, {100})


def test_parcels_are_kept_for_a_while_and_then_go(open_sharded, monkeypatch):
    recs = open_sharded()
    outbox = f"{recs.store.shard_of(GUEST).keys.outbox}{recs.store.shard_of(ANN).index}"
    recs.learn([click(GUEST, "A"), merge(GUEST, ANN, 1)])
    monkeypatch.setattr(courier, "KEPT", 3600)
    recs.engine.refresh()
    assert recs.store.redis.xlen(outbox) == 1
    monkeypatch.setattr(courier, "KEPT", 0)
    open_sharded().engine.refresh()
    assert recs.store.redis.xlen(outbox) == 0


def test_on_a_cluster_a_forgotten_id_goes_with_the_parcels(open_sharded, redis_cluster, monkeypatch):
    recs = open_sharded(redis_url=redis_cluster.url)
    recs.learn([click(GUEST, "A"), merge(GUEST, ANN, 1), click(GUEST, "B", 2), rate(GUEST, "A", 99)])
    assert ids(recs.history(ANN)) == ["B", "A"]
    recs.learn([forget(ANN, 3)])
    assert (recs.stats().users, dead_letters.latest(recs.store, 10)) == (0, [])

    def parcels():
        return sum(
            shard.redis.xlen(f"{shard.keys.outbox}{k}") for shard in recs.store.shards for k in range(SHARDS + 1)
        )

    assert parcels() > 0
    monkeypatch.setattr(courier, "KEPT", 0)
    for _ in range(2):
        recs.engine.refresh()
    assert parcels() == 0


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize(("guest", "account"), [(GUEST, ANN), (BOB, ANN)])
def test_a_forget_erases_what_the_same_batch_has_merged(open_sharded, guest, account, is_dated):
    recs = open_sharded()
    events = [rate(guest, "A", 5), show(guest, "A"), merge(guest, account, 1), click(guest, "B", 2), forget(account, 3)]
    assert recs.learn(event if is_dated else event | {"ts": None} for event in events).accepted == 5
    assert (recs.stats().users, recs.popular(), recs.trending()) == (0, [], [])
    assert guest not in repr(contents(recs))
    assert account not in repr(contents(recs))


def test_what_follows_a_forget_in_its_batch_starts_afresh(open_sharded):
    recs, other = open_sharded(), in_shard(3, "guest")
    recs.learn([click(GUEST, "old"), merge(GUEST, ANN, 1), merge(other, ANN, 1)])
    recs.learn([forget(ANN, 10), click(GUEST, "own", 11), merge(other, ANN, 12), click(other, "new", 13)])
    assert (ids(recs.history(GUEST)), ids(recs.history(ANN))) == (["own"], ["new"])
    assert recs.learn([click(other, "older", 9)]).accepted == 0


@pytest.mark.parametrize("users", list(permutations([GUEST, ANN, BOB])))
def test_a_chain_and_a_cycle_in_one_batch_end_with_one_account(open_sharded, users):
    recs, (first, second, last) = open_sharded(), users
    recs.learn([buy(user, f"of {user}") for user in users])
    recs.learn([merge(first, second, 1), merge(second, last, 2), merge(last, first, 3), click(first, "late", 4)])
    (account,) = (user for user in users if recs.history(user))
    assert scores(recs.popular()) == dict.fromkeys(["late", *(f"of {user}" for user in users)], 1)
    assert [each.purchases for each in recs.history(account)] == [0, 1, 1, 1]


def test_a_link_expires_with_its_copies(open_sharded):
    recs = open_sharded(retention_days=6)
    recs.learn([buy(GUEST, "A"), merge(GUEST, ANN, 1)])
    for day in range(1, 10):
        assert bool(guests.read(recs.store.shard_of(ANN), [GUEST])) or day > 6
        recs.learn([click(in_shard(0, "regular"), "B", day * DAY)])
    assert not any(guests.read(shard, [GUEST]) or guests.of_accounts(shard, [ANN]) for shard in recs.store.shards)
    assert ids(recs.history(ANN)) == ["A"]


def test_an_account_whose_shard_lacks_the_link_is_sent_it_again(open_sharded):
    recs = open_sharded()
    recs.learn([merge(GUEST, ANN)])
    keys = recs.store.shard_of(ANN).keys
    recs.store.redis.delete(keys.accounts, keys.links, keys.guests + ANN)
    recs.learn([buy(GUEST, "A", 1)])
    assert [each.purchases for each in recs.history(ANN)] == [1]


def test_a_late_event_of_a_deleted_item_counts_as_on_one_shard(open_sharded):
    found = []
    for recs in (open_sharded(), open_sharded("one", shards=1)):
        recs.learn([merge(GUEST, ANN), click(BOB, "A"), click(BOB, "B"), listing("A", 100, deleted=True)])
        late = [show(GUEST, "AB", 1), buy(GUEST, "A", 2, value=5), buy(GUEST, "B", 3), listing("B", 3, deleted=True)]
        found.append((recs.learn(late), recs.stats(), recs.outcomes(), recs.history(ANN)))
    assert found[0] == found[1]


def test_what_a_shard_rejects_is_among_the_hubs_dead_letters(open_sharded):
    recs = open_sharded()
    assert recs.learn([show(ANN, "A", 0, f"/{k}") for k in range(outcomes.MAX_PLACEMENTS + 2)]).rejected == 2
    assert (recs.stats().rejected, len(dead_letters.latest(recs.store, 10))) == (2, 2)
    recs.learn([forget(ANN, 1)])
    assert (recs.stats().rejected, dead_letters.latest(recs.store, 10)) == (2, [])
