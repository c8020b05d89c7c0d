"""`dump` and `restore` with shards and on a cluster, and changing the number of shards with them."""

import gzip
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import batched, count, product
from types import SimpleNamespace
from uuid import uuid4

import msgspec
import numpy as np
import pytest

from stream_recs import Incompatible, Recommender, Unavailable
from stream_recs.engine.committer import Committer
from stream_recs.engine.parcels.courier import Courier
from stream_recs.engine.restoring import restore
from stream_recs.models import co_ratings as sums
from stream_recs.settings import read_settings
from stream_recs.store import busiest, co_ratings, offsets, raters, rating_totals
from stream_recs.store.backup import values
from stream_recs.store.backup.claim import Claim
from stream_recs.store.backup.dump import dump
from stream_recs.store.backup.resharding import ratings, table
from stream_recs.store.head import current_head
from stream_recs.store.layout import Keys
from stream_recs.store.offsets import Span
from tests.core.scenes import DAY, START, buy, click, forget, ids, listing, merge, rate, refund, show
from tests.core.test_backup import command, midway
from tests.core.test_format import SAVED, answers
from tests.kafka.servers import wait_until
from tests.shards import people

USERS = [*(f"u{k}" for k in range(30)), "ü {shard1:v4}: 7"]
GUESTS = [f"guest {k}" for k in range(12)]
ITEMS = [f"i{k}" for k in range(25)]
GAP = 20  # seconds between events


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recs.dump"


@pytest.fixture
def open_recs(redis_url, namespace):
    """Opens a new namespace, or the one with this number."""
    opened, numbers = [], count()

    def open_one(number=None, url=redis_url, **settings):
        opened.append(
            Recommender(url, namespace=f"{namespace}-{next(numbers) if number is None else number}", **settings)
        )
        return opened[-1]

    yield open_one
    for recs in opened:
        recs.close()


@pytest.fixture
def target(redis_url, namespace):
    """The settings of namespace `new`."""
    return lambda url=redis_url, **settings: read_settings(redis_url=url, namespace=f"{namespace}-new", **settings)


@pytest.fixture
def moved(open_recs, redis_url, namespace, path):
    """Dumps a namespace, and opens a restore of it."""
    numbers = count()

    def move(recs, shards=None, url=redis_url):
        dump(recs.store, path)
        name = f"moved-{next(numbers)}"
        restore(read_settings(redis_url=url, namespace=f"{namespace}-{name}", shards=shards), path)
        return open_recs(name, url)

    return move


@pytest.fixture(scope="module")
def never_moved(redis_url, tmp_path_factory):
    """For a number of shards: a dump of a namespace, what that answered then, and what it did after `go_on`."""

    @cache
    def run(shards):
        with Recommender(redis_url, namespace=f"t{uuid4().hex[:12]}", shards=shards) as recs:
            begin(recs)
            dump(recs.store, path := tmp_path_factory.mktemp("dump") / "recs.dump")
            found = SimpleNamespace(path=path, exact=exact(recs), served=served(recs), shares=shares(recs))
            found.busiest = busiest.read(recs.store)
            go_on(recs)
            found.exact_later, found.shares_later = exact(recs), shares(recs)
        return found

    return run


def scene(seed, start, size):
    """Events of every kind. Guests log in to one account after another, and users and guests are forgotten."""
    dice, events = random.Random(seed), []
    for at in range(start, start + size * GAP, GAP):
        user, item = dice.choice(USERS + GUESTS), dice.choice(ITEMS)
        choices = {
            30: click(user, item, at, id=f"{seed} {at}"),
            31: rate(user, item, dice.randint(1, 10) / 2, at),
            20: show(user, dice.sample(ITEMS, 6), at, dice.choice(["home", "cart"])),
            10: buy(user, item, at, value=dice.randint(1, 50)),
            3: merge(dice.choice(GUESTS), dice.choice(USERS), at),
            2: refund(user, item, at),
            2.5: click(user, item, at, "unrate"),
            0.5: forget(dice.choice(USERS), at),
        }
        events += dice.choices(list(choices.values()), list(choices))
    return events


def learn(recs, events):
    """A merge or a forget ends a batch, since shards would otherwise carry it out after the events that follow."""
    run = []
    for event in events:
        if event.get("kind") in ("merge", "forget"):
            recs.learn(run)
            recs.learn([event])
            run = []
        else:
            run.append(event)
    recs.learn(run)


