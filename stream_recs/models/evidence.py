"""What a user's recent history says for each item that it leads to: the personal signals of the blend."""

from typing import Any, NamedTuple

import numpy as np

from stream_recs.models import factors as lfm
from stream_recs.models.arrays import Array
from stream_recs.models.co_occurrence import FAR, MAX_SLOTS, rarity, row_of
from stream_recs.models.kernel import F32, log, part, view
from stream_recs.models.state import PEARSON_NEIGHBOURS, State

SIGNALS = (
    "follows the last item",
    "follows the last few",
    "precedes the last few",
    "near the recent ones",
    "same users as the last few",
    "same users as the recent ones",
    "Pearson neighbour",
    "latent factors",
)
PEARSON, LFM = 6, 7
DECAYS = (0.2, 0.6, 0.6, 0.9, 0.6, 0.97, 0.97)  # of each signal but LFM, per step back in the history
CONTRAST = 20.0  # a signal is log(1 + CONTRAST × its share of the strongest candidate's)

RECALLED = 30
LOOK_BACK = 120
EXTRAS = 256  # room for candidates that training adds
MAX_CANDIDATES = RECALLED * (MAX_SLOTS + PEARSON_NEIGHBOURS + 1) + EXTRAS


class Evidence(NamedTuple):
    """Scratch space for one user at a time."""

    history: Array  # liked items, latest first
    source: Array  # [history] where each is in the trail
    say: Array  # [history, signal] how much each counts
    items: Array  # [candidate]
    sums: Array  # [signal, candidate]
    features: Array  # [signal, candidate]
    rarity: Array  # [candidate]
    place: Array  # [item] its place among the candidates plus 1, or 0
    seen: Array  # [item] true for those in the trail


def scratch(items: int) -> Evidence:
    return Evidence(
        np.zeros(FAR, np.int32),
        np.zeros(FAR, np.int32),
        np.zeros((RECALLED, LFM), F32),
        np.zeros(MAX_CANDIDATES, np.int32),
        np.zeros((LFM, MAX_CANDIDATES), F32),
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
    if evidence.place[item] == 0:
        evidence.items[size] = item
        size += 1
        evidence.place[item] = size
    return evidence.place[item] - 1, size


@part
def gather(evidence: Evidence, state: State, trail: Array, history: Array) -> int:
    """Find the candidates for a `history` recalled from `trail`, fill in their features and return their number."""
    size, sums = 0, evidence.sums
    _weigh_history(evidence, state, trail, history)
    for k in range(len(history)):
        say, row = evidence.say[k], row_of(state.pairs, history[k])
        _, size = enlist(evidence, history[k], size)
        for s in range(len(row)):
            if row[s]["users"] > 0:
                place, size = enlist(evidence, row[s]["item"], size)
                for signal, amount in enumerate(_amounts(row[s])):
                    sums[signal, place] += say[signal] * amount
        for neighbour in state.pearson[history[k]]:
            if neighbour["score"] > 0:
                place, size = enlist(evidence, neighbour["item"], size)
                sums[PEARSON, place] += say[PEARSON] * neighbour["score"]

    lfm.adopt(state.factors, history)
    for place in range(size):
        evidence.rarity[place] = rarity(state.popularity.users[evidence.items[place]])
        evidence.features[LFM, place] = max(lfm.preference(state.factors, evidence.items[place]), F32(0))
    for signal in range(LFM):
        _contrast(sums[signal, :size], evidence.rarity, evidence.features[signal])
    return size


@part
def _amounts(slot: Any) -> tuple[Any, Any, Any, Any, Any, Any]:
    """What a slot holds for each co-occurrence signal."""
    return slot["after"], slot["after"], slot["before"], slot["after"] + slot["before"], slot["users"], slot["users"]


@part
def _weigh_history(evidence: Evidence, state: State, trail: Array, history: Array) -> None:
    for k in range(len(history)):
        say = np.sqrt(trail[evidence.source[k]]["strength"]) * rarity(state.popularity.users[history[k]])
        for signal in range(LFM):
            evidence.say[k, signal] = say * max(DECAYS[signal] ** k, 1e-12)


@part
def _contrast(sums: Array, rarities: Array, features: Array) -> None:
    strongest = np.int32(0)  # floats that are not negative order as their bits do, and integer maxima vectorise
    for place in range(len(sums)):
        features[place] = sums[place] * rarities[place]
        strongest = max(strongest, F32(features[place]).view(np.int32))
    unit = F32(CONTRAST) / max(np.int32(strongest).view(F32), F32(1e-20))
    for place in range(len(sums)):
        features[place] = log(F32(1) + features[place] * unit)


@part
def credit(evidence: Evidence, state: State, history: Array, k: int, rates: Array, chosen: Array, out: Array) -> None:
    """Fill `out[c]` with what `history[k]` adds to the score of the candidate whose `place` is c + 1.

    A signal's part of the score is split among the history in proportion to what each item added to its sum:
    `rates[c, signal]` is that part for each unit of the sum. `chosen[c]` is the candidate.
    """
    say, row = evidence.say[k], row_of(state.pairs, history[k])
    taste, share = state.factors.vectors[history[k], lfm.TASTE], lfm.share(k, len(history))
    for c in range(len(chosen)):
        out[c] = rates[c, LFM] * share * lfm.dot(taste, state.factors.vectors[chosen[c], lfm.APPEAL])
    for s in range(len(row)):
        c = evidence.place[row[s]["item"]] - 1
        if c >= 0:
            for signal, amount in enumerate(_amounts(row[s])):
                out[c] += rates[c, signal] * say[signal] * amount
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
    for signal in range(LFM):
        evidence.sums[signal, :size] = 0
