"""Learns old interactions that arrive after newer ones, as if they had come first.

Today's decayed counts say nothing of what was popular then, and a blend that was trained on them would learn to ignore
popularity. So a backfill has decayed counts of its own, on its own clock. Today's counts hold a copy of them, decayed
from the backfill's clock to today's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, NamedTuple

import numpy as np

from stream_recs.models import popularity
from stream_recs.models.arrays import Array
from stream_recs.models.popularity import LONGEST_SILENCE, SECONDS, Popularity

LATE = 3600.0  # seconds
MIN_EXAMPLES = 50  # fewer late ones at once, or a minority, are stragglers
WARM_UP = 500  # examples
SHARED = ["interactions", "mean_weight"]  # the totals that go with the recent interactions, which both have in common


class Backfill(NamedTuple):
    """All but the last two stand in for those of `Popularity`."""

    counts: Annotated[Array, "row", "half-life"]
    unit: Annotated[Array, "half-life"]
    total: Annotated[Array, "half-life"]
    totals: Annotated[Array, "one"]
    rescaled: Annotated[Array, "half-life"]
    stalled_at: Annotated[Array, "stall"]
    stalled_for: Annotated[Array, "stall", "half-life"]
    copied: Annotated[Array, "half-life"]  # log₂ of the factor by which today's counts hold them, before any rescaling
    examples: Annotated[Array, "one"]  # how many it has had


_OWN = Backfill._fields[:-2]


def untrained() -> Backfill:
    fresh = popularity.untrained()
    own = {name: getattr(fresh, name) for name in _OWN}
    return Backfill(**own, copied=np.zeros(len(SECONDS)), examples=np.zeros(1, int))


def count_among(today: Popularity, times: Array) -> int:
    """How many of the first examples, which are in time order, are a backfill."""
    if len(times) < MIN_EXAMPLES:
        return 0
    late = int(np.searchsorted(times, today.totals[0]["clock"] - LATE))
    return late if late >= max(MIN_EXAMPLES, len(times) / 2) else 0


@contextmanager
def counting(backfill: Backfill, today: Popularity, times: Array) -> Iterator[Popularity]:
    """Yields the counts on which to learn a backfill's examples of these times."""
    if _continues(backfill, times):
        _add_copy(backfill, today, sign=-1)
    else:
        _start_afresh(backfill, today)
    backfill.totals[SHARED] = today.totals[SHARED]
    yield (then := _as_popularity(backfill, today))
    today.totals[SHARED] = backfill.totals[SHARED]

    now, clock = today.totals[0], backfill.totals[0]["clock"]
    silence = max(float(now["first"] - clock), 0.0)  # from the end of the backfill to the start of today's stream
    half_lives = np.log2(popularity.growths(then, silence)) + (now["clock"] - clock - silence) / np.array(SECONDS)
    # A weight of 1 at the backfill's clock is `backfill.unit` there, and `today.unit` halved that often in the copy.
    backfill.copied[:] = np.log2(today.unit / backfill.unit) + today.rescaled - half_lives
    _add_copy(backfill, today, sign=1)


def warmed_up(backfill: Backfill, examples: Array) -> Array:
    """The same examples, but that the blend does not learn from the first few, whose counts are nearly empty."""
    examples = examples.copy()
    examples["is_target"][: max(WARM_UP - backfill.examples[0], 0)] = False
    examples.flags.writeable = False  # as they were, or the kernel would be compiled twice
    backfill.examples[0] += len(examples)
    return examples


def withdraw(backfill: Backfill, today: Popularity, rows: Array, withdrawals: Array) -> None:
    """As `popularity.withdraw`. What came with a backfill from before today's stream leaves by way of that."""
    then, times = backfill.totals[0], withdrawals["ts"]
    is_backfilled = (then["first"] <= times) & (times <= then["clock"]) & (times < today.totals[0]["first"])
    popularity.withdraw(today, rows[~is_backfilled], withdrawals[~is_backfilled])
    if is_backfilled.any():
        counts = _as_popularity(backfill, today)
        rows, lost = popularity.withdraw(counts, rows[is_backfilled], withdrawals[is_backfilled])
        popularity.subtract(today, rows, lost * 2.0 ** (backfill.copied - today.rescaled))


def _as_popularity(backfill: Backfill, today: Popularity) -> Popularity:
    return today._replace(**{name: getattr(backfill, name) for name in _OWN})


def _continues(backfill: Backfill, times: Array) -> bool:
    """Examples that are out of order belong to it too, unless they all lie well before its clock."""
    clock, span = backfill.totals[0]["clock"], times[-1] - times[0]
    return bool(clock and times[0] - LONGEST_SILENCE < clock < times[-1] + span + LATE)


def _start_afresh(backfill: Backfill, today: Popularity) -> None:
    """The last backfill's copy stays in today's counts for good."""
    if backfill.totals[0]["clock"]:
        today.totals["first"] = np.minimum(today.totals["first"], backfill.totals["first"])
    for array in backfill:
        array[:] = 0
    backfill.unit[:] = 1


def _add_copy(backfill: Backfill, today: Popularity, sign: int) -> None:
    factors = sign * 2.0 ** (backfill.copied - today.rescaled)
    np.maximum(today.counts + backfill.counts * factors.astype(np.float32), 0, out=today.counts)
    np.maximum(today.total + backfill.total * factors, 0, out=today.total)
