"""`copy-tombstones`."""

from typing import Any

import click

from stream_recs.cli.options import connect, setting_flags
from stream_recs.errors import BadInput
from stream_recs.settings import read_settings


@click.command("copy-tombstones")
@click.argument("into", metavar="NEW_NAMESPACE")
@setting_flags("redis_url", "namespace", "shards")
def copy_tombstones(into: str, **flags: Any) -> None:
    """Make another namespace forget every user whom --namespace has forgotten.

    Run it before filling that namespace from old events, and again afterwards. `replay` does both by itself.
    """
    from stream_recs.engine.inheritance import inherit_tombstones

    old = read_settings(**flags).namespace
    if into == old:
        raise BadInput(f"{into!r} is the namespace whose tombstones are to be copied: name another")
    with connect(**flags | {"namespace": into}) as recs:
        click.echo(f"Namespace {into} has the {inherit_tombstones(recs.engine, old):,} tombstones of {old}.")
