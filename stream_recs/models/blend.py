"""Learns from the stream how much to trust each signal.

An item's score is a weighted sum of its signals, and the softmax of the scores is the chance that it comes next.
A sample of events is predicted before being learned, and each moves the weights by one online Newton step.
Users in mid-visit, returning users and strangers have weights of their own, and so have the factors standing alone.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models import evidence as personal
from stream_recs.models import popularity as popular
from stream_recs.models.arrays import Array
from stream_recs.models.audiences import REGULAR_FROM as REGULAR
from stream_recs.models.audiences import VISIT_GAP as VISIT
from stream_recs.models.evidence import MAX_CANDIDATES, Evidence
from stream_recs.models.kernel import F32, dot, exp, kernel, part, uniform
from stream_recs.models.state import State

SIGNALS = personal.SIGNALS + popular.SIGNALS
PERSONAL, SIGNAL_COUNT = len(personal.SIGNALS), len(SIGNALS)
AUDIENCES = ("visiting", "returning", "new, visiting", "new, returning", "stranger")
VISITING, RETURNING, NEW, STRANGER, FACTORS_ALONE = 0, 1, 2, 4, 5  # NEW is added to the first two

NEVER = -1e4  # the prior of an item that must not be picked

FIRST_VOTES = 200  # fewer say nothing of what to trust
EAGER_SAMPLES = 2000  # an audience's first events are all sampled, and later ones ever more rarely,
RAREST_SAMPLING = 0.03  # down to this share
HOT_RIVALS, ANY_RIVALS = 128, 64  # draws that stand in for the items that the history does not lead to
DOUBT = 0.02
DRIFT = 5e-5  # how fast doubt returns, so that the weights follow a changing stream

RECORD = np.dtype([("events", "<i8"), ("samples", "<i8"), ("loss", "<f8"), ("hit_rate", "<f8")])


class Blend(NamedTuple):
    weights: Array  # [audience, signal]
    doubt: Array  # [audience, signal, signal] their covariance
    first_doubt: Array  # [audience, signal] the variance of each weight before any evidence
    record: Array  # [audience] RECORD


class Workings(NamedTuple):
    """Scratch space for one sample."""

    features: Array  # [popularity signal, candidate]
    stands_for: Array  # [candidate] how many items of the catalogue
    chances: Array  # [candidate]
    gradient: Array  # [signal]
    step: Array  # [signal]


def untrained() -> Blend:
    weights = np.zeros((FACTORS_ALONE + 1, SIGNAL_COUNT))
    weights[:, PERSONAL:] = 0.02
    # Until the stream says otherwise, history counts most in mid-visit, and what no one wanted for days is stale.
    visiting, returning = weights[VISITING:STRANGER:NEW], weights[RETURNING:STRANGER:NEW]
    visiting[:, : personal.FAME], returning[:, : personal.FAME] = 0.3, 0.13
    returning[:, SIGNALS.index("votes, 1 d")], returning[:, SIGNALS.index("votes, 5 d")] = 0.8, 0.4
    weights[STRANGER:, PERSONAL + 1 :] = 0.08
    weights[FACTORS_ALONE, personal.LFM] = 1
    doubt = np.full(weights.shape, DOUBT)
    # Strangers get the trending list, where every vote must count, wherever in a visit it came.
    opening = [k for k, name in enumerate(SIGNALS) if "first of a visit" in name]
    weights[STRANGER, opening] = doubt[STRANGER, opening] = 0
    return Blend(weights, doubt[:, None] * np.eye(SIGNAL_COUNT), doubt, np.zeros(len(weights), RECORD))


def scratch() -> Workings:
    features = np.zeros((SIGNAL_COUNT - PERSONAL, MAX_CANDIDATES), F32)
    candidates, signals = np.zeros((2, MAX_CANDIDATES), F32), np.zeros((2, SIGNAL_COUNT))
    return Workings(features, *candidates, *signals)


def summary(blend: Blend) -> dict[str, Any]:
    """What has been learned for each audience, and how its latest predictions fared."""
    audiences = zip((*AUDIENCES, "lfm"), blend.weights.round(4).tolist(), blend.record.tolist(), strict=True)
    return {
        name: {"weights": dict(zip(SIGNALS, weights, strict=True)), "samples": n, "loss": loss, "hit_rate": hit_rate}
        for name, weights, (_, n, loss, hit_rate) in audiences
    }


def priors(blend: Blend, popularity: popular.Popularity, items: int, work: Workings) -> Array:
    """[audience, item] The log of each item's chance by popularity alone, or NEVER if it has no users."""
    scores, absent = _popularity_scores(blend.weights, popularity, items, work.features), popularity.users[:items] <= 0
    scores -= scores.max(axis=1, keepdims=True)
    scores -= np.log(np.exp(scores) @ (~absent).astype(F32) + F32(1e-30))[:, None]
    scores[:, absent] = NEVER
    return scores


