"""A writer's copy of the models that has failed, or has gone astray, is loaded again and never saved."""

import subprocess
import sys

import pytest

from stream_recs import Incompatible, Recommender
from stream_recs.engine.registry import Registry
from stream_recs.models.ensemble import Ensemble
from stream_recs.shop import Shop

from .scenes import START

EVENTS = list(Shop().events(2400, end=START))


def learned(recs):
    """What a writer's own copy of the models makes of some users."""
    return [recs.recommend(event["user"], model="lfm") + recs.what_if(event["user"], []) for event in EVENTS[::200]]


def fail_once(monkeypatch, owner, name, error):
    """The method does its work and then raises, so that its caller stops half way."""
    original = getattr(owner, name)

    def failing(*arguments):
        monkeypatch.setattr(owner, name, original)
        original(*arguments)
        raise error

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize("size", [100, 800], ids=["on the calling thread", "on the training thread"])
@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
@pytest.mark.parametrize("step", [(Ensemble, "add_items"), (Registry, "_add_names")], ids=["training", "registry"])
def test_a_copy_that_failed_is_loaded_again_and_never_spreads(redis_url, namespace, monkeypatch, step, error, size):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_BYTES", -(10**9))
    parts = EVENTS[:800], EVENTS[800 : 800 + size], EVENTS[800 + size :]
    with Recommender(redis_url, namespace=f"{namespace}-undisturbed") as undisturbed:
        for part in parts:
            undisturbed.learn(part)
        expected = learned(undisturbed)

    with Recommender(redis_url, namespace=namespace) as failed, Recommender(redis_url, namespace=namespace) as later:
        failed.learn(parts[0])
        fail_once(monkeypatch, *step, error)
        with pytest.raises(error):
            failed.learn(parts[1])
        failed.learn(parts[2])
        assert learned(later) == learned(failed) == expected
        assert failed.engine.setbacks.reloads == 1


def skip_an_entry(recs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Ensemble, "learn", lambda *_: None)
        recs.learn(EVENTS[800:900])


def spoil_the_factors(recs, _):
    recs.learn(EVENTS[800:900])
    with recs.engine.replica() as replica:
        replica.models.state.factors.vectors[:] = replica.models.state.factors.vectors[::-1] * 5


@pytest.mark.parametrize("damage", [None, skip_an_entry, spoil_the_factors])
def test_two_writers_notice_when_their_copies_differ(redis_url, namespace, monkeypatch, caplog, damage):
    monkeypatch.setattr("stream_recs.engine.agreement.PUBLISH_EVERY", 0)
    with Recommender(redis_url, namespace=namespace) as astray, Recommender(redis_url, namespace=namespace) as sound:
        sound.learn(EVENTS[:800])
        astray.engine.start()
        damage(astray, monkeypatch) if damage else astray.learn(EVENTS[800:900])
        for k, first in enumerate(range(900, 2400, 300)):
            (astray, sound)[k % 2].learn(EVENTS[first : first + 300])
        with Recommender(redis_url, namespace=namespace) as fresh:
            assert learned(astray) == learned(sound) == learned(fresh)
        assert astray.engine.setbacks.reloads == bool(damage)
        assert ("differs from another writer's" in caplog.text) == bool(damage)


def test_a_snapshot_that_is_gone_is_named(redis_url, namespace, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_BYTES", -(10**9))
    with Recommender(redis_url, namespace=namespace) as recs:
        recs.learn(EVENTS[:100])
        recs.store.redis.rpop(recs.store.keys.snapshot)
    with Recommender(redis_url, namespace=namespace) as later, pytest.raises(Incompatible, match="restore a backup"):
        later.learn(EVENTS[100:200])


def test_an_interrupt_while_a_command_is_packed_is_an_exception_and_no_crash():
    program = """if True:
        import signal
        from stream_recs.store.packing import pack
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        numbers = [*range(100_000)]
        for _ in range(20):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.003)
                while True:
                    pack(numbers)
            except KeyboardInterrupt:
                pass
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
