"""The stream's own time, which only interactions advance."""

from typing import NamedTuple

import numpy as np

from stream_recs.models.arrays import Array

LONGEST_GAP = 1 / 3  # of the retention period
TICK = 1 / 100  # of the retention period: expiry is no more exact than this


class Clock(NamedTuple):
    now: float  # the time of the latest interaction
    age: float  # seconds since the first interaction, with long gaps capped; stored data expires by it

    def after(self, times: Array, retention: float) -> "Clock":
        """The clock after interactions at these times, which are in order.

        A gap with no interactions ages stored data by at most a third of the retention period, so an old backfill is
        not expired by the first live click.
        """
        if not len(times):
            return self
        times = np.maximum(times, self.now)
        gaps = np.diff(times, prepend=self.now or times[0])
        return Clock(float(times[-1]), self.age + float(np.minimum(gaps, retention * LONGEST_GAP).sum()))
