"""What commits count for an experiment."""

import random
import threading
from itertools import batched, count

import pytest

from stream_recs import Recommender
from stream_recs.engine.restoring import restore
from stream_recs.store.backup.dump import dump
from tests.core.conftest import learn  # noqa: F401
from tests.core.scenes import DAY, START, buy, click, contents, forget, merge, refund
from tests.experiments import counting

ARMS = ["for_you", "best_sellers"]


def shown(user, at, placement="home", **fields):
    return {"kind": "impression", "user": user, "items": ["A"], "placement": placement, "ts": START + at, **fields}


def start(recs, at=100):
    """Returns the function that names a user's arm."""
    experiment = recs.experiments.start("home", ARMS, at=START + at)
    return lambda user: ARMS[experiment.arm_of(user)]


def totals(recs):
    """For each arm that has any: its visitors, clicks, buyers, purchases and revenue."""
    return {arm: tuple(own.values()) for arm, own in counting.reported(recs.experiments.report("home")).items()}


def test_all_that_a_visitor_does_from_exposure_to_the_end_counts(recs, learn):  # noqa: F811
    arm_of = start(recs)
    early = [shown("u", 99), shown("u", 105, "cart"), click("u", "A", 106), buy("u", "A", 107, value=500)]
    learn([*early, shown("u", 110), click("u", "not shown", 110), shown("u", 115), click("other", "A", 120)])
    learn([buy("u", "B", 120, value=0.1), buy("u", "C", 120, value=30.2), refund("u", "A", 130)])
    recs.experiments.stop("home", at=START + 200)
    assert totals(recs) == {arm_of("u"): (1, 1, 1, 2, 30.3)}

    late = [click("u", "A", 199), refund("u", "C", 20 * DAY, value=10)]
    learn([click("u", "A", 201), buy("u", "D", 201, value=9), shown("other", 201), *late])
    assert totals(recs) == {arm_of("u"): (1, 2, 1, 2, 20.3)}


def test_a_record_outlives_the_logs(recs):
    arm_of = start(recs)
    for day in range(0, 100, 5):
        recs.learn(
            [shown("u", 100 + day * DAY), click("u", "A", 101 + day * DAY), buy("u", "A", 102 + day * DAY, value=2)]
        )
    recs.learn([merge("u", "account", 100 * DAY)])
    assert totals(recs) == {arm_of("u"): (1, 20, 1, 20, 40)}


def test_an_event_that_is_sent_again_counts_once(recs):
    arm_of = start(recs)
    for _ in range(2):
        recs.learn([shown("u", 110, id="1"), click("u", "A", 111, id="2"), buy("u", "A", 112, id="3", value=5)])
    assert totals(recs) == {arm_of("u"): (1, 1, 1, 1, 5)}


def test_undated_events_count_in_the_order_sent(recs):
    experiment = recs.experiments.start("home", ARMS)
    recs.learn([event | {"ts": None} for event in (click("u", "A"), shown("u", 0), buy("u", "A", value=5))])
    assert totals(recs) == {ARMS[experiment.arm_of("u")]: (1, 0, 1, 1, 5)}


def test_a_guests_earlier_exposure_decides_the_accounts_arm(recs, learn):  # noqa: F811
    arm_of = start(recs)
    guest = next(name for k in count() if arm_of(name := f"guest {k}") != arm_of("account"))
    learn([shown(guest, 110), click("account", "A", 115), shown("account", 120), buy("account", "A", 130, value=7)])
    assert totals(recs) == {arm_of(guest): (1, 0, 0, 0, 0), arm_of("account"): (1, 0, 1, 1, 7)}
    learn([merge(guest, "account", 140), click(guest, "B", 150)])
    assert totals(recs) == {arm_of(guest): (1, 2, 1, 1, 7)}


