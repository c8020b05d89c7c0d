"""What a user's recent history says for each candidate item: the personal signals of the blend.

The history's rows of co-occurrence are added up in several ways, called sums. Most signals are log(1 + sum * scale),
where the scale discounts the candidate's own popularity.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models import factors as lfm
from stream_recs.models.arrays import Array
from stream_recs.models.co_occurrence import MAX_SLOTS, rarity, row_of
from stream_recs.models.kernel import F32, dot, log, part, view
from stream_recs.models.popularity import NOW, YEAR, surprise
from stream_recs.models.state import PEARSON_NEIGHBOURS, State

SIGNALS = (
    "follows the last item",
    "follows the last few",
    "precedes the last few",
    "near the recent ones",
    "same users as the last few",
    "same users as the recent ones",
    "Pearson neighbour",
    "follows more than its trend explains",
    "shares more users than its fame explains",
    "latent factors",
    "as famous as the user's items",
)
PEARSON, NEXT_LIFT, USERS_LIFT, LFM, FAME = range(6, 11)
SUMS = 7
SUM_OF = (0, 1, 2, 3, 4, 5, 6, 0, 5)  # the sum behind each signal before LFM
DECAYS = (0.1, 0.6, 0.6, 0.9, 0.6, 0.98, 0.98)  # of each sum, per step back in the history
CONTRAST = 40.0

RECALLED = 40
LOOK_BACK = 120
EXTRAS = 512  # room for candidates that the history does not lead to
MAX_CANDIDATES = RECALLED * (MAX_SLOTS + PEARSON_NEIGHBOURS + 1) + EXTRAS


class Evidence(NamedTuple):
    """Scratch space for one user at a time."""

    history: Array  # liked items, latest first
    source: Array  # [history] where each is in the trail
    say: Array  # [history, sum] how much each counts
    items: Array  # [candidate]
    sums: Array  # [sum, candidate]
    features: Array  # [signal, candidate]
    scale: Array  # [candidate]
    place: Array  # [item] its place among the candidates plus 1, or 0
    seen: Array  # [item] true for those in the trail


def scratch(items: int) -> Evidence:
    return Evidence(
        np.zeros(RECALLED, np.int32),
        np.zeros(RECALLED, np.int32),
        np.zeros((RECALLED, SUMS), F32),
        np.zeros(MAX_CANDIDATES, np.int32),
        np.zeros((SUMS, MAX_CANDIDATES), F32),
        np.zeros((len(SIGNALS), MAX_CANDIDATES), F32),
        np.zeros(MAX_CANDIDATES, F32),
        np.zeros(items, np.int32),
        np.zeros(items, bool),
    )


@view
def recall(evidence: Evidence, trail: Array, limit: int, but: int) -> Array:
    """The latest distinct items of the trail that the user did not dislike, latest first, leaving out `but`."""
    return evidence.history[: _recall(evidence, trail, limit, but)]


@part
def _recall(evidence: Evidence, trail: Array, limit: int, but: int) -> int:
    size, oldest = 0, max(len(trail) - LOOK_BACK, 0)
    for k in range(len(trail) - 1, oldest - 1, -1):
        item = trail[k]["item"]
        if trail[k]["strength"] > 0 and item != but and not evidence.seen[item]:
            evidence.history[size], evidence.source[size] = item, k
            size += 1
        evidence.seen[item] = True
        if size == limit:
            oldest = k
            break
    mark_seen(evidence, trail[oldest:], False)
    return size


@part
def mark_seen(evidence: Evidence, trail: Array, seen: bool) -> None:
    for k in range(len(trail)):
        evidence.seen[trail[k]["item"]] = seen


@part
def enlist(evidence: Evidence, item: int, size: int) -> tuple[int, int]:
    """The item's place among the `size` candidates, making it one if need be, and their new number."""
    known = evidence.place[np.uint32(item)]  # unsigned and with no branch, since most of ranking is spent here
    evidence.items[np.uint32(size)] = item
    size += known == 0
    place = known if known else size
    evidence.place[np.uint32(item)] = place
    return place - 1, size


