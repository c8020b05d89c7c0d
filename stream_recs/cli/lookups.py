"""`recommend`, `similar`, `trending`, `page`, `predict` and `status`."""

from collections.abc import Callable
from typing import Any, get_args

import click
import msgspec

from stream_recs.cli.options import connect, setting_flags
from stream_recs.errors import BadInput
from stream_recs.ingest.files.source import printable
from stream_recs.ingest.outsized import in_words, outsized_ids
from stream_recs.serving.options import Options
from stream_recs.serving.pages import Page
from stream_recs.serving.results import Entry, PageReply, Predictions, Reply, read_page, read_reply
from stream_recs.serving.text_options import Form, forms, from_text, shelf_from_text
from stream_recs.settings import Metric, Model
from stream_recs.store import heartbeats

SETTINGS = ("redis_url", "namespace", "shrink")
ALIASES = {"tags": ["--tag"]}

Command = Callable[..., None]
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def list_flags(*without: str, model: type[Options] = Options) -> Callable[[Command], Command]:
    """Give a command `-n`, a flag for each lookup option, `--json` and the settings' flags, but for those named."""
    flags = [
        click.option("-n", "--n", default=10, show_default=True, help="How many items."),
        *(_option_flag(model, name, form) for name, form in forms(model).items() if name not in without),
        *([] if "json" in without else [json_flag]),
        setting_flags(*SETTINGS),
    ]

    def decorate(command: Command) -> Command:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


def _option_flag(model: type[Options], name: str, form: Form) -> Callable[[Command], Command]:
    return click.option(
        f"--{name.replace('_', '-')}",
        *ALIASES.get(name, ()),
        name,
        multiple=form is Form.REPEATED,
        metavar="JSON" if form is Form.JSON else "VALUE",
        help=f"{model.model_fields[name].description}{' Repeatable.' if form is Form.REPEATED else ''}",
    )


def split_flags(flags: dict[str, Any], model: type[Options] = Options) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings, and the lookup options that were given."""
    settings = {name: flags[name] for name in SETTINGS}
    given = {name: value for name, value in flags.items() if name not in SETTINGS and value is not None}
    pairs = [(name, text) for name, value in given.items() for text in ([value] if isinstance(value, str) else value)]
    try:
        return settings, from_text(model, pairs).given() if pairs else {}
    except BadInput as error:
        raise click.UsageError(str(error)) from None


@click.command()
@click.argument("user")
@click.option("--model", type=click.Choice(get_args(Model)), help="Compute the list now with this model.")
@list_flags("user")
def recommend(user: str, model: Model | None, n: int, as_json: bool, **flags: Any) -> None:
    """Print a user's list."""
    settings, options = split_flags(flags)
    with connect(**settings) as recs:
        _show(recs.recommend_json(user, n, model, **options), as_json)


@click.command()
@click.argument("items", metavar="ITEM...", nargs=-1, required=True)
@click.option("--metric", type=click.Choice(get_args(Metric)), help="Rank one item's neighbours now by this metric.")
@list_flags()
def similar(items: tuple[str, ...], metric: Metric | None, n: int, as_json: bool, **flags: Any) -> None:
    """Print the items like one item, or those that go with several."""
    if metric and len(items) > 1:
        raise click.UsageError("--metric takes one item")
    settings, options = split_flags(flags)
    with connect(**settings) as recs:
        if metric:
            reply = recs.lookups.as_reply(recs.similar(items[0], n, metric, **options))
        elif len(items) > 1:
            reply = recs.lookups.for_items(items, n, options)
        else:
            reply = recs.lookups.similar(items[0], n, options)
    _show(reply, as_json)


@click.command()
@list_flags()
def trending(n: int, as_json: bool, **flags: Any) -> None:
    """Print what is popular now."""
    settings, options = split_flags(flags)
    with connect(**settings) as recs:
        _show(recs.lookups.trending(n, options), as_json)


@click.command()
@click.argument("shelves", metavar="SHELF...", nargs=-1, required=True)
@click.option("--user", help="Whose page it is.")
@click.option("--placement", help=Page.model_fields["placement"].description)
@json_flag
@setting_flags("redis_url", "namespace")
def page(shelves: tuple[str, ...], user: str | None, placement: str | None, as_json: bool, **flags: Any) -> None:
    """Print several lists, with no item on two of them.

    A SHELF is a list's name, such as buy_again, or a JSON object: '{"list": "similar", "items": ["a7"], "n": 4}'.
    """
    asked = [shelf_from_text("a shelf", text) for text in shelves]
    with connect(**flags) as recs:
        reply = recs.lookups.page(user, asked, placement)
    if as_json:
        click.echo(reply)
        return
    found = read_page(reply)
    _show_arm(found)
    for shelf in found.shelves:
        click.echo(f"{shelf.list}\n{_table(shelf.items) if shelf.items else '     No items.'}")


@click.command()
@click.argument("user")
@click.argument("items", metavar="ITEM...", nargs=-1, required=True)
@json_flag
@setting_flags("redis_url", "namespace")
def predict(user: str, items: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Print the rating that a user would give each item."""
    with connect(**flags) as recs:
        ratings = recs.predict(user, items)
    if as_json:
        click.echo(msgspec.json.encode(Predictions.of(items, ratings)))
        return
    for item, rating in zip(items, ratings, strict=True):
        click.echo(f"{rating:5.2f}  {printable(item)}")


@click.command()
@json_flag
@setting_flags("redis_url", "namespace")
def status(as_json: bool, **flags: Any) -> None:
    """Print what a namespace holds, and who is writing to it."""
    from stream_recs.store import busiest  # it imports NumPy, which lookups do without

    with connect(**flags) as recs:
        stats, writers = recs.stats(), heartbeats.current(recs.store)
        for field, counts in busiest.read(recs.store).items():
            for name, share in outsized_ids(field, counts).items():
                click.echo(printable(f"Note: {in_words(field, name, share)}"), err=as_json)
        if as_json:
            click.echo(msgspec.json.encode(stats))
            return
        click.echo(f"namespace {recs.settings.namespace} at {recs.store.address}")
        if (shards := len(recs.store.shards)) > 1:
            click.echo(f"shards    {shards}")
    for name, count in msgspec.structs.asdict(stats).items():
        click.echo(f"{name:9} {count:,}")
    for writer, figures in writers.items():
        click.echo(f"writer    {writer}: " + ", ".join(f"{k} {v:,.6g}" for k, v in figures.items() if k != "at"))


def _show(reply: bytes, as_json: bool) -> None:
    if as_json:
        click.echo(reply)
        return
    found = read_reply(reply)
    _show_arm(found)
    if found.items:
        click.echo(_table(found.items))
    else:
        click.echo("No items. `stream-recs status` shows what this namespace holds.", err=True)


def _show_arm(reply: Reply | PageReply) -> None:
    if reply.experiment:
        click.echo(printable(f"experiment {reply.experiment}, arm {reply.arm}"))


def _table(entries: list[Entry]) -> str:
    names = [printable(f"{entry.item}  {entry.title}" if entry.title else entry.item) for entry in entries]
    width = max(map(len, names))
    return "\n".join(
        f"{rank:3}. {name:{width}}  {entry.score:.4f}  {entry.source}"
        + (f", because of {printable(entry.because)}" if entry.because else "")
        + (f"  {printable(msgspec.json.encode(entry.attributes).decode())}" if entry.attributes else "")
        for rank, (name, entry) in enumerate(zip(names, entries, strict=True), 1)
    )
