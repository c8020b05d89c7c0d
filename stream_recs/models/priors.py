"""An item's prior: the log of its probability of coming next, by the signals that are the same for every user.

Priors change with every interaction, so they are computed only for the items that are asked about.
"""

from typing import NamedTuple

import numpy as np

from stream_recs.models import signals, simd
from stream_recs.models.arrays import Array, aligned_zeros
from stream_recs.models.audiences import AUDIENCES
from stream_recs.models.blend import FIRST_PRIOR, add_scores
from stream_recs.models.kernel import F32, kernel, part
from stream_recs.models.state import State

NEVER = -1e4  # the prior of an item that has no users, and so must not be chosen
CHUNK = 256  # rows whose features fit in the processor's first cache

_AUDIENCE_COUNT, _SIGNAL_COUNT = len(AUDIENCES), len(signals.PRIOR)

# An item's prior for each audience, and the version of the scoring that they come from.
CACHED = np.dtype([("version", "<i8"), ("priors", "<f4", _AUDIENCE_COUNT)])


class Scoring(NamedTuple):
    """How to score items now."""

    weights: Array  # [audience, signal]
    normalisers: Array  # [audience] what to subtract from a sum of prior signals to make it a log probability
    version: int  # changes whenever the priors do, which invalidates `PriorCache`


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
                cached["priors"][audience] = cache.scores[audience, c] - scoring.normalisers[audience]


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
