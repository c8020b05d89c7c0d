"""Ranks items for many users, or many items, at once."""

from typing import NamedTuple

import numpy as np

from stream_recs.models import evidence as personal
from stream_recs.models.arrays import Array
from stream_recs.models.audiences import REGULAR_FROM as REGULAR
from stream_recs.models.blend import NEVER, NEW, PERSONAL, RETURNING, VISITING, add_scores
from stream_recs.models.co_occurrence import affinity, rarity, row_of
from stream_recs.models.evidence import LFM, MAX_CANDIDATES, SUM_OF, SUMS, Evidence
from stream_recs.models.factors import adopt
from stream_recs.models.kernel import F32, keep_best, kernel, part
from stream_recs.models.state import State

SHALLOWEST, DEEPEST = 16, 60  # a longer history earns a longer cached list
REPEATS = 5  # items already touched that are kept beside them, for lookups that allow repeats
NEIGHBOURS = 50
FAINTEST_REASON = 0.05  # an item that adds less than this to a log score is no reason for it

# `bonus` is the personal part of `score`. `because` counts back from the end of the trail, from 1; 0 is none.
PICK = np.dtype([("item", "<i4"), ("score", "<f4"), ("bonus", "<f4"), ("because", "<i4")])


class Desk(NamedTuple):
    """Scratch space for one list at a time."""

    bonus: Array  # [candidate]
    scores: Array  # [candidate]
    best: Array  # [pick] candidates
    chosen: Array  # [pick] items
    rates: Array  # [pick, sum]
    credits: Array  # [pick]
    highest: Array  # [pick]


@kernel
def _desk() -> Desk:
    picks = 2 * (DEEPEST + REPEATS)
    return Desk(
        np.empty(MAX_CANDIDATES, F32),
        np.empty(MAX_CANDIDATES, F32),
        np.empty(picks, np.int32),
        np.empty(picks, np.int32),
        np.empty((picks, SUMS + 1), F32),
        np.empty(picks, F32),
        np.empty(picks, F32),
    )


@kernel
def blend_lists(
    state: State,
    weights: Array,
    priors: Array,
    hot: Array,
    trails: Array,
    starts: Array,
    away: Array,
    evidence: Evidence,
) -> tuple[Array, Array, Array]:
    """Each user's best items while visiting, then on returning, end to end; those lengths; and the users' vectors.

    The `hot` items are candidates for everyone. A user who is `away` has ended their visit, and needs no list for it.
    """
    users, desk = len(starts) - 1, _desk()
    picks, lengths, at = np.empty(users * len(desk.best), PICK), np.zeros(2 * users, np.int64), 0
    vectors = np.empty((users, len(state.factors.user)), F32)
    for user in range(users):
        trail = trails[starts[user] : starts[user + 1]]
        history = personal.recall(evidence, trail, personal.RECALLED, -1)
        for size in range(len(hot)):
            personal.enlist(evidence, hot[size], size)
        size = personal.gather(evidence, state, trail, history, len(hot))
        personal.describe(evidence, state, history, size)
        for f in range(vectors.shape[1]):
            vectors[user, f] = state.factors.user[f]
        personal.unlist(evidence, evidence.items[:size])
        personal.mark_seen(evidence, trail, True)
        for moment in range(RETURNING if away[user] else VISITING, RETURNING + 1):
            audience = moment + NEW * (len(trail) < REGULAR)
            trust, depth = weights[audience, :PERSONAL], min(SHALLOWEST + 2 * len(history), DEEPEST)
            _score(evidence, size, len(hot), trust, priors[audience], desk)
            length = _choose(evidence, size, depth, desk, picks[at:])
            _explain(evidence, state, history, len(trail), trust, desk, picks[at : at + length])
            lengths[2 * user + moment] = length
            at += length
        personal.mark_seen(evidence, trail, False)
        personal.clear(evidence, size)
    return picks[:at], lengths, vectors


@part
def _score(evidence: Evidence, size: int, hot: int, weights: Array, priors: Array, desk: Desk) -> None:
    """Bonuses are measured from the hot items' usual one, which lookups assume for an item that is not cached."""
    desk.bonus[:size] = 0
    add_scores(desk.bonus[:size], evidence.features, weights)
    usual, total = F32(0), F32(1e-30)
    for place in range(hot):
        chance = np.exp(priors[evidence.items[place]]) * F32(not evidence.seen[evidence.items[place]])
        usual, total = usual + chance * desk.bonus[place], total + chance
    usual /= total
    for place in range(size):
        desk.bonus[place] -= usual
        desk.scores[place] = desk.bonus[place] + priors[np.uint32(evidence.items[place])]


