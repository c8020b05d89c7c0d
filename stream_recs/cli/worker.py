"""`worker` and `replay`."""

import gc
import logging
from typing import Any

import click

from stream_recs.cli.file_options import progress_bar
from stream_recs.cli.interpreter import suit_bulk_work
from stream_recs.cli.options import connect, setting_flags
from stream_recs.errors import BadInput
from stream_recs.ingest.messages import check_registry_settings
from stream_recs.recommender import Recommender
from stream_recs.settings import read_settings

WRITER_SETTINGS = (
    *("kafka", "redis_url", "namespace", "shards", "rating_min", "rating_max", "shrink"),
    *("mapping", "kind_aliases", "schema_registry_url"),
)


@click.command()
@setting_flags(*WRITER_SETTINGS, "partitions", "metrics_port", "host")
def worker(**flags: Any) -> None:
    """Learn from the Kafka topics until stopped. Run as many as you need."""
    import asyncio

    from stream_recs.agents.worker import Worker
    from stream_recs.engine.metrics import WriterMetrics

    async def run() -> None:
        metrics = WriterMetrics(recs.engine, "worker")
        worker = Worker(recs, metrics)
        if port := recs.settings.metrics_port:
            metrics.serve(recs.settings.host, port, worker.watchdog.why_stuck)
        await worker.run()

    _log_from(logging.INFO)
    with connect(**flags) as recs:
        _start(recs)
        asyncio.run(run())


@click.command()
@click.argument("into", metavar="NEW_NAMESPACE")
@setting_flags(*WRITER_SETTINGS)
def replay(into: str, **flags: Any) -> None:
    """Learn the topics of --namespace, from their start to their end, into another namespace.

    Run again, it goes on from where it stopped. Users whom --namespace has forgotten stay forgotten.
    """
    import asyncio

    from stream_recs.agents.replay import replay as replay_topics
    from stream_recs.engine.inheritance import inherit_tombstones

    old = read_settings(**flags)
    if into == old.namespace:
        raise BadInput(f"{into!r} is the namespace whose topics are to be read: name a new one")
    topics = {f"{role}_topic": old.topic(role) for role in ("ratings", "clicks", "items")}
    _log_from(logging.WARNING)
    with connect(**flags | topics | {"namespace": into}) as recs:
        _start(recs)
        inherit_tombstones(recs.engine, old.namespace)
        with progress_bar("Replaying", 100) as advance_to:
            asyncio.run(replay_topics(recs, advance_to))
        forgotten = inherit_tombstones(recs.engine, old.namespace)  # again, for those who were forgotten meanwhile
        stats = recs.stats()
    click.echo(f"Namespace {into} holds {stats.events:,} events; {stats.rejected:,} were rejected.")
    click.echo(f"It has the {forgotten:,} tombstones of {old.namespace}.")
    variables = " ".join(f"STREAM_RECS_{name.upper()}={topic}" for name, topic in topics.items())
    click.echo(f"To keep it up to date:\n  {variables} stream-recs worker --namespace {into}")


def _start(recs: Recommender) -> None:
    """Check that Kafka answers, then compile and load. This comes before joining, so no partition waits for it."""
    import asyncio

    from stream_recs.ingest.kafka.topics import Topics

    async def reach_kafka() -> None:
        async with Topics(recs.settings):
            pass

    check_registry_settings(recs.settings)
    asyncio.run(reach_kafka())
    logging.getLogger("stream_recs").info("loading namespace %s from %s", recs.settings.namespace, recs.store.address)
    recs.engine.start()
    suit_bulk_work()
    gc.freeze()  # or the collector would walk all of numba's objects again and again


def _log_from(level: int) -> None:
    logging.basicConfig(level=logging.ERROR, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("stream_recs").setLevel(level)
    logging.getLogger("stream_recs.agents.app").setLevel(logging.ERROR)  # Faust logs under its subclasses' names