def begin(recs):
    catalogue = [listing(item, tags=[f"{{t{k % 3}}}"], attributes={"price": k}) for k, item in enumerate(ITEMS)]
    recs.learn([*catalogue, listing("i0", 1, boost=2), {"user": "no item"}])
    recs.experiments.start("home", ["for_you", "best_sellers"], at=START)
    learn(recs, scene(0, 0, 400))
    with pytest.MonkeyPatch.context() as patch:  # so that the models are in a snapshot, and in the journals after it
        patch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", 0)
        patch.setattr("stream_recs.engine.saving.SNAPSHOT_BYTES_PER_COMMIT", 1 << 40)
        patch.setattr("stream_recs.store.next_snapshot.WAIT", 0)
        wait_until(lambda: not recs.engine.refresh() and current_head(recs.store).snapshot, "it has a snapshot")
    recs.learn([rate("long", f"rare {k}", k % 5, 10_000) for k in range(300)])  # its profile is stored in two parts
    recs.learn([show("long", ITEMS[:5], 10_000 + k) for k in range(40)])  # and its showings in two pages
    recs.learn([listing("i24", 10_100, deleted=True), forget("gone", 10_100)])


def go_on(recs):
    repeated = next(event for event in scene(0, 0, 400) if "id" in event)
    assert recs.learn([click("gone", "i1", 5), repeated]).accepted == 0
    learn(recs, [*(click(guest, "late", 7000) for guest in GUESTS), *scene(1, 10_200, 300), forget("long", 20_000)])


def shares(recs):
    """What each shard has of the ratings, by the items' names."""
    with recs.engine.replica() as replica:
        names = list(replica.registry.names)
    items, found = np.flatnonzero([name is not None for name in names]), []
    for shard in recs.store.shards:
        table = sums.add_up(*co_ratings.read(shard, items)).T.tolist()
        pairs = {(names[key >> 32], names[key & sums.OTHER]): own for key, *own in table}
        users, given, counts = raters.read(shard, items)
        overall, totals = rating_totals._stored(shard, items)
        found.append(
            (
                {pair: own for pair, own in pairs.items() if None not in pair},
                set(zip([names[item] for item in items.repeat(counts)], users, given.tolist(), strict=True)),
                {names[item]: own for item, own in zip(items, totals.tolist(), strict=True)} | {None: overall.tolist()},
            )
        )
    return found


def exact(recs):
    """The answers that do not depend on the number of shards, nor on how events were batched."""
    users = [*USERS, "long"]
    return {
        "stats": recs.stats(),
        "histories": {user: recs.history(user) for user in users + GUESTS},
        "popular": {entry.item: entry.score for entry in recs.popular(200) if entry.score > 1},
        "similarities": [recs.similarity(item, other) for item in ITEMS[:6] for other in ITEMS[6:12]],
        "similar users": [recs.similar_users(user, 40) for user in users[::4]],
        "outcomes": (recs.outcomes(), recs.outcomes_by_day()),
        "arms": recs.experiments.report("home").arms,
    }


def served(recs):
    """The lists, as every shard gives them."""
    narrow = {"tags": ["{t1}"], "where": {"price": {"lt": 20}}}
    shelves = [{"list": name, "n": 3} for name in ("for_you", "best_sellers", "buy_again", "new_arrivals")]
    shelves += [{"list": name, "items": ["i1"], "n": 3} for name in ("similar", "bought_together")]
    return {
        "trending": list(recs.trending()),
        **{user: [list(recs.recommend(user)), list(recs.recommend(user, **narrow))] for user in [*USERS, "long"]},
        "pages": [list(map(list, recs.page(user, shelves, placement="home"))) for user in USERS],
        "lfm": [list(recs.recommend(user, model="lfm")) for user in USERS[:5]],
        "predicted": [recs.predict(user, ITEMS) for user in USERS[:5]],
    }


def commit(recs, offset, users, source="log"):
    """A batch with one click of each user, as a worker would commit it."""
    batch = recs.engine.batch()
    for user in users:
        batch.add(click(user, f"at {offset}", offset), "test")
    batch.spans[source] = Span(offset or None, offset + 1)
    return recs.engine.commit(batch)


@contextmanager
def killed_at(index):
    """The block's writer dies instead of committing to this part."""
    real = Committer._commit_unless_past

    def commit_or_die(self, part, *rest):
        if part == index:
            raise Unavailable("killed")
        return real(self, part, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Committer, "_commit_unless_past", commit_or_die)
        with pytest.raises(Unavailable, match="killed"):
            yield


