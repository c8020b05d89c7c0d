"""`serve` and `up`."""

import logging
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from stream_recs.cli.options import LOCAL_REDIS, connect, setting_flags
from stream_recs.errors import BadInput, Unavailable
from stream_recs.settings import read_settings

SHARED_FLAGS = ("host", "port", "namespace", "shards", "rating_min", "rating_max", "mapping", "kind_aliases")


@click.command()
@setting_flags(*SHARED_FLAGS, "redis_url", "kafka")
def serve(**flags: Any) -> None:
    """Serve the HTTP API and the dashboard.

    Posted events go to Kafka if it is set, and else are learned here. The keys are STREAM_RECS_API_KEY and
    STREAM_RECS_READ_KEY; without the first, only a loopback address is allowed.
    """
    from stream_recs.web.server import bind

    with bind(read_settings(**flags)) as listener:
        _serve(listener, flags)


@click.command()
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default="stream-recs-data",
    show_default=True,
    help="The folder that keeps the data.",
)
@click.option("--redis-port", type=click.IntRange(1, 65535), default=6379, show_default=True, help="On 127.0.0.1.")
@setting_flags(*SHARED_FLAGS)
def up(data: Path, redis_port: int, **flags: Any) -> None:
    """Run Redis, the engine, the HTTP API and the dashboard, and keep the data.

    It needs redis-server 7+ or valkey-server on PATH, and no Kafka.
    """
    from stream_recs.store.durable import durable_server, is_free, local_url
    from stream_recs.web.server import bind

    settings = read_settings(**flags)
    if settings.redis_url not in (None, local_url(redis_port)) or settings.kafka:
        raise BadInput("`up` runs its own Redis and no Kafka: unset STREAM_RECS_REDIS_URL and _KAFKA, or use `serve`")

    def watch_redis() -> None:
        if is_free(redis_port):
            raise Unavailable(f"Redis has stopped: see {data / 'redis.log'}")

    with bind(settings) as listener, durable_server(data, redis_port) as url:
        click.echo(f"Redis is at {url}, with its data in {data}", err=True)
        if url != LOCAL_REDIS:
            click.echo(
                f"For other commands: `export STREAM_RECS_REDIS_URL={url}` and `redis-cli -p {redis_port}`", err=True
            )
        _serve(listener, flags | {"redis_url": url}, watch_redis)


def _serve(listener: socket.socket, flags: dict[str, Any], watchdog: Callable[[], None] = lambda: None) -> None:
    import uvloop
    from rich.console import Console

    from stream_recs.web.server import run

    def announce(url: str) -> None:
        click.echo(f"Ready. The dashboard is at {url} and the API's reference at {url}/docs", err=True)

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with connect(**flags) as recs:
        if not recs.settings.kafka:
            click.echo("Loading the models. The first start also compiles them, which can take a minute.", err=True)
            with Console(stderr=True).status("Starting the engine"):
                recs.engine.start()
        uvloop.run(run(recs, listener, announce, watchdog))
