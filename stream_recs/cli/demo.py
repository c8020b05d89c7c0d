"""`demo`: the whole pipeline on a throwaway store."""

import csv
import time
from collections.abc import Iterable
from importlib.resources import files

import click
from rich.console import Console
from rich.progress import track
from rich.table import Table

from stream_recs.recommender import Recommender
from stream_recs.serving.results import Entry
from stream_recs.settings import Model, Settings
from stream_recs.shop import Shop

BOOK_MODELS: tuple[Model, ...] = ("user-pearson", "user-euclidean", "item-euclidean")
GUEST, GUEST_CLICKS = "guest", ("Classic Espresso Machine", "Pro Two-Person Tent")


@click.command()
@click.option("--events", default=50_000, type=click.IntRange(1000), show_default=True, help="The shop's traffic.")
def demo(events: int) -> None:
    """See it work, with no set-up. Nothing is kept."""
    defaults = Settings.model_construct  # unlike Settings(), it reads nothing from the environment
    console = Console(highlight=False)
    with Recommender.throwaway(defaults(shrink=0)) as recs:
        store = "fakeredis, since no Redis 7+ or Valkey is on PATH" if recs.store.fake else "a private Redis"
        console.print(f"Running on {store}.\nThe first run compiles the models, which can take a minute.")
        with console.status("Starting"):
            recs.engine.start()
        _critics(console, recs)
    with Recommender.throwaway(defaults()) as recs:
        _shop(console, recs, events)
    console.print("\nNext: `stream-recs evaluate FILE` on your own log, or `stream-recs up`.")


def _critics(console: Console, recs: Recommender) -> None:
    ratings = csv.DictReader(files("stream_recs").joinpath("critics.csv").read_text(encoding="utf-8").splitlines())
    report = recs.learn(ratings)
    console.print(
        f"\n[bold]1. The {report.accepted} film ratings of Toby Segaran's Programming Collective Intelligence"
    )

    answers = {"Users like Toby": [(like.user, like.score) for like in recs.similar_users("Toby", n=5)]}
    answers |= {f"For Toby, {model}": _scores(recs.recommend("Toby", 3, model)) for model in BOOK_MODELS}
    answers["Like Superman Returns"] = _scores(recs.similar("Superman Returns", 3, "pearson"))
    table = Table.grid(padding=(0, 2))
    for question, scores in answers.items():
        for rank, (name, score) in enumerate(scores):
            table.add_row("", "" if rank else question, name, f"{score:.4f}")
    console.print(table)


def _scores(entries: Iterable[Entry]) -> list[tuple[str, float]]:
    return [(entry.item, entry.score) for entry in entries]


def _shop(console: Console, recs: Recommender, events: int) -> None:
    shop = Shop()
    console.print(f"\n[bold]2. A made-up shop with {len(shop.products)} products")
    recs.learn(shop.catalogue())
    stream = list(shop.events(events))
    started = time.perf_counter()
    recs.learn(track(stream, "Learning", console=console, transient=True, disable=not console.is_terminal))
    rate, stats = events / (time.perf_counter() - started), recs.stats()
    console.print(f"Learned {stats.events:,} events of {stats.users:,} visitors into lists at {rate:,.0f} events/s.")

    titles = {product.item: product.title for product in shop.products}
    items = {title: item for item, title in titles.items()}
    console.print("\nA new guest gets what is trending:")
    console.print(_as_table(recs.recommend(GUEST, n=5), titles))
    for title in GUEST_CLICKS:
        started = time.perf_counter()
        recs.learn([{"user": GUEST, "item": items[title], "kind": "click"}])
        entries, took = recs.recommend(GUEST, n=5), time.perf_counter() - started
        console.print(f"\nThey click the [bold]{title}[/], and {took * 1000:.0f} ms later their list is:")
        console.print(_as_table(entries, titles))


def _as_table(entries: Iterable[Entry], titles: dict[str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    for rank, entry in enumerate(entries, 1):
        reason = f"because of the {titles[entry.because]}" if entry.because else entry.source
        table.add_row("", f"{rank}.", entry.title, f"[dim]{reason}")
    return table