def test_every_key_has_a_rule_for_changing_the_number_of_shards():
    keys = Keys("shop", 3)
    assert table.RULES.keys() == vars(keys).keys() - {"own", "read", "lookup"}
    for attribute in table.RULES:
        key = getattr(keys, attribute).encode()
        assert table.attribute_of(values.name_of(key + b"7" * key.endswith(b":"), keys)) == attribute


@pytest.mark.parametrize(("before", "after"), [(1, 4), (4, 3), (3, 1), (3, 3)])
def test_a_moved_namespace_answers_as_before_and_goes_on_like_one_that_never_moved(
    never_moved, open_recs, target, before, after
):
    source, native = never_moved(before), never_moved(after)
    restore(target(shards=after), source.path)
    copy = open_recs("new")
    assert len(copy.store.shards) == after
    assert exact(copy) == source.exact
    assert served(copy) == source.served
    assert busiest.read(copy.store) == source.busiest
    assert shares(copy) == native.shares

    go_on(copy)  # with shards a guest's events follow the rest of their batch, which may change a count of visits
    assert exact(copy) == source.exact_later | {"histories": native.exact_later["histories"]}
    assert shares(open_recs("new")) == native.shares_later


def test_from_one_redis_to_a_cluster_and_back(never_moved, open_recs, target, moved, redis_cluster):
    source = never_moved(1)
    restore(target(redis_cluster.url), source.path)
    recs = open_recs("new", redis_cluster.url)
    for shards, on_cluster in [(4, True), (None, False), (None, True), (1, False)]:
        assert served(recs) == source.served
        recs = moved(recs, shards, redis_cluster.url) if on_cluster else moved(recs, shards)
        assert (recs.store.on_cluster, recs.settings.shards) == (on_cluster, shards or 4)
    go_on(recs)
    assert exact(recs) == source.exact_later


def test_sums_are_the_same_in_many_small_steps_and_a_row_that_a_scan_repeats_counts_once(
    never_moved, open_recs, target, moved, monkeypatch
):
    source, native, scan = never_moved(3), never_moved(4), values.scan_keys
    restore(target(), source.path)
    for name, size in {"USERS_AT_ONCE": 3, "TERMS_AT_ONCE": 17, "WORK_PER_STEP": 2000}.items():
        monkeypatch.setattr(ratings, name, size)
    monkeypatch.setattr(values, "scan_keys", lambda parts: (*scan(parts), *scan(parts)))
    copy = moved(open_recs("new"), 4)
    assert shares(copy) == native.shares
    assert exact(copy) == source.exact


@pytest.mark.parametrize("seed", [10])
def test_shared_browsers_end_as_on_one_shard_however_often_their_shards_change(open_recs, moved, seed):
    people.open_shop(still := open_recs())
    moving = moved(still)
    for events, shards in zip(batched(people.stream(seed, 160)[:160], 40, strict=True), (1, 4, 3, 1), strict=True):
        moving = moved(moving, shards)
        for recs, event in product((still, moving), events):
            recs.learn([event])
        assert people.state(moving) == people.state(still)


def test_a_visit_that_went_to_another_shard_still_joins_up_with_a_late_event(open_recs, moved):
    guest, ann, bob = (people.in_shard(number, name) for number, name in enumerate(["guest", "ann", "bob"]))
    source = open_recs()
    learn(
        source, [merge(guest, ann), merge(guest, bob, DAY), *(click(guest, "a", DAY - k * 1000) for k in range(1, 9))]
    )
    copy = moved(source, people.SHARDS)
    copy.learn([click(guest, "late", DAY - 9000)])
    assert (copy.history(ann), ids(copy.history(bob))) == ([], ["a", "late"])


def test_of_two_logins_at_one_time_that_after_the_change_is_the_later(open_recs, moved):
    source = open_recs()
    for at in range(5):
        source.learn([click("guest", "a", at)])
    source.learn([merge("guest", "ann", 10)])
    copy = moved(source, 4)
    copy.learn([merge("guest", "bob", 10)])
    copy.learn([click("guest", "b", DAY)])
    assert [ids(copy.history(user)) for user in ("ann", "bob")] == [["a"], ["b"]]


def test_a_parcel_on_its_way_is_kept_by_a_plain_restore_and_refused_by_a_change_of_shards(
    open_recs, moved, monkeypatch
):
    source, guest, account = open_recs(shards=4), people.in_shard(0, "guest"), people.in_shard(1, "account")
    with monkeypatch.context() as patch:
        patch.setattr(Courier, "_read", lambda *_: {})
        source.learn([click(guest, "a"), merge(guest, account, 1)])
    with pytest.raises(Incompatible, match="on its way from one shard to another"):
        moved(source, 2)
    copy = moved(source)
    assert not copy.history(account)
    copy.learn([])
    assert ids(moved(copy, 2).history(account)) == ["a"]