@kernel
def _popularity_scores(weights: Array, popularity: popular.Popularity, items: int, features: Array) -> Array:
    scores, numbers = np.zeros((len(weights), items), F32), np.arange(items).astype(np.int32)
    for first in range(0, items, 256):
        popular.describe(popularity, numbers[first : first + 256], features)
        for audience in range(len(scores)):
            add_scores(scores[audience, first : first + 256], features, weights[audience, PERSONAL:])
    return scores


@part
def add_scores(scores: Array, features: Array, weights: Array) -> None:
    for signal in range(len(weights)):
        weight, row = F32(weights[signal]), features[signal]
        for place in range(len(scores)):
            scores[place] += weight * row[place]


@part
def audience_of(step: Any) -> int:
    known = step["earlier"] - step["start"]
    return (VISITING if step["pause"] < VISIT else RETURNING) + NEW * (known < REGULAR) if known else STRANGER


@part
def consider(
    blend: Blend, state: State, trail: Array, step: Any, items: int, evidence: Evidence, work: Workings
) -> None:
    """Now and then, predict the step's item from what came before it, and learn from the miss."""
    earlier = trail[step["start"] : step["earlier"]]
    audience = audience_of(step)
    record, target = blend.record[audience], trail[step["at"]]["item"]
    record["events"] += 1
    if uniform(state.dice) > max(EAGER_SAMPLES / record["events"], RAREST_SAMPLING):
        return
    if state.popularity.users[target] == 0 or state.popularity.totals[0]["votes"] < FIRST_VOTES:
        return

    history = personal.recall(evidence, earlier, personal.RECALLED, -1)
    known = personal.gather(evidence, state, earlier, history, 0)
    place, size = personal.enlist(evidence, target, known)
    work.stands_for[:size] = 1
    size = _draw_rivals(state, items, size, evidence, work)
    personal.describe(evidence, state, history, size)
    for k in range(step["start"], step["at"]):
        if evidence.place[trail[k]["item"]] and trail[k]["item"] != target:
            work.stands_for[evidence.place[trail[k]["item"]] - 1] = 0
    popular.describe(state.popularity, evidence.items[:size], work.features)
    _learn(blend, audience, place, size, evidence, work)

    if len(history) and record["samples"] % 3 == 0:  # every audience feeds these weights
        for signal in range(PERSONAL):
            if signal != personal.LFM:
                evidence.features[signal, :size] = 0
        _learn(blend, FACTORS_ALONE, place, size, evidence, work)
    personal.clear(evidence, size)


@part
def _draw_rivals(state: State, items: int, size: int, evidence: Evidence, work: Workings) -> int:
    """Add drawn candidates, each standing for the inverse of its chance to be drawn."""
    popularity, known = state.popularity, size
    recent = min(popularity.totals[0]["votes"], popular.RECENT)
    for draw in range(HOT_RIVALS + ANY_RIVALS):
        item = popular.hot_item(popularity, state.dice) if draw < HOT_RIVALS else int(uniform(state.dice) * items)
        if popularity.users[item] > 0 and evidence.place[item] == 0:
            _, size = personal.enlist(evidence, item, size)
    for place in range(known, size):
        expected = HOT_RIVALS * popularity.recent_votes[evidence.items[place]] / recent + ANY_RIVALS / items
        work.stands_for[place] = 1 / (1 - np.exp(-expected))
    return size


