"""How often a lasting fault is logged."""

from types import SimpleNamespace

from stream_recs.ingest.kafka.throttle import Throttle


def test_a_warning_is_repeated_only_after_the_interval_a_new_cause_or_a_reset(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("stream_recs.ingest.kafka.throttle.time", clock)
    throttle, now = Throttle(60), 0
    assert [throttle.allows(subject) for subject in "aab"] == [True, False, True]
    now = 59
    assert not throttle.allows("a")
    now = 61
    assert [throttle.allows("a", cause) for cause in ("", "", "new", "new")] == [True, False, True, False]
    assert [throttle.reset("a"), throttle.reset("a"), throttle.allows("a", "new")] == [True, False, True]
