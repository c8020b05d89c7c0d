"""A made-up shop for demos and tests. The same seed gives the same catalogue and the same visitors.

`python -m stream_recs.shop` prints it as JSON Lines, for `stream-recs load -` or `stream-recs publish -`.
"""

import heapq
import json
import math
import random
import time
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, chain, count, islice, product
from typing import Any, NamedTuple

import click

# Each aisle's goods, in an order in which one leads to the next.
AISLES = {
    "coffee": "Espresso Machine, Burr Grinder, Coffee Beans, Milk Frother, Espresso Cups, Pour-Over Kettle",
    "baking": "Stand Mixer, Mixing Bowls, Kitchen Scale, Loaf Tin, Proofing Basket, Bread Knife",
    "camping": "Two-Person Tent, Sleeping Bag, Sleeping Pad, Camp Stove, Head Torch, Water Filter",
    "running": "Trail Shoes, Running Socks, Running Shorts, Rain Shell, Hydration Vest, GPS Watch",
    "cycling": "Bike Helmet, Bike Lights, Bike Lock, Floor Pump, Repair Kit, Pannier Bag",
    "audio": "Turntable, Bookshelf Speakers, Stereo Amplifier, Speaker Cable, Headphones, Record Crate",
    "photo": "Mirrorless Camera, Prime Lens, Memory Card, Travel Tripod, Camera Bag, Lens Filter",
    "office": "Standing Desk, Desk Chair, Monitor Arm, Desk Lamp, Mechanical Keyboard, Desk Mat",
    "garden": "Raised Bed, Potting Soil, Herb Seeds, Hand Trowel, Watering Can, Pruning Shears",
    "pets": "Dog Bed, Dog Lead, Dog Harness, Chew Toy, Feeding Bowl, Grooming Brush",
}
RANGES = {
    "budget": ("Everyday", "Compact", "Basic"),
    "mid-range": ("Classic", "Nordic"),
    "premium": ("Pro", "Heritage"),
}

DAY = 86_400
SEASONS = 28  # how often what is in fashion changes over the stream
RETURNING = 0.6  # the share of visits made by someone who has been before
FUNNEL = (("click", 0.45), ("cart", 0.25), ("purchase", 0.6), ("rating", 0.7))  # each step's chance after the last

Json = dict[str, Any]


class Product(NamedTuple):
    item: str
    title: str
    aisle: str
    price: str
    place: int  # among the aisle's goods
    popularity: float
    peak: float  # the season in which it is in fashion
    quality: float


class Visitor(NamedTuple):
    user: str
    aisles: list[str]
    price: str


class Shop:
    """
    >>> shop = Shop(seed=1)
    >>> shop.catalogue()[0]["title"], len(list(shop.events(100)))
    ('Everyday Espresso Machine', 100)
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed, rng = seed, random.Random(seed)
        self.products: list[Product] = []
        for aisle, price in product(AISLES, RANGES):
            for line, (place, good) in product(RANGES[price], enumerate(AISLES[aisle].split(", "))):
                looks = rng.lognormvariate(0, 1), rng.uniform(0, SEASONS), rng.gauss(3.5, 0.6)
                item = f"sku-{len(self.products) + 1:03}"
                self.products.append(Product(item, f"{line} {good}", aisle, price, place, *looks))
        self._on_offer = cache(self._weighted_products)

    def catalogue(self) -> list[Json]:
        return [{"kind": "item", "item": p.item, "title": p.title, "tags": [p.aisle, p.price]} for p in self.products]

    def events(self, n: int, days: float = 28, end: float | None = None) -> Iterator[Json]:
        """`n` interactions in time order, over the `days` before `end`, which is now unless given."""
        end = time.time() if end is None else end
        return islice(self._interleaved_visits(n, end - days * DAY, end), n)

    def _interleaved_visits(self, n: int, start: float, end: float) -> Iterator[Json]:
        rng, visitors, numbers = random.Random(f"visits {self.seed}"), list[Visitor](), count()
        due: list[tuple[float, int, Json]] = []
        made = 0
        while True:
            progress = min(made / n, 1)
            ts = start + progress * (end - start)
            while due and due[0][0] <= ts:
                yield heapq.heappop(due)[2]
            for event in self._visit(rng, _next_visitor(rng, visitors), int(progress * SEASONS)):
                ts, made = min(ts + rng.uniform(3, 60), end), made + 1
                heapq.heappush(due, (ts, next(numbers), event | {"ts": math.floor(ts)}))

    def _visit(self, rng: random.Random, visitor: Visitor, season: int) -> Iterator[Json]:
        last = None
        while last is None or rng.random() < 0.78:
            whim = rng.random()
            price = visitor.price if rng.random() < 0.7 else None
            if whim < 0.12:
                on_offer = self._on_offer(season, None, None, None)
            elif last is None or whim < 0.25:
                on_offer = self._on_offer(season, rng.choice(visitor.aisles), price, None)
            else:
                on_offer = self._on_offer(season, last.aisle, price, last.place + 1 if whim < 0.7 else None)
            (last,) = rng.choices(on_offer[0], cum_weights=on_offer[1])
            yield from _funnel(rng, visitor, last)

    def _weighted_products(
        self, season: int, aisle: str | None, price: str | None, place: int | None
    ) -> tuple[list[Product], list[float]]:
        """The products that fit, and the running total of their appeal this season. None fits anything."""
        fitting = [p for p in self.products if aisle in (None, p.aisle) and price in (None, p.price)]
        fitting = [p for p in fitting if p.place == place] or fitting
        return fitting, list(
            accumulate(p.popularity * (1 + 8 * math.exp(-((season - p.peak) ** 2) / 4)) for p in fitting)
        )


def _next_visitor(rng: random.Random, visitors: list[Visitor]) -> Visitor:
    if visitors and rng.random() < RETURNING:
        return rng.choice(visitors)
    aisles = rng.sample(list(AISLES), rng.randint(1, 2))
    visitors.append(Visitor(f"visitor-{len(visitors) + 1}", aisles, rng.choice(list(RANGES))))
    return visitors[-1]


def _funnel(rng: random.Random, visitor: Visitor, looked_at: Product) -> Iterator[Json]:
    event = {"user": visitor.user, "item": looked_at.item}
    yield event | {"kind": "view"}
    for kind, chance in FUNNEL:
        if rng.random() > chance:
            return
        if kind == "rating":
            fit = 0.5 * (looked_at.aisle in visitor.aisles) + 0.5 * (looked_at.price == visitor.price) - 0.5
            yield event | {"kind": kind, "rating": min(max(round(rng.gauss(looked_at.quality + fit, 0.6)), 1), 5)}
        else:
            yield event | {"kind": kind}


@click.command()
@click.option("--events", default=100_000, type=click.IntRange(0), show_default=True, help="How many interactions.")
@click.option("--days", default=28, type=click.IntRange(1, 10_000), show_default=True, help="They end now.")
@click.option("--seed", default=0, show_default=True)
def main(events: int, days: int, seed: int) -> None:
    """Print a made-up shop's catalogue and events as JSON Lines."""
    shop = Shop(seed)
    for event in chain(shop.catalogue(), shop.events(events, days)):
        print(json.dumps(event))


if __name__ == "__main__":
    main()
