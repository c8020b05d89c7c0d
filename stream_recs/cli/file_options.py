"""What `load`, `publish` and `evaluate` share: the flags that describe a file, and opening it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from stream_recs.cli.options import setting_flags
from stream_recs.files import Columns, Source
from stream_recs.settings import Settings

Command = Callable[..., None]


def _column_names(_context: click.Context, _flag: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [pair.partition("=") for each in given for pair in each.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise click.BadParameter("it takes FIELD=COLUMN pairs, as in user=customer,item=sku,ts=ordered_at")
    return {name.strip(): column.strip() for name, _, column in pairs}


def file_flags(command: Command) -> Command:
    """Give a command the keywords `columns`, for `Source`, and the settings `rating_min` and `rating_max`."""

    @click.option(
        "--columns",
        multiple=True,
        metavar="FIELD=COLUMN,...",
        callback=_column_names,
        help="Which column holds which field, as in item=sku,ts=ordered_at. Use numbers from 1 if there is no header.",
    )
    @click.option("--kind", metavar="KIND", help="The kind of the rows that state none, such as purchase or item.")
    @click.option("--time-format", metavar="PATTERN", help="How times are spelled, such as '%d/%m/%Y %H:%M'.")
    @setting_flags("rating_min", "rating_max")
    @functools.wraps(command)
    def with_columns(columns: dict[str, str], kind: str | None, time_format: str | None, **others: Any) -> None:
        command(columns=Columns(columns, kind, time_format), **others)

    return with_columns


@contextmanager
def open_sources(paths: Sequence[str], settings: Settings, columns: Columns) -> Iterator[list[Source]]:
    """Read and check every file before any is used."""
    with ExitStack() as stack:
        sources = [stack.enter_context(Source(path, settings, columns)) for path in paths]
        for source in sources:
            for doubt in source.doubts():
                click.echo(f"Note: {doubt}", err=True)
        yield sources
