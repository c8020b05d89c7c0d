"""`publish`."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import click

from stream_recs.batch import Reject, Report
from stream_recs.cli.file_options import Tally, file_flags, open_sources, progress_bar
from stream_recs.cli.options import setting_flags
from stream_recs.errors import Unavailable
from stream_recs.files import Columns, in_time_order
from stream_recs.settings import Settings, read_settings

EVENTS_PER_SEND = 10_000


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@setting_flags("kafka", "namespace", "partitions")
@file_flags
def publish(paths: Sequence[str], columns: Columns, **flags: Any) -> None:
    """Send logs or catalogues to the Kafka topics, in time order, one event a message. `-` is standard input."""
    import asyncio

    settings, tally = read_settings(**flags), Tally()
    try:
        asyncio.run(_send(paths, columns, settings, tally))
    except Unavailable as error:
        raise Unavailable(
            f"{error}; at least {tally.accepted:,} events were sent" if tally.accepted else error
        ) from None
    click.echo(f"Published {tally.accepted:,} events.")
    tally.show_rejects(f"the topic {settings.topic('dead-letters')} has them")


async def _send(paths: Sequence[str], columns: Columns, settings: Settings, tally: Tally) -> None:
    """Workers judge the events. Only a row that could not even be split into fields is rejected here."""
    from stream_recs.kafka.producer import Producer

    async with Producer(settings) as producer:
        with (
            open_sources(paths, settings, columns) as sources,
            progress_bar("Publishing", sum(map(len, sources))) as advance_to,
        ):
            rows = in_time_order(sources)
            while some := list(islice(rows, EVENTS_PER_SEND)):
                events = [raw for _, _, raw in some if isinstance(raw, dict)]
                rejects = [
                    Reject(line, raw.reason, f"{source.name}:{line}", raw.text.encode(errors="replace"))
                    for source, line, raw in some
                    if not isinstance(raw, dict)
                ]
                await producer.send(events)
                await producer.send_dead_letters(rejects)
                tally.add(Report(len(events), rejects, []))
                advance_to(tally.accepted + tally.rejected)
