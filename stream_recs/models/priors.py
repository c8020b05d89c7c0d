"""An item's prior: the log of its probability of coming next, by the signals that are the same for every user.

Priors change with every interaction, so they are computed only for the items that are asked about.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models import signals, simd
from stream_recs.models.arrays import Array, aligned_zeros
from stream_recs.models.audiences import AUDIENCES
from stream_recs.models.blend import FIRST_PRIOR, add_scores
from stream_recs.models.kernel import F32, kernel, log, part
from stream_recs.models.state import State

NEVER = -1e4  # the prior of an item that has no users, and so must not be chosen
CHUNK = 256  # rows whose features fit in the processor's first cache

# In a stream with a history, each of an item's first few users is evidence for at most this probability.
FEW_USERS, SHARE_PER_USER, HISTORY = 3, 1 / 500, 1000
EXCESS_KEPT = 0.1  # of a prior above that, so that such items stay in order

_AUDIENCE_COUNT, _SIGNAL_COUNT = len(AUDIENCES), len(signals.PRIOR)

# An item's prior for each audience, and the version of the scoring that they come from.
CACHED = np.dtype([("version", "<i8"), ("priors", "<f4", _AUDIENCE_COUNT)])


class Scoring(NamedTuple):
    """How to score items now."""

    weights: Array  # [audience, signal]
    normalisers: Array  # [audience] what to subtract from a sum of prior signals to make it a log probability
    version: int  # changes whenever the priors do, which invalidates `PriorCache`
    has_priors: bool = True  # or else they are all 0


class PriorCache(NamedTuple):
    cached: Array  # [row] CACHED
    missing: Array  # [candidate]
    features: Array  # [prior signal, CHUNK]
    scores: Array  # [audience, CHUNK]


def cache(rows: int, candidates: int) -> PriorCache:
    return PriorCache(
        cached=aligned_zeros((rows,), CACHED),
        missing=np.zeros(candidates, np.int32),
        features=np.zeros((_SIGNAL_COUNT, CHUNK), F32),
        scores=np.zeros((_AUDIENCE_COUNT, CHUNK), F32),
    )


@kernel
def unnormalised(state: State, weights: Array, rows: Array) -> Array:
    """[audience, row] The weighted sum of each row's prior signals, or NEVER."""
    scores, features = np.empty((_AUDIENCE_COUNT, len(rows)), F32), np.empty((_SIGNAL_COUNT, CHUNK), F32)
    for first in range(0, len(rows), CHUNK):
        _score_chunk(state, weights, rows[first : first + CHUNK], features, scores, first)
    return scores


@kernel
def normalised(state: State, scores: Array, normalisers: Array, rows: Array) -> Array:
    """[audience, row] The priors that these `unnormalised` scores stand for."""
    priors = np.empty_like(scores)
    for audience in range(len(scores)):
        for c in range(len(rows)):
            priors[audience, c] = _within_evidence(state, rows[c], scores[audience, c] - normalisers[audience])
    return priors


@part
def _within_evidence(state: State, row: int, prior: Any) -> Any:
    """The blend may have learned that whatever is brand new will boom, but one click must not lead every list."""
    users = state.popularity.users[row]
    if not 0 < users <= FEW_USERS or state.popularity.totals[0]["interactions"] < HISTORY:
        return prior
    cap = log(F32(SHARE_PER_USER) * F32(users))
    return min(prior, cap + F32(EXCESS_KEPT) * (prior - cap))


@part
def fill_cache(cache: PriorCache, state: State, scoring: Scoring, rows: Array) -> None:
    """Compute the priors of those of these rows that have none yet under this scoring."""
    count = 0
    for row in rows:
        simd.prefetch(cache.cached, row)
    for row in rows:
        cache.missing[np.uint32(count)] = row
        count += cache.cached[np.uint32(row)]["version"] != scoring.version
    for first in range(0, count, CHUNK):
        chunk = cache.missing[first : min(first + CHUNK, count)]
        _score_chunk(state, scoring.weights, chunk, cache.features, cache.scores, 0)
        for c in range(len(chunk)):
            cached = cache.cached[chunk[c]]
            cached["version"] = scoring.version
            for audience in range(_AUDIENCE_COUNT):
                prior = cache.scores[audience, c] - scoring.normalisers[audience]
                cached["priors"][audience] = _within_evidence(state, chunk[c], prior) if scoring.has_priors else prior


@part
def _score_chunk(state: State, weights: Array, rows: Array, features: Array, scores: Array, first: int) -> None:
    """Fill `scores[audience, first:]`."""
    signals.prior_features(state, rows, features)
    for audience in range(_AUDIENCE_COUNT):
        own = scores[audience, first : first + len(rows)]
        own[:] = 0
        add_scores(own, features, weights[audience, FIRST_PRIOR:])
    for c in range(len(rows)):
        if state.popularity.users[rows[c]] <= 0:
            scores[:, first + c] = NEVER
