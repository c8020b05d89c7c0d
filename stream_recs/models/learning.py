"""Takes each step of a commit through every item model, predicting before learning."""

from stream_recs.models import blend as blending
from stream_recs.models import co_occurrence, factors, popularity
from stream_recs.models.arrays import Array
from stream_recs.models.audiences import VISIT_GAP as VISIT
from stream_recs.models.evidence import Evidence, recall
from stream_recs.models.kernel import kernel
from stream_recs.models.state import State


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
            popularity.vote(
                state.popularity,
                item,
                step["vote"],
                step["ts"],
                step["earlier"] == step["start"] or step["pause"] >= VISIT,
            )
        if step["pairs"]:
            forerunners = recall(evidence, own[:-1], co_occurrence.FAR, item)
            co_occurrence.count(state.pairs, item, forerunners)
            for other in forerunners:
                state.changed[other] = commit
        factors.train(state.factors, own, state.popularity, state.dice)
    return len(steps)