def test_raters_from_several_shards_are_cut_to_the_latest(open_recs, moved):
    source = open_recs(shards=3)
    source.learn([rate(f"u{k}", "hit", 4, k) for k in range(raters.MAX_RATERS + 50)])
    users, _, _ = raters.read(moved(source, 1).store, np.array([0]), latest=10_000)
    assert users == [b"u%d" % k for k in range(50, raters.MAX_RATERS + 50)]


def test_the_later_of_two_tombstones_stands(open_recs, moved):
    first = open_recs(shards=2)
    first.learn([forget(user, 10) for user in USERS])
    second = moved(first, 3)
    second.learn([forget(user, 20) for user in USERS])
    third = moved(second, 4)
    assert third.learn([click(user, "a", 15) for user in USERS]).accepted == 0
    assert third.learn([click(user, "a", 25) for user in USERS]).accepted == len(USERS)


def test_lists_that_were_stale_and_commits_that_were_not_gathered_are_not_lost(open_recs, moved):
    source = open_recs(shards=3)
    source.learn([click("first", "at 0"), click("first", "other")])
    batch = source.engine.batch()
    for user in USERS:
        batch.add(click(user, "at 0", DAY), "test")
    with killed_at(0):
        source.engine.commit(batch)
    for shards in (1, 2):
        copy = moved(source, shards)
        assert [(entry.item, entry.score) for entry in copy.popular(1)] == [("at 0", len(USERS) + 1)]
        copy.learn([])
        assert {tuple(ids(copy.recommend(user))) for user in USERS} == {("other",)}
        with copy.engine.replica() as replica:
            assert replica.registry.clock.now == START + DAY


def test_uneven_offsets_are_kept_by_a_plain_restore_and_refused_by_a_change_of_shards(open_recs, moved, target, path):
    source = open_recs(shards=3)
    commit(source, 0, USERS)
    with killed_at(2):
        commit(source, 1, USERS)
    assert "only with its 3 shards, because `load` had committed" in command(source.settings, "dump", path).stdout
    with pytest.raises(Incompatible, match=r"only some of the shards.*--shards 3.*`load` to its end"):
        restore(target(shards=2), path)
    assert not source.store.redis.keys(f"{target().namespace}:*")

    copy = moved(source)
    assert offsets.stored_offsets(copy.store) == {"log": 1}
    commit(copy, 1, USERS)
    resharded = moved(copy, 2)
    commit(resharded, 2, USERS)
    assert resharded.stats().events == 3 * len(USERS)


def test_format_1_is_refused_and_format_2_is_resharded_with_no_redis_installed(open_recs, moved, monkeypatch):
    def saved_in(version):
        saved = msgspec.msgpack.decode(gzip.decompress((SAVED / f"{version}.msgpack.gz").read_bytes()))
        recs = open_recs()
        for key, payload in saved["keys"].items():
            recs.store.redis.restore(f"{recs.settings.namespace}:{key}", 0, payload)
        return recs, saved

    monkeypatch.setattr("stream_recs.store.server.find_server", lambda: None)
    with pytest.raises(Incompatible, match="because it holds format 1"):
        moved(saved_in(1)[0], 3)
    source, saved = saved_in(2)
    assert answers(moved(source, 3), saved["users"], saved["items"]) == saved["answers"]


def test_a_key_that_no_rule_knows_is_refused_before_anything_is_written(open_recs, target, path):
    source = open_recs()
    source.learn([click("ann", "a")])
    source.store.redis.set(f"{source.settings.namespace}:from the future", "")
    dump(source.store, path)
    with pytest.raises(Incompatible, match="does not know its key 'from the future'"):
        restore(target(shards=2), path)
    assert not source.store.redis.keys(f"{target().namespace}:*")


def test_a_dump_beside_busy_writers_is_of_one_moment(open_recs, moved):
    stop, sources, recs = threading.Event(), ["one", "two"], open_recs("busy", shards=3)

    def write(source):
        writer = open_recs("busy", shards=3)
        for offset in count():
            commit(writer, offset, [f"{user} of {source}" for user in USERS], source)
            writer.engine.refresh()
            if stop.is_set():
                return

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, source) for source in sources]
        try:
            wait_until(lambda: len(offsets.stored_offsets(recs.store, sources)) == 2, "both write")
            copy = moved(recs)
        finally:
            stop.set()
    assert [writer.exception() for writer in writers] == [None, None]
    batches = 0
    for source, offset in offsets.stored_offsets(copy.store).items():
        for again in (offset, offset + 1):
            commit(copy, again, [f"{user} of {source}" for user in USERS], source)
        batches += offset + 2
    copy.learn([])
    assert copy.stats().events == batches * len(USERS) == sum(entry.score for entry in copy.popular(200))


