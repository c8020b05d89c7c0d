"""Takes each step of a commit through every item model, predicting before learning."""

from typing import Any

from stream_recs.models import blend as blending
from stream_recs.models import co_occurrence, factors, popularity
from stream_recs.models.arrays import Array
from stream_recs.models.evidence import Evidence, recall
from stream_recs.models.kernel import kernel, part, uniform
from stream_recs.models.state import State

FACTOR_HISTORY = 15
REHEARSALS = 2  # older events of the same user that the factors train on again with each new one


@kernel
def learn(
    state: State,
    blend: blending.Blend,
    trail: Array,
    steps: Array,
    commit: int,
    items: int,
    evidence: Evidence,
    work: blending.Workings,
) -> int:
    """Learn steps until the co-occurrence pool runs low, and return how many."""
    for done in range(len(steps)):
        if not co_occurrence.has_headroom(state.pairs):
            return done
        step = steps[done]
        own, item = trail[step["start"] : step["at"] + 1], trail[step["at"]]["item"]
        popularity.advance(state.popularity, step["ts"])
        if step["wanted"]:
            blending.consider(blend, state, trail, step, items, evidence, work)
        state.popularity.users[item] += step["joins"]
        state.changed[item] = commit
        if step["vote"] > 0:
            popularity.vote(state.popularity, item, step["vote"], step["ts"])
        if step["pairs"]:
            _pair(state, own, 1, commit, evidence)
        _train_factors(state, own, evidence)
    return len(steps)


@kernel
def unpair(state: State, trail: Array, commit: int, evidence: Evidence) -> None:
    """Take a forgotten user's trail out of the co-occurrence counts."""
    for at in range(len(trail)):
        if trail[at]["strength"] > 0:
            _pair(state, trail[: at + 1], -1, commit, evidence)


@part
def _pair(state: State, trail: Array, sign: Any, commit: int, evidence: Evidence) -> None:
    item = trail[-1]["item"]
    forerunners = recall(evidence, trail[:-1], co_occurrence.FAR, item)
    co_occurrence.count(state.pairs, item, forerunners, sign)
    for other in forerunners:
        state.changed[other] = commit


@part
def _train_factors(state: State, trail: Array, evidence: Evidence) -> None:
    at = len(trail) - 1
    for _ in range(1 + min(REHEARSALS, at)):
        item, strength = trail[at]["item"], trail[at]["strength"]
        history = recall(evidence, trail[:at] if at else trail, FACTOR_HISTORY, item)
        if len(history) and strength != 0:
            factors.train(state.factors, history, item, strength > 0, trail, state.popularity, state.dice)
        at = int(uniform(state.dice) * len(trail))
