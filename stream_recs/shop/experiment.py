"""Runs an experiment in the made-up shop. `python -m stream_recs.shop.experiment` does so in your Redis."""

import math
import time
from collections.abc import Callable
from itertools import batched
from typing import Any

import click

from stream_recs.cli.options import connect, setting_flags
from stream_recs.errors import BadInput, StreamRecsError
from stream_recs.models.activity import DAY
from stream_recs.recommender import Recommender
from stream_recs.shop import Shop
from stream_recs.shop.products import Json
from stream_recs.shop.shoppers import Shoppers

VISITS_AT_ONCE = 100  # whose pages are read before their events are sent


def run_experiment(
    recs: Recommender,
    visits: int = 3000,
    days: float = 14,
    end: float | None = None,
    send: Callable[[list[Json]], object] | None = None,
) -> None:
    """Compare best_sellers with for_you on the home page, over the `days` before `end`, and leave that running.

    First come the catalogue and half as many visits that see no recommendations, for the models to learn from.
    `send` takes the place of `recs.learn`, and must return only once its events are in the lists.
    """
    shop, send = Shop(), send or recs.learn
    shoppers, end = Shoppers(shop.products), time.time() - 600 if end is None else end
    start, gap = math.floor(end - days * DAY), days * DAY / visits
    earlier = [start - 600 - k * gap for k in range(visits // 2, 0, -1)]
    send([listing | {"ts": start - days * DAY} for listing in shop.catalogue()])
    send([event for ts in earlier for event in shoppers.search(ts)])

    recs.experiments.start("home", ["best_sellers", "for_you"], shelf="for_you", at=start)
    for times in batched((start + k * gap for k in range(visits)), VISITS_AT_ONCE, strict=False):
        send([event for ts in times for event in shoppers.browse(recs.page, ts)])


@click.command()
@click.option("--visits", default=10_000, type=click.IntRange(100), show_default=True, help="Over the last two weeks.")
@setting_flags("redis_url", "namespace")
def main(visits: int, **flags: Any) -> None:
    """Fill an empty namespace with a made-up shop's impressions, orders and experiment."""
    try:
        with connect(**flags) as recs:
            if recs.stats().items:
                raise BadInput(f"namespace {recs.settings.namespace} has data: name another with --namespace")
            run_experiment(recs, visits)
            click.echo(recs.experiments.report("home").verdict)
    except StreamRecsError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
