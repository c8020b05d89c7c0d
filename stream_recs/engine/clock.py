"""The stream's own time, which only interactions advance, and which a handful of stray times cannot move.

After an unusually long gap, time moves on only once a quorum of interactions lie beyond the gap. Until then they are
learned as if they had happened at its start. In the same way, a clock that a handful has set goes back for a backfill.
"""

import time
from typing import NamedTuple

import numpy as np

from stream_recs.models.arrays import Array

TICK = 1 / 100  # of the retention period: expiry is no more exact than this
LONGEST_GAP = 1 / 3  # of the retention period: a gap ages stored data by no more, so a backfill outlasts it

# A gap is unusual from this many mean gaps, but never below an hour, and always from a share of the retention period.
UNUSUAL_MEAN_GAPS, HOUR, UNUSUAL_SHARE = 1000, 3600.0, 1 / 10
QUORUM, HISTORY_PER_VOTE = 20, 100  # interactions; a short history needs one for each hundred that it has


class Clock(NamedTuple):
    now: float = 0.0  # what lookups go by: `settled`, unless an interaction that is `ahead` was live
    age: float = 0.0  # seconds since the first interaction, with long gaps capped; stored data expires by it
    settled: float = 0.0  # what the models go by: the time of the latest interaction that is no stray
    ahead: tuple[float, ...] = ()  # the times of the interactions that wait for a quorum
    support: int = 0  # how many interactions have not been late, up to QUORUM

    def after(self, times: Array, history: int, retention: float) -> "Clock":
        """The clock after interactions at these times, which are in order. `history` is how many came before them."""
        if not len(times):
            return self
        settled, ahead = self.settled if self.support else float(times[0]), self.ahead
        late = int(np.searchsorted(times, settled - HOUR))
        if late and self.support < _quorum(history + late - self.support):
            settled, ahead, late = float(times[0]), (), 0
        support = min(self.support + len(times) - late, QUORUM)

        later = times[np.searchsorted(times, settled, "right") :]
        goes_on = len(later) and not _is_unusual(later[0] - settled, self.age, history, retention)
        if ahead and not goes_on:  # or else those that were ahead have proved to be strays
            later = np.sort(np.append(later, ahead))
        gaps = _confirmed_gaps(np.diff(later, prepend=settled), self.age, history + len(times) - len(later), retention)
        settled, ahead = float(later[len(gaps) - 1] if len(gaps) else settled), tuple(later[len(gaps) :].tolist())
        age = self.age + float(np.minimum(gaps, retention * LONGEST_GAP).sum())
        return Clock(ahead[-1] if ahead and ahead[-1] > time.time() - HOUR else settled, age, settled, ahead, support)


def _confirmed_gaps(gaps: Array, age: float, history: int, retention: float) -> Array:
    """The gaps up to the first unusual one that lacks a quorum.

    One with a quorum takes in the gaps up to that quorum's median, so that strays on the way add none of their own.
    """
    confirmed = 0
    for k in np.flatnonzero(gaps > HOUR).tolist():
        if k >= confirmed and _is_unusual(gaps[k], age + gaps[:k].sum(), history + k, retention):
            quorum = _quorum(history + k)
            if len(gaps) - k < quorum:
                return gaps[:k]
            confirmed = k + quorum // 2 + 1
            gaps[k], gaps[k + 1 : confirmed] = gaps[k:confirmed].sum(), 0
    return gaps


def _is_unusual(gap: float, age: float, history: int, retention: float) -> bool:
    return gap > max(HOUR, min(UNUSUAL_MEAN_GAPS * age / max(history, 1), retention * UNUSUAL_SHARE))


def _quorum(history: int) -> int:
    return min(history // HISTORY_PER_VOTE, QUORUM)
