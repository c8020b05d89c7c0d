"""Bounds the training that every writer repeats, in a namespace with several shards.

Above `training_rate` interactions a second by the stream's clock, only a sample of them train the factors, the
co-occurrence counts and the blend. The others still count toward popularity, and all that is exact stays exact.
"""

import numpy as np

from stream_recs.models.arrays import GOLDEN_RATIO, Array, ranges, starts_of
from stream_recs.store.head import Head

MEASURED_OVER = 1.0  # seconds of the stream's clock, unless as many interactions as may train in those come sooner


def measure(head: Head, clock: float, training_rate: float) -> None:
    """Set the share of interactions that train, from the rate at which a hub has gathered them."""
    seconds, interactions = clock - head.rate_clock, head.gathered - head.rate_gathered
    if seconds >= MEASURED_OVER or (seconds > 0 and interactions > training_rate * MEASURED_OVER):
        head.training_share = min(training_rate * seconds / max(interactions, 1), 1.0)
    elif seconds >= 0:
        return
    head.rate_clock, head.rate_gathered = clock, head.gathered


def sampled(sequences: Array, examples: Array, share: float, seed: int) -> tuple[Array, Array]:
    """All the examples, of which only those of this `share` of the users keep their sequences.

    Another example's sequence is its own item alone, from which only popularity learns. Its `past_end` lies before its
    `start`, unless it had no past, since that is how the models know that it opens a visit.
    """
    examples = examples.copy()
    is_left_out = (examples["start"] + np.int64(seed)) * GOLDEN_RATIO % 1 >= share
    left_out = examples[is_left_out]
    has_past = left_out["past_end"] > left_out["start"]
    left_out["start"] = left_out["past_end"] = left_out["position"]
    left_out["co_occurs"], left_out["is_target"] = 0, False
    examples[is_left_out] = left_out

    starts, which = np.unique(examples["start"], return_inverse=True)
    ends = np.zeros_like(starts)
    np.maximum.at(ends, which, examples["position"] + 1)
    shifts = (starts - starts_of(ends - starts)[:-1])[which]
    for field in ("start", "past_end", "position"):
        examples[field] -= shifts
    examples["past_end"][is_left_out] -= has_past
    return sequences.take(ranges(starts, ends - starts)), examples
