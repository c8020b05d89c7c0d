"""The weights of the signals, and how they are learned. docs/model.md has the equations.

An item's score is a weighted sum of its signals, and the softmax of the scores is its probability of coming next.
Each sampled example moves its audience's weights by one online Newton step on the log loss.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from stream_recs.models.arrays import Array
from stream_recs.models.audiences import AUDIENCES
from stream_recs.models.kernel import F32, dot, exp, part
from stream_recs.models.signals import NAMES, PERSONAL, SIGNALS

SIGNAL_COUNT, FIRST_PRIOR = len(SIGNALS), len(PERSONAL)  # the personal signals come first

INITIAL_VARIANCE = 0.02
DRIFT = 5e-5  # how fast the covariance returns to the initial one, so that the weights follow a changing stream
METRICS_WINDOW = 1000  # samples

METRICS = np.dtype([("examples", "<i8"), ("samples", "<i8"), ("loss", "<f8"), ("hit_rate", "<f8")])

# The narrower constraints are enforced first.
_CONSTRAINTS = sorted(
    dict.fromkeys(constraint for signal in SIGNALS for constraint in signal.constraints),
    key=lambda constraint: sum(constraint in signal.constraints for signal in SIGNALS),
)
_MEMBERS = np.array([[constraint in signal.constraints for signal in SIGNALS] for constraint in _CONSTRAINTS], float)
_MINIMUMS = np.array(
    [[c.minimum if audience in c.audiences else -1e30 for c in _CONSTRAINTS] for audience in range(len(AUDIENCES))]
)


class Blend(NamedTuple):
    weights: Annotated[Array, "audience", "signal"]
    covariance: Annotated[Array, "audience", "signal", "signal"]
    metrics: Annotated[Array, "audience"]  # METRICS
    initial_variance: Array  # [audience, signal] 0 for a weight that never moves


class Sample(NamedTuple):
    """Space for the candidates of one example."""

    features: Array  # [signal, candidate]
    importance: Array  # [candidate] how many items of the catalogue it stands for
    odds: Array  # [candidate]
    gradient: Array  # [signal]
    step: Array  # [signal]


def untrained() -> Blend:
    starts = np.array([[signal.start.of(audience) for signal in SIGNALS] for audience in range(len(AUDIENCES))], float)
    variance = np.where(np.isnan(starts), 0, INITIAL_VARIANCE)
    covariance = variance[:, None] * np.eye(SIGNAL_COUNT)
    return Blend(np.nan_to_num(starts), covariance, np.zeros(len(AUDIENCES), METRICS), variance)


def scratch(candidates: int) -> Sample:
    features = np.zeros((SIGNAL_COUNT, candidates), F32)
    return Sample(features, *np.zeros((2, candidates), F32), *np.zeros((2, SIGNAL_COUNT)))


def zero_fixed_weights(blend: Blend) -> None:
    """Hold at 0 the weights that have no initial variance, whatever has been learned of them."""
    is_free = blend.initial_variance > 0
    blend.weights[~is_free] = 0
    blend.covariance[~(is_free[:, :, None] & is_free[:, None, :])] = 0


def summary(blend: Blend) -> dict[str, Any]:
    """What has been learned for each audience, and how its latest predictions fared."""
    audiences = zip(AUDIENCES, blend.weights.round(4).tolist(), blend.metrics.tolist(), strict=True)
    return {
        name: {"weights": dict(zip(NAMES, weights, strict=True)), "samples": n, "loss": loss, "hit_rate": hit_rate}
        for name, weights, (_, n, loss, hit_rate) in audiences
    }


@part
def add_scores(scores: Array, features: Array, weights: Array) -> None:
    """Add `weights @ features` to `scores`."""
    for signal in range(len(weights)):
        weight, values = F32(weights[signal]), features[signal]
        for c in range(len(scores)):
            scores[c] += weight * values[c]


@part
def learn(blend: Blend, audience: int, sample: Sample, size: int, target: int) -> None:
    """Learn that, of the sample's first `size` candidates, the one at `target` came next."""
    weights, covariance = blend.weights[audience], blend.covariance[audience]
    loss, rank = _softmax_gradient(weights, sample, size, target)
    _newton_step(weights, covariance, blend.initial_variance[audience], sample.gradient, sample.step)
    for constraint in range(len(_MEMBERS)):
        _project(weights, covariance, _MEMBERS[constraint], _MINIMUMS[audience, constraint], sample.step)

    metrics = blend.metrics[audience]
    metrics["samples"] += 1
    window = min(metrics["samples"], METRICS_WINDOW)
    metrics["loss"] += (loss - metrics["loss"]) / window
    metrics["hit_rate"] += ((rank < 10) - metrics["hit_rate"]) / window


@part
def _softmax_gradient(weights: Array, sample: Sample, size: int, target: int) -> tuple[Any, Any]:
    """Set `sample.gradient` to that of the target's log probability. Returns the log loss and the target's rank."""
    odds, importance = sample.odds[:size], sample.importance[:size]
    odds[:] = 0
    add_scores(odds, sample.features, weights)
    target_score, rank = odds[target], F32(0)
    for c in range(size):
        lead = odds[c] - target_score
        rank += importance[c] * F32(lead > 0)
        odds[c] = exp(F32(-40) if lead < F32(-40) else F32(40) if lead > F32(40) else lead)
    total = dot(odds, importance)
    for c in range(size):
        odds[c] *= importance[c]
    for signal in range(SIGNAL_COUNT):
        values = sample.features[signal]
        sample.gradient[signal] = values[target] - dot(odds, values) / total
    return np.log(total), rank


@part
def _newton_step(weights: Array, covariance: Array, initial_variance: Array, gradient: Array, step: Array) -> None:
    """Move along `covariance @ gradient`, and shrink the covariance in that direction (Sherman and Morrison)."""
    denominator = 1.0
    for i in range(SIGNAL_COUNT):
        step[i] = dot(covariance[i], gradient)
        denominator += step[i] * gradient[i]
    for i in range(SIGNAL_COUNT):
        share, row = step[i] / denominator, covariance[i]
        weights[i] += share
        for j in range(SIGNAL_COUNT):
            row[j] = (1 - DRIFT) * (row[j] - share * step[j])
        row[i] += DRIFT * initial_variance[i]


@part
def _project(weights: Array, covariance: Array, members: Array, minimum: float, direction: Array) -> None:
    """Project the weights onto `members @ weights >= minimum`, in the metric of their inverse covariance."""
    shortfall = minimum - dot(members, weights)
    if shortfall > 0:
        for i in range(SIGNAL_COUNT):
            direction[i] = dot(covariance[i], members)
        variance = dot(members, direction) + 1e-12
        for i in range(SIGNAL_COUNT):
            weights[i] += direction[i] * shortfall / variance