@part
def _choose(evidence: Evidence, size: int, depth: int, desk: Desk, picks: Array) -> int:
    fresh, repeats, bar = 0, 0, F32(NEVER / 2)
    for place in range(size):
        if desk.scores[place] <= bar:
            continue
        if evidence.seen[evidence.items[place]]:
            repeats = keep_best(desk.best[depth:], repeats, REPEATS, desk.scores, place)
        else:
            fresh = keep_best(desk.best, fresh, depth, desk.scores, place)
            if fresh == depth:
                bar = desk.scores[desk.best[depth - 1]]
    for k in range(repeats):
        desk.best[fresh + k] = desk.best[depth + k]
    for k in range(fresh + repeats):
        place, pick = desk.best[k], picks[k]
        pick["item"], pick["score"], pick["bonus"] = evidence.items[place], desk.scores[place], desk.bonus[place]
    return fresh + repeats


@part
def _explain(
    evidence: Evidence, state: State, history: Array, trail_size: int, weights: Array, desk: Desk, picks: Array
) -> None:
    """Name, for each pick, the item of the history that added most to its score."""
    chosen = desk.chosen[: len(picks)]
    for c in range(len(picks)):
        place, chosen[c] = desk.best[c], picks[c]["item"]
        evidence.place[chosen[c]], picks[c]["because"], desk.highest[c] = c + 1, 0, FAINTEST_REASON
        desk.rates[c, :SUMS], desk.rates[c, SUMS] = 0, weights[LFM]
        for signal, which in enumerate(SUM_OF):
            total = max(evidence.sums[which, place], F32(1e-30))
            desk.rates[c, which] += weights[signal] * evidence.features[signal, place] / total
    for k in range(len(history)):
        personal.credit(evidence, state, history, k, desk.rates, chosen, desk.credits)
        for c in range(len(picks)):
            if desk.credits[c] > desk.highest[c]:
                desk.highest[c], picks[c]["because"] = desk.credits[c], trail_size - evidence.source[k]
    personal.unlist(evidence, chosen)


@kernel
def user_vector(state: State, trail: Array, evidence: Evidence) -> Array:
    adopt(state.factors, personal.recall(evidence, trail, personal.RECALLED, -1))
    return state.factors.user


# `support` is the number of users who touched both items.
SIMILAR = np.dtype([("item", "<i4"), ("score", "<f8"), ("support", "<i4")])


@kernel
def neighbour_lists(state: State, items: Array, n: int, with_ratings: bool, evidence: Evidence) -> tuple[Array, Array]:
    """Each item's `n` nearest, end to end, and the length of each list.

    The score is the cosine of co-occurrence, and `with_ratings` raises it for Pearson neighbours.
    """
    lists, lengths, at = np.empty(len(items) * n, SIMILAR), np.zeros(len(items), np.int64), 0
    scores, support, best = np.empty(MAX_CANDIDATES, F32), np.empty(MAX_CANDIDATES, F32), np.empty(n, np.int32)
    users = state.popularity.users
    for k, item in enumerate(items):
        size, row = 0, row_of(state.pairs, item)
        for s in range(len(row)):
            if row[s]["users"] > 0 and users[row[s]["item"]] > 0:
                place, size = personal.enlist(evidence, row[s]["item"], size)
                scores[place] = min(affinity(row[s]) * rarity(users[item]) * rarity(users[row[s]["item"]]), F32(1))
                support[place] = row[s]["users"]
        for neighbour in state.pearson[item, : state.pearson.shape[1] * with_ratings]:
            place = evidence.place[neighbour["item"]] - 1
            if place >= 0:
                scores[place] += (1 - scores[place]) * scores[place] * neighbour["score"]
        for place in range(size):
            lengths[k] = keep_best(best, lengths[k], n, scores, place)
        for place in best[: lengths[k]]:
            entry = lists[at]
            entry["item"], entry["score"], entry["support"] = evidence.items[place], scores[place], support[place] + 0.5
            at += 1
        personal.unlist(evidence, evidence.items[:size])
    return lists[:at], lengths
