"""`publish`."""

from collections.abc import Sequence
from typing import Any

import click
from msgspec.json import encode

from stream_recs.cli.file_options import Tally, file_flags, open_sources, progress_bar
from stream_recs.cli.options import setting_flags
from stream_recs.errors import Unavailable
from stream_recs.ingest.batch import Batch, Report
from stream_recs.ingest.files import Columns, Log, Source, Unreadable, in_time_order
from stream_recs.ingest.files.rows import pages
from stream_recs.ingest.kind_names import KindNames
from stream_recs.ingest.kinds import kinds_under
from stream_recs.settings import Settings, read_settings
from stream_recs.store.dead_letters import Reject

BYTES_PER_SEND, ROW_BYTES = 4 << 20, 350  # the second is what a row takes beside its JSON: 10,000 usual rows a send
LONG_EVENT, MAX_EVENT = 64 << 10, 1_000_000  # bytes of JSON; the second is within Kafka's default limit


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@setting_flags("kafka", "namespace", "partitions")
@file_flags
def publish(paths: Sequence[str], columns: Columns, **flags: Any) -> None:
    """Send logs or catalogues to the Kafka topics, in time order, one event a message. `-` is standard input."""
    import asyncio

    settings, tally, foreseen = read_settings(**flags), Tally(), Tally()
    try:
        in_topic = asyncio.run(_send(paths, columns, settings, tally, foreseen))
    except Unavailable as error:
        raise Unavailable(
            f"{error}; at least {tally.accepted:,} events were sent" if tally.accepted else error
        ) from None
    click.echo(f"Published {tally.accepted:,} events.")
    if tally.ignored:
        click.echo(f"Skipped {tally.ignored:,}, by their kind.")
    tally.show_rejects(
        f"the topic {settings.topic('dead-letters')} {'has' if in_topic else 'did not take all of'} them"
    )
    foreseen.fail_if_many_were_rejected("are in the topics, so do not publish them again")


async def _send(paths: Sequence[str], columns: Columns, settings: Settings, tally: Tally, foreseen: Tally) -> bool:
    """Workers judge the events, as `foreseen` predicts. Only a row that cannot be sent as one is rejected here.

    Returns whether the dead-letter topic has all of those.
    """
    from stream_recs.ingest.kafka.producer import Producer

    in_topic, kind_names = True, KindNames(kinds_under(settings), settings.kind_aliases)
    kind_names.check_aliases()
    async with Producer(settings) as producer:
        with (
            open_sources(paths, settings, columns) as sources,
            progress_bar("Publishing", sum(map(len, sources))) as advance_to,
        ):
            _foresee(sources, settings, foreseen)
            rows = ((source.name, line, raw, len(encode(raw))) for source, line, raw in in_time_order(sources))
            for page in pages(rows, lambda row: row[3] + ROW_BYTES, BYTES_PER_SEND):
                events, rejects, skipped = [], [], []
                for name, line, raw, size in page:
                    if isinstance(raw, dict) and size > LONG_EVENT:
                        raw = _if_it_can_be_sent(raw)
                    if not isinstance(raw, dict):
                        rejects.append(Reject(line, raw.reason, f"{name}:{line}", raw.text.encode(errors="replace")))
                    elif event := _with_its_kind(raw, kind_names):
                        events.append(event)
                    else:
                        skipped.append(line)
                await producer.send(events)
                in_topic &= await producer.send_dead_letters(rejects)
                tally.add(Report(len(events), rejects, skipped))
                advance_to(tally.accepted + tally.rejected + tally.ignored)
    return in_topic


def _foresee(sources: Sequence[Source], settings: Settings, tally: Tally) -> None:
    for batch in Log(sources).batches(lambda: Batch(settings)):
        tally.add(Report(len(batch) - len(batch.rejects), batch.rejects, []))


def _with_its_kind(event: dict[str, Any], kind_names: KindNames) -> dict[str, Any] | None:
    """With its kind stated as ours, a worker needs no alias and applies no mapping. None if it is to be skipped."""
    try:
        kind = kind_names.of(event)
    except ValueError:  # a stray one, which the namespace may know
        return event
    return None if kind is None else event | {"kind": kind}


def _if_it_can_be_sent(event: dict[str, Any]) -> dict[str, Any] | Unreadable:
    """A message that Kafka refuses would stop the whole command, and a long id is sent twice: it is also the key."""
    json = encode(event)
    ids = encode([event.get("user"), event.get("item")])
    if len(json) + len(ids) > MAX_EVENT:
        return Unreadable(f"too long for a Kafka message of {MAX_EVENT:,} bytes", json.decode())
    return event