def test_a_dump_is_not_finished_while_a_slot_moves(open_recs, redis_cluster, path, monkeypatch):
    source = open_recs(url=redis_cluster.url, shards=2)
    source.learn([click(user, "a") for user in USERS])
    keys = source.store.shards[1].keys
    home, scan = redis_cluster.primary_of(keys.lookup), values.scan_keys

    def scan_in_mid_move(parts):
        monkeypatch.setattr(values, "scan_keys", scan)
        stack.enter_context(redis_cluster.moving(keys.lookup))(keys.profiles)
        return scan(parts)

    monkeypatch.setattr(values, "scan_keys", scan_in_mid_move)
    monkeypatch.setattr("stream_recs.store.slot_clients.PATIENCE", 0.1)
    monkeypatch.setattr("stream_recs.store.writer.IN_DOUBT_PATIENCE", 0.1)
    with ExitStack() as stack, pytest.raises(Unavailable, match="is moving a slot"):
        dump(source.store, path)
    assert not path.exists()
    with redis_cluster.moving(keys.lookup, to=home):
        pass


@pytest.mark.parametrize("on_cluster", [False, True])
def test_an_interrupted_restore_keeps_everyone_out_and_may_be_run_again_with_fewer_shards(
    open_recs, target, path, monkeypatch, request, redis_url, on_cluster
):
    url = request.getfixturevalue("redis_cluster").url if on_cluster else redis_url
    source = open_recs(shards=2)
    source.learn([click(user, "a") for user in USERS])
    dump(source.store, path)
    real = Claim.open

    def die_before_the_hub(claim):
        if claim.store.keeps_items:
            raise KeyboardInterrupt
        real(claim)

    monkeypatch.setattr(Claim, "open", die_before_the_hub)
    with pytest.raises(KeyboardInterrupt):
        restore(target(url, shards=5), path)
    monkeypatch.undo()
    with pytest.raises(Incompatible, match="restore has not finished"):
        open_recs("new", url)

    restore(target(url, shards=1), path)
    assert open_recs("new", url).stats() == source.stats()
    nodes = (
        [node.client for node in request.getfixturevalue("redis_cluster").primaries]
        if on_cluster
        else [source.store.redis]
    )
    assert not [key for node in nodes for key in node.keys(f"{target().namespace}:*shard*")]
    with pytest.raises(Incompatible, match="already has data"):
        restore(target(url, shards=5), path)


def test_of_two_restores_the_later_stands(open_recs, target, path, monkeypatch):
    source = open_recs(shards=2)
    source.learn([click(user, "a") for user in USERS])
    dump(source.store, path)
    midway(monkeypatch, lambda: restore(target(shards=3), path))
    with pytest.raises(Unavailable, match="another process wrote"):
        restore(target(), path)
    assert (open_recs("new").settings.shards, open_recs("new").stats()) == (3, source.stats())


@pytest.mark.parametrize("before", [1, 3])
def test_a_writer_that_outlives_a_change_of_shards_is_refused(open_recs, path, before):
    running = open_recs("same", shards=before)
    running.learn([click(user, "a") for user in USERS])
    dump(running.store, path)
    running.store.redis.delete(*running.store.redis.keys(f"{running.settings.namespace}:*"))
    restore(running.settings.model_copy(update={"shards": 2}), path)
    with pytest.raises(Incompatible, match="built with shards=2"):
        running.learn([click(user, "b") for user in USERS])
    assert open_recs("same").stats().events == len(USERS)


def test_load_goes_on_after_a_change_of_shards(open_recs, target, path, tmp_path):
    log, source = tmp_path / "log.csv", open_recs(shards=2)
    rows = [f"u{k % 50},i{k % 7},{START + k}\n" for k in range(300)]
    log.write_text("".join(["user,item,ts\n", *rows[:200]]))
    assert command(source.settings, "load", log, "--shards", "2").returncode == 0
    dump(source.store, path)
    assert "shards is now 3, and was 2" in command(target(), "restore", path, "--shards", "3").stdout
    log.write_text("".join(["user,item,ts\n", *rows]))
    assert command(target(), "load", log).returncode == 0
    assert open_recs("new").stats().events == 300
