"""The figures that the dashboard reads every second, and whether they keep up with the events."""

import time
from collections.abc import Mapping
from statistics import fmean
from typing import Any, Literal

import msgspec

from stream_recs.errors import StreamRecsError
from stream_recs.models.activity import FREE_SHOWINGS
from stream_recs.models.blend import summary, untrained
from stream_recs.models.fatigue import STRENGTHS
from stream_recs.recommender import Recommender
from stream_recs.serving.results import Stats
from stream_recs.store import fatigue, heartbeats, reports
from stream_recs.store.connection import Store
from stream_recs.store.refusals import Disconnected
from stream_recs.store.writability import check_writable

OVERDUE_AFTER = 5.0  # seconds without a heartbeat. A writer sends one every second, or every four under a backlog
MAX_WAIT = 5.0  # seconds that events may wait before their writer counts as behind
MAX_LAG = 4000  # messages, likewise
MIN_ANSWERS = 30  # that the strength of fatigue must rest on. With fewer it is mostly its starting value

STARTS = {audience: report["weights"] for audience, report in summary(untrained()).items()}

Writers = Mapping[str, Mapping[str, Any]]


class Trouble(msgspec.Struct, frozen=True):
    """Why the figures leave out the latest events. The message holds no number that changes."""

    cause: Literal["redis", "no writer", "lag"]
    message: str


class LearnedFatigue(msgspec.Struct):
    """Each unanswered showing after the free ones multiplies an item's rank by exp(strength)."""

    strength: float
    is_minimum: bool  # if so, the stream alone might give a weaker one
    free_showings: int
    showings: int  # after the free ones, that the strength is learned from


class Overview(msgspec.Struct):
    """The figures of each running writer, and what the blend has learned for each audience, at the time `now`."""

    namespace: str
    shards: int
    now: float
    trouble: Trouble | None
    stats: Stats
    writers: dict[str, dict[str, Any]]
    blend: dict[str, dict[str, Any]]  # without the weights that are still at their starting values
    families: dict[str, list[str]]  # the blend's signals, grouped
    fatigue: LearnedFatigue | None


NO_WORKER = Trouble("no writer", "No worker is running, so events wait in Kafka.")
SILENT_WORKER = Trouble("no writer", "A worker has stopped answering, so some events wait in Kafka.")
BEHIND = Trouble("lag", "Learning is behind: events are waiting.")
ENGINE_FAILS = Trouble("no writer", "Events are not getting into Redis: see the server's log.")


def read_overview(recs: Recommender, engine_is_failing: bool) -> Overview:
    store = recs.store
    writers, now = heartbeats.current(store), time.time()
    trouble = _refusal(recs) or (ENGINE_FAILS if engine_is_failing else None)
    trouble = trouble or writers_trouble(writers, now, needs_workers=bool(recs.settings.kafka))
    blend, families = _learned(recs.blend()), reports.signal_families(store)
    namespace, shards = recs.settings.namespace, len(store.shards)
    return Overview(namespace, shards, now, trouble, recs.stats(), writers, blend, families, _learned_fatigue(store))


def _learned(blend: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """A weight stays where it started until its signal has told two candidates apart, as by their titles."""
    for audience, report in blend.items():
        weights = report["weights"]
        report["weights"] = {
            name: weights[name] for name, start in STARTS[audience].items() if weights.get(name, start) != start
        }
    return blend


def _learned_fatigue(store: Store) -> LearnedFatigue | None:
    """Each shard learns a strength of its own. This is their mean, weighted by their showings.

    Only showings after the free ones tell anything, and only if enough of them could have been answered.
    """
    learned = [found for found in map(fatigue.learned, store.shards) if found and sum(found.showings)]
    if not learned:
        return None
    showings = [sum(found.showings) for found in learned]
    tiring = sum(sum(found.showings[FREE_SHOWINGS + 1 :]) for found in learned)
    expected_answers = tiring * sum(sum(found.answers) for found in learned) / sum(showings)
    if expected_answers < MIN_ANSWERS:
        return None
    strength = round(fmean([found.strength for found in learned], showings), 3)
    return LearnedFatigue(strength, strength <= float(STRENGTHS[0]), FREE_SHOWINGS, round(tiring))


def _refusal(recs: Recommender) -> Trouble | None:
    try:
        check_writable(recs.store)
    except Disconnected:
        recs.stats()  # raises, unless it is only writes that Redis refuses
        return Trouble("redis", "Redis takes no writes: redis_url must lead to a working primary.")
    except StreamRecsError as error:
        return Trouble("redis", f"{error}. New events are not being learned.")
    return None


def writers_trouble(writers: Writers, now: float, needs_workers: bool) -> Trouble | None:
    """A worker that has died is listed for a while yet, with the figures that it last sent."""
    if any(map(_is_behind, writers.values())):
        return BEHIND
    is_overdue = [beat["at"] < now - OVERDUE_AFTER for name, beat in writers.items() if name.startswith("worker@")]
    if all(is_overdue):
        return NO_WORKER if is_overdue or needs_workers else None
    return SILENT_WORKER if any(is_overdue) else None


def _is_behind(beat: Mapping[str, Any]) -> bool:
    waited = max(beat["delay"], beat.get("stalled", 0))  # the last release's workers do not report `stalled`
    return bool(beat["lag"] > MAX_LAG or (beat["lag"] and waited > MAX_WAIT))