@part
def _learn(blend: Blend, audience: int, target: int, size: int, evidence: Evidence, work: Workings) -> None:
    weights, chances = blend.weights[audience], work.chances[:size]
    chances[:] = 0
    add_scores(chances, evidence.features, weights[:PERSONAL])
    add_scores(chances, work.features, weights[PERSONAL:])
    own, ahead, stands_for = chances[target], F32(0), work.stands_for[:size]
    for place in range(size):
        lead = chances[place] - own
        ahead += stands_for[place] * F32(lead > 0)
        chances[place] = exp(F32(-40) if lead < F32(-40) else F32(40) if lead > F32(40) else lead)
    total = dot(chances, stands_for)
    for place in range(size):
        chances[place] *= stands_for[place]
    for signal in range(SIGNAL_COUNT):
        row = evidence.features[signal] if signal < PERSONAL else work.features[signal - PERSONAL]
        work.gradient[signal] = row[target] - dot(chances, row) / total
    _newton_step(weights, blend.doubt[audience], blend.first_doubt[audience], work.gradient, work.step)
    _keep_sensible(weights, blend.doubt[audience], audience)

    record = blend.record[audience]
    record["samples"] += 1
    record["loss"] += (np.log(total) - record["loss"]) / min(record["samples"], 1000)
    record["hit_rate"] += ((ahead < 10) - record["hit_rate"]) / min(record["samples"], 1000)


@part
def _keep_sensible(weights: Array, doubt: Array, audience: int) -> None:
    """An odd stream, such as a log sorted by item, must not turn the lists upside down."""
    if audience == STRANGER:  # this is the trending list: with other things equal, more votes must rank higher
        _at_least(weights, doubt, PERSONAL, SIGNAL_COUNT - popular.SCALES, 0.1)
        _at_least(weights, doubt, SIGNAL_COUNT - popular.SCALES, SIGNAL_COUNT, 0.0)
    elif audience == FACTORS_ALONE:
        _at_least(weights, doubt, personal.LFM, personal.LFM + 1, 0.2)
    else:
        _at_least(weights, doubt, 0, personal.PEARSON, 0.2)
    _at_least(weights, doubt, PERSONAL, SIGNAL_COUNT, 0.2)


@part
def _at_least(weights: Array, doubt: Array, first: int, stop: int, least: float) -> None:
    """Raise the sum of `weights[first:stop]` to `least`, by the change that the evidence so far objects to least."""
    lack, spread = least, 1e-12
    for i in range(first, stop):
        lack -= weights[i]
        for j in range(first, stop):
            spread += doubt[i, j]
    if lack > 0:
        for i in range(SIGNAL_COUNT):
            for j in range(first, stop):
                weights[i] += doubt[i, j] * lack / spread


@part
def _newton_step(weights: Array, doubt: Array, first_doubt: Array, gradient: Array, step: Array) -> None:
    """Move along `doubt @ gradient`, and shrink the doubt in that direction (Sherman and Morrison)."""
    surprise = 1.0
    for i in range(SIGNAL_COUNT):
        step[i] = 0
        for j in range(SIGNAL_COUNT):
            step[i] += doubt[i, j] * gradient[j]
        surprise += step[i] * gradient[i]
    for i in range(SIGNAL_COUNT):
        weights[i] += step[i] / surprise
        for j in range(SIGNAL_COUNT):
            doubt[i, j] = (1 - DRIFT) * (doubt[i, j] - step[i] * step[j] / surprise)
        doubt[i, i] += DRIFT * first_doubt[i]