@part
def gather(evidence: Evidence, state: State, trail: Array, history: Array, size: int) -> int:
    """Add to the `size` candidates those that `history`, recalled from `trail`, leads to. Returns their number."""
    sums = evidence.sums
    _weigh_history(evidence, state, trail, history)
    for k in range(len(history)):
        say, row = evidence.say[k], row_of(state.pairs, history[k])
        _, size = enlist(evidence, history[k], size)
        weights = say[0], say[1], say[2], say[3], say[4], say[5]
        for s in range(len(row)):  # a free slot adds nothing, to an item that is never picked
            place, size = enlist(evidence, row[s]["item"], size)
            amounts = _amounts(row[s])
            for which in range(len(amounts)):
                sums[which, np.uint32(place)] += weights[which] * amounts[which]
        for neighbour in state.pearson[history[k]]:
            if neighbour["score"] > 0:
                place, size = enlist(evidence, neighbour["item"], size)
                sums[PEARSON, place] += say[PEARSON] * neighbour["score"]
    return size


@part
def _amounts(slot: Any) -> tuple[Any, Any, Any, Any, Any, Any]:
    """What a slot holds for each sum of co-occurrence."""
    return slot["after"], slot["after"], slot["before"], slot["after"] + slot["before"], slot["users"], slot["users"]


@part
def _weigh_history(evidence: Evidence, state: State, trail: Array, history: Array) -> None:
    total = 0.0
    for k in range(len(history)):
        total += trail[evidence.source[k]]["strength"]
    for k in range(len(history)):
        interest = np.sqrt(trail[evidence.source[k]]["strength"] * len(history) / total)
        say = interest * rarity(state.popularity.users[history[k]])
        for which in range(SUMS):
            evidence.say[k, which] = say * max(DECAYS[which] ** k, 1e-12)


@part
def describe(evidence: Evidence, state: State, history: Array, size: int) -> None:
    """Fill in every feature of the gathered candidates."""
    items, users, features, scale = evidence.items[:size], state.popularity.users, evidence.features, evidence.scale
    lfm.adopt(state.factors, history)
    for place in range(size):
        features[LFM, place] = lfm.preference(state.factors, np.uint32(items[place]))
        features[FAME, place] = users[np.uint32(items[place])]
    usual = F32(0)
    for item in history[:10]:
        usual += log(1 + users[item]) / F32(min(len(history), 10))
    fame = features[FAME]
    for place in range(size):
        scale[place] = F32(CONTRAST) * rarity(fame[place])
        fame[place] = -abs(log(F32(1) + fame[place]) - usual) * F32(len(history) > 0)
    for signal in range(SUMS):
        _contrast(evidence.sums[signal, :size], scale, F32(1), features[signal])
    for signal, half_life in ((NEXT_LIFT, NOW), (USERS_LIFT, YEAR)):
        sums, total = evidence.sums[SUM_OF[signal], :size], F32(1e-20)
        for place in range(size):
            total += sums[place]
        surprise(state.popularity, half_life, items, scale)
        _contrast(sums, scale, F32(1) / total, features[signal])


@part
def _contrast(sums: Array, scale: Array, unit: Any, features: Array) -> None:
    for place in range(len(sums)):
        features[place] = log(F32(1) + sums[place] * unit * scale[place])


@part
def credit(evidence: Evidence, state: State, history: Array, k: int, rates: Array, chosen: Array, out: Array) -> None:
    """Fill `out[c]` with what `history[k]` adds to the score of `chosen[c]`, whose `place` must be c + 1.

    A sum's part of the score is split among the history in proportion to what each item added to it.
    `rates[c]` holds that part for each unit of each sum, and last the weight of the factors.
    """
    say, row = evidence.say[k], row_of(state.pairs, history[k])
    vector, share = state.factors.vectors[history[k]], state.factors.shares[k]
    for c in range(len(chosen)):
        out[c] = rates[c, SUMS] * share * dot(vector, state.factors.vectors[chosen[c]])
    for s in range(len(row)):
        c = evidence.place[np.uint32(row[s]["item"])] - 1
        if c >= 0:
            for which, amount in enumerate(_amounts(row[s])):
                out[c] += rates[c, which] * say[which] * amount
    for neighbour in state.pearson[history[k]]:
        c = evidence.place[neighbour["item"]] - 1
        if c >= 0:
            out[c] += rates[c, PEARSON] * say[PEARSON] * neighbour["score"]


@part
def unlist(evidence: Evidence, items: Array) -> None:
    for item in items:
        evidence.place[item] = 0


@part
def clear(evidence: Evidence, size: int) -> None:
    unlist(evidence, evidence.items[:size])
    for which in range(SUMS):
        evidence.sums[which, :size] = 0
