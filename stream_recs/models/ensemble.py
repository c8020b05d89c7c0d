"""All the item models behind one object, which owns their arrays and calls their kernels.

Callers name items by their numbers. The kernels know only seats.
"""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from stream_recs.models import blend, co_occurrence, evidence, factors, learning, ranking, state
from stream_recs.models.arrays import Array, best_first
from stream_recs.models.popularity import FIVE_DAYS, HALF_LIVES
from stream_recs.models.seats import NOBODY, Seats

HOT_CANDIDATES = 24
SPARE_SLOTS = 2 << 20  # they take no memory until they are used
HOT_VECTORS, TRUST_IN_OLD_VECTORS = 12, 0.5  # for scoring today's hits by the vector of a user who has been away


class Ensemble:
    def __init__(self, factors: int, negative_ratio: float, seed: int) -> None:
        self.state = state.empty(factors, negative_ratio, seed)
        self.blend = blend.untrained()
        self.seats = Seats()
        self._work, self._thread = blend.scratch(), threading.local()
        self._priors: Array | None = None
        self._hot = np.zeros(0, np.int64)  # the candidates for everyone, as of `_priors`
        self._make_room()

    # Learning

    def admit(self, count: int) -> None:
        if count:
            self.seats.admit(count)
            self._make_room()

    def learn(self, trail: Array, steps: Array, commit: int) -> None:
        trail, items = self.seats.seated(trail), len(self.seats)
        while len(steps):
            if not co_occurrence.has_headroom(self.state.pairs):
                self._repack()
            models, scratch = self._own()
            steps = steps[learning.learn(models, self.blend, trail, steps, commit, items, scratch, self._work) :]
        self._priors = None

    def set_users(self, items: Array, users: Array, commit: int) -> None:
        seats = self.seats.of[items]
        self.state.popularity.users[seats], self.state.changed[seats], self._priors = users, commit, None

    def set_pearson(self, items: Array, neighbours: Array, commit: int) -> None:
        seats = self.seats.of[items]
        self.state.pearson[seats], self.state.changed[seats] = neighbours, commit
        self.state.pearson["item"][seats] = self.seats.of[neighbours["item"]]

    def retire(self, idle: Array, gone: Array) -> None:
        """The `idle` items lose their neighbours, and those that are `gone` their seats."""
        self.state.pairs.slots[self.seats.of[idle]] = 0
        self.seats.vacate(gone)
        if len(vacated := self.seats.vacated) > len(self.seats) // 8:  # since it takes a pass over every row
            co_occurrence.purge(self.state.pairs, np.isin(np.arange(len(self.seats)), vacated))
            for array in (self.state.popularity.heat, self.state.factors.vectors, self.state.factors.effort):
                array[vacated] = 0
            self.seats.release()

    def _make_room(self) -> None:
        self._priors = None
        if len(self.seats) > len(self.state.changed):
            self.state = state.with_room_for(self.state, len(self.seats) * 5 // 4 + 64)

    def _own(self) -> tuple[state.State, evidence.Evidence]:
        """The state with scratch space of this thread's own, so that several threads can rank at once."""
        own = self._thread
        if not hasattr(own, "evidence") or len(own.evidence.place) != len(self.state.changed):
            own.evidence = evidence.scratch(len(self.state.changed))
            own.factors = factors.scratch(self.state.factors.vectors.shape[1])
        return self.state._replace(factors=self.state.factors._replace(**own.factors)), own.evidence

    def _repack(self) -> None:
        spare = max(int(self.state.pairs.slots.sum()), SPARE_SLOTS)
        self.state = self.state._replace(pairs=co_occurrence.repacked(self.state.pairs, spare))

    # Ranking

    def priors(self) -> Array:
        """[audience, seat] The log chance of each item by popularity alone."""
        if self._priors is None:
            self._priors = blend.priors(self.blend, self.state.popularity, len(self.seats), self._work)
            hot = [best_first(prior, HOT_CANDIDATES) for prior in self._priors[: blend.STRANGER]]
            self._hot = np.setdiff1d(np.concatenate(hot), [NOBODY])
        return self._priors

    def hot_lists(self, n: int, boosts: Mapping[int, float]) -> Iterator[tuple[str, Array, Array, Array]]:
        """Each audience, its `n` best items by boosted popularity, their log chances, and the first ones' vectors.

        Those are measured from their mean, as bonuses are, and scaled by how far a lookup should trust them.
        """
        seats, lifts = self.seats.of[list(boosts)], np.log(np.array(list(boosts.values())).clip(min=1e-12))
        for audience, prior in zip(blend.AUDIENCES, self.priors(), strict=False):
            if boosts:  # a promoted item with no users starts from the chance of the least popular
                prior, least = prior.copy(), prior[prior > blend.NEVER].min(initial=0)
                prior[seats] = np.where(lifts > 0, np.maximum(prior[seats], least), prior[seats]) + lifts
            best = best_first(prior, n)
            best = best[prior[best] > blend.NEVER]
            vectors, chances = self.state.factors.vectors[best[:HOT_VECTORS]], np.exp(prior[best[:HOT_VECTORS]])
            vectors -= chances @ vectors / (chances.sum() + 1e-30)
            yield audience, self.seats.number[best], prior[best], vectors * TRUST_IN_OLD_VECTORS

    def blend_lists(self, trails: Array, starts: Array, away: Array) -> tuple[Array, ...]:
        return self._picks(self.blend.weights, self.priors(), self._hot, trails, starts, away)

    def co_occurrence_list(self, trail: Array) -> Array:
        """One user's picks by the mean of the co-occurrence signals."""
        weights = np.zeros_like(self.blend.weights)
        weights[:, : evidence.PEARSON] = 1 / evidence.PEARSON
        flat = np.where(self.priors() > blend.NEVER, np.float32(0), self.priors())
        picks, _, _ = self._picks(
            weights, flat, np.zeros(0, np.int64), trail, np.array([0, len(trail)]), np.ones(1, bool)
        )
        return picks[picks["score"] > 0.001]

    def _picks(
        self, weights: Array, priors: Array, hot: Array, trails: Array, starts: Array, away: Array
    ) -> tuple[Array, ...]:
        (models, scratch), seated = self._own(), self.seats.seated(trails)
        picks, lengths, vectors = ranking.blend_lists(models, weights, priors, hot, seated, starts, away, scratch)
        picks["item"] = self.seats.number[picks["item"]]
        return picks, lengths.reshape(-1, 2), vectors

    def factor_scores(self, trail: Array, with_popularity: bool) -> tuple[Array, Array]:
        """Every item, and one user's score for it by the latent factors, which know nothing of popularity."""
        (models, scratch), prior = self._own(), self.priors()[blend.FACTORS_ALONE]
        user = ranking.user_vector(models, self.seats.seated(trail), scratch)
        scores = self.state.factors.vectors[: len(prior)] @ user
        if with_popularity:
            scores = scores * self.blend.weights[blend.FACTORS_ALONE, evidence.LFM] + prior
        alive = np.flatnonzero(prior > blend.NEVER)
        return self.seats.number[alive], scores[alive]

    def changed_since(self, commit: int) -> Array:
        seats = np.flatnonzero(self.state.changed[1:] > commit) + 1
        items: Array = self.seats.number[seats[self.seats.of[self.seats.number[seats]] == seats]]
        return items

    def neighbour_lists(self, items: Array, n: int, with_ratings: bool) -> tuple[Array, Array]:
        models, scratch = self._own()
        found, lengths = ranking.neighbour_lists(models, self.seats.of[items], n, with_ratings, scratch)
        found["item"] = self.seats.number[found["item"]]
        return found, lengths

    def shelf_ranks(self, items: Array, age: float) -> Array:
        """Positive numbers that order items by decayed votes and stay comparable with later ones; 0 without users."""
        popularity, seats = self.state.popularity, self.seats.of[items]
        votes = popularity.heat[seats, FIVE_DAYS] / popularity.worth[FIVE_DAYS]
        ranks: Array = (np.log2(votes + 1e-6) + 21 + age / HALF_LIVES[FIVE_DAYS]) * (popularity.users[seats] > 0)
        return ranks

    # Saving

    def counters(self) -> bytes:
        """The random state, which every training example moves on, and the counts of votes, samples and items."""
        counts = self.state.popularity.totals["votes"], self.blend.record["samples"], self.seats.counts
        return b"".join(array.tobytes() for array in (self.state.dice, *counts))

    def arrays(self) -> list[Array]:
        """Everything learned, in an order that `restore` knows."""
        self._repack()
        pairs = self.state.pairs
        trimmed = self.state._replace(pairs=pairs._replace(pool=pairs.pool[: pairs.used[0]]))
        return list(_leaves((trimmed, self.blend, *vars(self.seats).values())))

    def restore(self, buffers: Iterator[memoryview]) -> None:
        self.state, self.blend = _refilled(self.state, buffers), _refilled(self.blend, buffers)
        vars(self.seats).update({name: _refilled(array, buffers) for name, array in vars(self.seats).items()})
        self._make_room()


def _leaves(tree: Any) -> Iterator[Array]:
    if isinstance(tree, np.ndarray):
        yield tree
    elif isinstance(tree, tuple):
        for branch in tree:
            yield from _leaves(branch)


def _refilled(tree: Any, buffers: Iterator[memoryview]) -> Any:
    if isinstance(tree, np.ndarray):
        return np.frombuffer(bytearray(next(buffers)), tree.dtype).reshape(-1, *tree.shape[1:])
    return type(tree)(*(_refilled(branch, buffers) for branch in tree)) if isinstance(tree, tuple) else tree