def test_forget_erases_a_record_even_of_a_stopped_experiment(recs, learn):  # noqa: F811
    arm_of = start(recs)
    learn([shown("erased", 110), buy("erased", "A", 111, value=7), shown("back", 110), click("back", "A", 111)])
    learn([shown("guest", 110), merge("guest", "erased", 112), forget("back", 120), shown("back", 130)])
    recs.experiments.stop("home", at=START + 200)
    learn([shown("erased", 105), forget("erased", 300), shown("erased", 150), shown("guest", 150)])
    assert totals(recs) == {arm_of("back"): (1, 0, 0, 0, 0)}
    assert "erased" not in repr(contents(recs))


def random_log(rng):
    users, times = [f"u{k}" for k in range(60)], iter(rng.sample(range(3 * DAY), 1000))
    events = [merge(f"u{k}", f"u{rng.randrange(20, 60)}", next(times)) for k in range(20)]
    for _ in range(500):
        user, item, at = rng.choice(users), rng.choice("ABCD"), next(times)
        value = {"A": 0.1, "B": 19.99, "C": 250, "D": 3}[item]
        choices = shown(user, at), shown(user, at, "cart"), click(user, item, at), click(user, item, at, "view")
        events.append(rng.choice([*choices, buy(user, item, at, value=value), refund(user, item, at)]))
    return events


@pytest.mark.parametrize("seed", range(4))
def test_an_experiment_counts_the_same_in_any_order_of_arrival(recs, seed):
    rng, arm_of = random.Random(seed), start(recs, DAY // 2)
    recs.experiments.stop("home", at=START + 2.5 * DAY)
    events = random_log(rng)
    rng.shuffle(events)
    events += [forget(f"u{k}", 4 * DAY) for k in range(20, 25)]
    for batch in batched(events, [3, 20, 100, 1000][seed], strict=False):
        assert not recs.learn(batch).rejected
    expected = counting.count(events, arm_of, "home", START + DAY // 2, START + 2.5 * DAY)
    assert counting.reported(recs.experiments.report("home")) == expected
    assert all(arm["revenue"] > 0 for arm in expected.values())


def test_experiments_start_and_stop_beside_a_writer(redis_url, namespace):
    with Recommender(redis_url, namespace=namespace) as recs, Recommender(redis_url, namespace=namespace) as other:
        arm_of, events = start(recs), [e for k in range(60) for e in (shown(f"u{k}", 110), click(f"u{k}", "A", 111))]
        writer = threading.Thread(target=lambda: [other.learn(pair) for pair in batched(events, 2, strict=True)])
        writer.start()
        while True:
            recs.experiments.start("cart", ARMS, at=START)
            recs.experiments.delete(recs.experiments.stop("cart").name)
            if not writer.is_alive():
                break
        assert counting.reported(recs.experiments.report("home")) == counting.count(events, arm_of, "home", START)


def test_a_deleted_experiment_leaves_no_key_and_commits_then_read_none(recs, monkeypatch):
    start(recs)
    recs.learn([shown("u", 110)])
    recs.experiments.delete(recs.experiments.stop("home").name)
    monkeypatch.delattr("stream_recs.store.experiments.read_all")
    assert recs.learn([shown("v", 110)]).accepted == 1
    assert not [key for key in contents(recs) if b"experiments" in key]


def test_a_restored_experiment_goes_on(redis_url, namespace, tmp_path):
    with Recommender(redis_url, namespace=namespace) as recs:
        arm_of = start(recs)
        recs.learn([shown("u", 110), buy("u", "A", 111, value=7)])
        dump(recs.store, tmp_path / "dump")
        restore(recs.settings.model_copy(update={"namespace": f"{namespace}-copy"}), tmp_path / "dump")
    with Recommender(redis_url, namespace=f"{namespace}-copy") as copy:
        copy.learn([buy("u", "B", 112, value=1)])
        assert copy.recommend("u", placement="home").arm == arm_of("u")
        assert totals(copy) == {arm_of("u"): (1, 0, 1, 2, 8)}
