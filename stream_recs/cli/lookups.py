"""`recommend`, `similar`, `trending` and `status`."""

from collections.abc import Callable
from typing import Any, get_args

import click
import msgspec

from stream_recs.cli.options import connect, setting_flags
from stream_recs.ingest.files.source import printable
from stream_recs.serving.results import Entry, Reply, read_reply
from stream_recs.settings import Metric, Model
from stream_recs.store import heartbeats

REPEATS = {"false": False, "true": True, "unbought": "unbought"}

Command = Callable[..., None]
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
user_flag = click.option("--user", help="Leave out what this user has touched.")


def list_flags(command: Command) -> Command:
    flags = (
        click.option("-n", "--n", default=10, show_default=True, help="How many items."),
        click.option("--offset", default=0, help="How many to skip."),
        click.option("--exclude", multiple=True, metavar="ITEM", help="Leave this item out. Repeatable."),
        click.option("--tags", "--tag", multiple=True, metavar="TAG", help="Only items with any of these. Repeatable."),
        click.option("--all-tags", multiple=True, metavar="TAG", help="Only items with all of these. Repeatable."),
        click.option("--not-tags", multiple=True, metavar="TAG", help="Only items with none of these. Repeatable."),
        click.option(
            "--repeats",
            type=click.Choice(list(REPEATS)),
            default="false",
            callback=lambda _context, _flag, word: REPEATS[word],
            help="May items that the user has touched appear?",
        ),
        json_flag,
        setting_flags("redis_url", "namespace", "shrink"),
    )
    for flag in reversed(flags):
        command = flag(command)
    return command


def _settings(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: flags.pop(name) for name in ("redis_url", "namespace", "shrink")}


@click.command()
@click.argument("user")
@click.option("--model", type=click.Choice(get_args(Model)), help="Make the list now with this model.")
@list_flags
def recommend(user: str, as_json: bool, **flags: Any) -> None:
    """Print a user's list."""
    with connect(**_settings(flags)) as recs:
        _show(recs.recommend_json(user, **flags), as_json)


@click.command()
@click.argument("items", metavar="ITEM...", nargs=-1, required=True)
@click.option("--metric", type=click.Choice(get_args(Metric)), help="Rank one item's neighbours now by this metric.")
@user_flag
@list_flags
def similar(items: tuple[str, ...], metric: Metric | None, n: int, as_json: bool, **flags: Any) -> None:
    """Print the items like one item, or those that go with several."""
    if metric and len(items) > 1:
        raise click.UsageError("--metric takes one item")
    with connect(**_settings(flags)) as recs:
        if metric:
            clock = read_reply(recs.lookups.trending(0, {})).as_of
            reply = msgspec.json.encode(Reply(recs.similar(items[0], n, metric, **flags), clock))
        else:
            reply = recs.lookups.for_items(items, n, flags) if items[1:] else recs.lookups.similar(items[0], n, flags)
    _show(reply, as_json)


@click.command()
@user_flag
@list_flags
def trending(n: int, as_json: bool, **flags: Any) -> None:
    """Print what is popular now."""
    with connect(**_settings(flags)) as recs:
        _show(recs.lookups.trending(n, flags), as_json)


@click.command()
@json_flag
@setting_flags("redis_url", "namespace")
def status(as_json: bool, **flags: Any) -> None:
    """Print what a namespace holds, and who is writing to it."""
    with connect(**flags) as recs:
        stats, writers = recs.stats(), heartbeats.current(recs.store)
        if as_json:
            click.echo(msgspec.json.encode(stats))
            return
        click.echo(f"namespace {recs.settings.namespace} at {recs.store.address}")
    for name, count in msgspec.structs.asdict(stats).items():
        click.echo(f"{name:9} {count:,}")
    for writer, figures in writers.items():
        click.echo(f"writer    {writer}: " + ", ".join(f"{k} {v:,.6g}" for k, v in figures.items() if k != "at"))


def _show(reply: bytes, as_json: bool) -> None:
    if as_json:
        click.echo(reply)
    elif entries := read_reply(reply).items:
        click.echo(_table(entries))
    else:
        click.echo("No items. `stream-recs status` shows what this namespace holds.", err=True)


def _table(entries: list[Entry]) -> str:
    names = [printable(f"{entry.item}  {entry.title}" if entry.title else entry.item) for entry in entries]
    width = max(map(len, names))
    return "\n".join(
        f"{rank:3}. {name:{width}}  {entry.score:.4f}  {entry.source}"
        + (f", because of {printable(entry.because)}" if entry.because else "")
        for rank, (name, entry) in enumerate(zip(names, entries, strict=True), 1)
    )
