"""A made-up shop for demos and tests. The same seed gives the same catalogue and the same visitors.

`python -m stream_recs.shop` prints it as JSON Lines, for `stream-recs load -` or `stream-recs publish -`.
"""

import heapq
import math
import random
import time
from collections.abc import Iterator
from itertools import count, islice
from operator import itemgetter

from stream_recs.models.activity import DAY
from stream_recs.shop.products import SEASONS, Json, make_products
from stream_recs.shop.visits import Visits


class Shop:
    """
    >>> shop = Shop(seed=1)
    >>> shop.catalogue()[0]["title"], len(list(shop.events(100)))
    ('Everyday Espresso Machine', 100)
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed, self.products = seed, make_products(random.Random(seed))

    def catalogue(self) -> list[Json]:
        """Every product at once, with no time."""
        return [product.listing() for product in self.products]

    def events(self, n: int, days: float = 28, end: float | None = None) -> Iterator[Json]:
        """`n` interactions in time order, over the `days` before `end`, which is now unless given."""
        return islice(self._interleaved_visits(n, *_period(days, end)), n)

    def log(self, n: int, days: float = 28, end: float | None = None) -> Iterator[Json]:
        """Those interactions, with each product catalogued when it goes on sale, so that some are new arrivals."""
        start, end = _period(days, end)
        dated = (p.listing() | {"ts": math.floor(start + p.arrives / SEASONS * (end - start))} for p in self.products)
        return heapq.merge(sorted(dated, key=itemgetter("ts")), self.events(n, days, end), key=itemgetter("ts"))

    def _interleaved_visits(self, n: int, start: float, end: float) -> Iterator[Json]:
        rng, numbers = random.Random(f"visits {self.seed}"), count()
        visits = Visits(self.products, rng)
        due: list[tuple[float, int, Json]] = []
        made = 0
        while True:
            progress = min(made / n, 1)
            ts = start + progress * (end - start)
            while due and due[0][0] <= ts:
                yield heapq.heappop(due)[2]
            for step in visits.next(int(progress * SEASONS)):
                ts, made = min(ts + rng.uniform(3, 60), end), made + len(step)
                for event in step:
                    heapq.heappush(due, (ts, next(numbers), event | {"ts": math.floor(ts)}))


def _period(days: float, end: float | None) -> tuple[float, float]:
    end = time.time() if end is None else end
    return end - days * DAY, end
