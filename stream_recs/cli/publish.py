"""`publish`."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import click

from stream_recs.batch import Reject
from stream_recs.cli.file_options import file_flags, open_sources
from stream_recs.cli.options import setting_flags
from stream_recs.errors import Unavailable
from stream_recs.files import Columns, Source, in_time_order
from stream_recs.files.rows import Raw
from stream_recs.files.source import described
from stream_recs.settings import read_settings

EVENTS_PER_SEND = 10_000
UNREADABLE_SHOWN = 5


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@setting_flags("kafka", "namespace", "partitions")
@file_flags
def publish(paths: Sequence[str], columns: Columns, **flags: Any) -> None:
    """Send logs or catalogues to the Kafka topics, in time order, one event a message. `-` is standard input."""
    import asyncio

    from rich.console import Console
    from rich.progress import Progress

    from stream_recs.kafka.producer import Producer

    settings, console = read_settings(**flags), Console(stderr=True)
    sent, unreadable = 0, 0

    async def send(producer: Producer, rows: list[tuple[Source, int, Raw]]) -> None:
        nonlocal sent, unreadable
        await producer.send(events := [raw for _, _, raw in rows if isinstance(raw, dict)])
        await producer.send_dead_letters(rejects := list(_unreadable(rows)))
        for reject in rejects[: max(UNREADABLE_SHOWN - unreadable, 0)]:
            console.print(f"{reject.origin}: {described(reject.reason, reject.payload)}", markup=False, soft_wrap=True)
        sent, unreadable = sent + len(events), unreadable + len(rejects)

    async def send_all() -> None:
        async with Producer(settings) as producer:
            with (
                open_sources(paths, settings, columns) as sources,
                Progress(console=console, disable=not console.is_terminal) as bar,
            ):
                task, rows = bar.add_task("Publishing", total=sum(map(len, sources))), in_time_order(sources)
                while some := list(islice(rows, EVENTS_PER_SEND)):
                    try:
                        await send(producer, some)
                    except Unavailable as error:
                        raise Unavailable(f"{error}; at least {sent:,} events had been sent") from None
                    bar.advance(task, len(some))

    asyncio.run(send_all())
    click.echo(f"Published {sent:,} events.")
    if unreadable:
        click.echo(f"{unreadable:,} unreadable rows went to {settings.topic('dead-letters')}.")


def _unreadable(rows: list[tuple[Source, int, Raw]]) -> Iterator[Reject]:
    for source, line, raw in rows:
        if not isinstance(raw, dict):
            yield Reject(line, raw.reason, f"{source.name}:{line}", raw.text.encode(errors="replace"))
