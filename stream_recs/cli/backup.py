"""`dump` and `restore`."""

import signal
from pathlib import Path
from typing import Any, get_args

import click

from stream_recs.cli.options import LOCAL_REDIS, connect, setting_flags
from stream_recs.engine.restoring import restore as restore_namespace
from stream_recs.errors import BadInput
from stream_recs.settings import Topic, read_settings
from stream_recs.store.backup.dump import dump as dump_namespace
from stream_recs.store.backup.file import HOW_TO_FINISH

file_argument = click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, path_type=Path))


@click.command()
@file_argument
@setting_flags("redis_url", "namespace")
def dump(path: Path, **flags: Any) -> None:
    """Save a namespace to one portable file.

    Workers need not stop: they wait while it is read, and lookups go on. The file holds users' histories, so only
    its owner may read it.
    """
    if path == Path("-"):
        raise BadInput("a dump cannot go to standard output: name a file")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the partial file is removed
    with connect(**flags) as recs:
        header, held_seconds = dump_namespace(recs.store, path)
    click.echo(
        f"Dumped namespace {header.namespace}, with {header.events:,} interactions, to {path} "
        f"({path.stat().st_size / 1e6:,.1f} MB). Writers were held up for {held_seconds:.1f} s."
    )
    if header.unfinished:
        click.echo(
            f"It can be restored only with its {header.shards} shards, because {header.unfinished}. "
            f"To change their number, {HOW_TO_FINISH}."
        )


@click.command()
@file_argument
@setting_flags("redis_url", "namespace")
@click.option("--shards", metavar="VALUE", help="How many shards the namespace is to have.  [default: as in FILE]")
def restore(path: Path, **flags: Any) -> None:
    """Fill an empty namespace from a dump.

    The namespace and the server need not be those that were dumped. If it is interrupted, run it again.
    """
    settings = read_settings(**flags | {"redis_url": read_settings(**flags).redis_url or LOCAL_REDIS})
    try:
        header, shards, sources = restore_namespace(settings, path)
    except KeyboardInterrupt:
        click.echo("Stopped. Run the same command again before using the namespace.", err=True)
        raise SystemExit(130) from None
    click.echo(
        f"Restored {header.namespace} as of {header.created}, with {header.events:,} interactions, "
        f"into namespace {settings.namespace}."
    )
    if shards != header.shards:
        click.echo(f"Its number of shards is now {shards}, and was {header.shards}: give front-ends the new one.")
    topics = {source.split(":")[1] for source in sources if source.startswith("kafka:")}
    if unread := topics - set(map(settings.topic, get_args(Topic))):
        click.echo(
            f"It has offsets in {', '.join(sorted(unread))}, which {settings.namespace} does not read by these "
            "settings. To go on from them, name those topics in STREAM_RECS_RATINGS_TOPIC, _CLICKS_TOPIC and "
            "_ITEMS_TOPIC."
        )
