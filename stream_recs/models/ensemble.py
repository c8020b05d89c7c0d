"""All the item models behind one object, which owns their arrays and calls their kernels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_recs.models import blend, co_occurrence, evidence, learning, ranking, state
from stream_recs.models.arrays import Array, best_first
from stream_recs.models.popularity import FIVE_DAYS, HALF_LIVES

HOT_CANDIDATES = 30


class Ensemble:
    def __init__(self, factors: int, negative_ratio: float, seed: int) -> None:
        self.state = state.empty(factors, negative_ratio, seed)
        self.blend = blend.untrained()
        self.items = 0
        self._evidence, self._work = evidence.scratch(0), blend.scratch()

    def grow(self, items: int) -> None:
        self.items = items
        if items > len(self.state.changed):
            self.state = state.with_room_for(self.state, items + items // 4 + 64)
        if len(self._evidence.place) < len(self.state.changed):
            self._evidence = evidence.scratch(len(self.state.changed))

    def learn(self, trail: Array, steps: Array, commit: int) -> None:
        while True:
            done = learning.learn(self.state, self.blend, trail, steps, commit, self.items, self._evidence, self._work)
            if done == len(steps):
                return
            steps = steps[done:]
            self._repack()

    def drop_neighbours(self, items: Array) -> None:
        self.state.pairs.slots[items] = 0

    def _repack(self) -> None:
        spare = int(self.state.pairs.slots.sum()) // 2 + 4 * co_occurrence.HEADROOM
        self.state = self.state._replace(pairs=co_occurrence.repacked(self.state.pairs, spare))

    def priors(self, also: Array | None = None) -> Array:
        """[audience, item] The log chance of each item by popularity alone. Only `also` may do without users."""
        scores = blend.priors(self.blend, self.state.popularity, self.items, self._work)
        absent = self.state.popularity.users[: self.items] <= 0
        if also is not None:
            absent[also] = False
        np.copyto(scores, ranking.NEVER, where=absent)
        if not absent.all():
            scores -= scores.max(axis=1, keepdims=True)
            scores -= np.log(np.exp(scores.clip(-60, 0)).sum(axis=1, keepdims=True))
        return scores

    def blend_lists(self, trails: Array, starts: Array, priors: Array) -> tuple[Array, Array]:
        hot = np.union1d(*(best_first(prior, HOT_CANDIDATES) for prior in priors[:2]))
        picks, lengths = ranking.blend_lists(self.state, self.blend.weights, priors, hot, trails, starts, self._evidence, self.X)
        return picks, lengths.reshape(-1, 2)

    def co_occurrence_list(self, trail: Array) -> Array:
        """One user's picks by the mean of the co-occurrence signals."""
        weights = np.zeros_like(self.blend.weights)
        weights[:, : evidence.PEARSON] = 1 / evidence.PEARSON
        priors = np.where(self.state.popularity.users > 0, 0, ranking.NEVER).astype(np.float32)
        picks, lengths = ranking.blend_lists(
            self.state, weights, np.stack([priors, priors]), trail, np.array([0, len(trail)]), self._evidence
        )
        picks = picks[: lengths[0]]
        return picks[picks["score"] > 0.001]

    def factor_scores(self, trail: Array, priors: Array, with_popularity: bool) -> Array:
        """One user's score for every item by the latent factors, which know nothing of popularity themselves."""
        user = ranking.user_vector(self.state, trail, self._evidence)
        scores: Array = self.state.factors.vectors[: self.items] @ user
        prior = priors[blend.FACTORS_ALONE]
        if with_popularity:
            scores = scores * max(self.blend.weights[blend.FACTORS_ALONE, evidence.LFM], 0.1) + prior
        return np.where(prior > ranking.NEVER / 2, scores, -np.inf)

    def neighbour_lists(self, items: Array, n: int, with_ratings: bool) -> tuple[Array, Array]:
        return ranking.neighbour_lists(self.state, items.astype(np.int64), n, with_ratings, self._evidence)

    def shelf_ranks(self, items: Array, age: float) -> Array:
        """Positive numbers that order items by decayed votes, and stay comparable with ones made later."""
        popularity, h = self.state.popularity, FIVE_DAYS
        ranks: Array = np.log2(popularity.heat[items, h] / popularity.worth[h] + 1e-6) + 21 + age / HALF_LIVES[h]
        return ranks

    def summary(self) -> dict[str, Any]:
        """What the blend has learned for each audience, and how its latest predictions fared."""
        audiences = zip(
            (*blend.AUDIENCES, "lfm"), self.blend.weights.round(4).tolist(), self.blend.record.tolist(), strict=True
        )
        return {
            name: {
                "weights": dict(zip(blend.SIGNALS, weights, strict=True)),
                "samples": samples,
                "loss": loss,
                "hit_rate": hit_rate,
            }
            for name, weights, (_, samples, loss, hit_rate) in audiences
        }

    def arrays(self) -> list[Array]:
        """Everything learned, in an order that `restore` knows."""
        self._repack()
        pairs = self.state.pairs
        trimmed = self.state._replace(pairs=pairs._replace(pool=pairs.pool[: pairs.used[0]]))
        return [*_leaves(trimmed), *_leaves(self.blend)]

    def restore(self, buffers: Iterator[memoryview], items: int) -> None:
        self.state, self.blend = _refilled(self.state, buffers), _refilled(self.blend, buffers)
        self.grow(items)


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
