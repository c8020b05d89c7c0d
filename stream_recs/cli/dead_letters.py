"""`dead-letters list` and `dead-letters retry`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import IO, Any

import click
import msgspec

from stream_recs.cli.options import connect, setting_flags
from stream_recs.errors import BadInput, OffsetsMoved
from stream_recs.ingest.checker import TOO_EARLY
from stream_recs.ingest.files.source import printable
from stream_recs.ingest.messages import check_registry_settings
from stream_recs.recommender import Recommender
from stream_recs.store import dead_letters as stored
from stream_recs.store.dead_letters import KEPT, DeadLetter
from stream_recs.store.offsets import Span
from stream_recs.store.writer import Writer

REASONS_SHOWN = 10


class Correction(msgspec.Struct):
    id: str
    payload: str


@click.group("dead-letters")
def dead_letters() -> None:
    """List the latest rejected events, or try them again."""


@dead_letters.command("list")
@click.option("-n", "--n", type=click.IntRange(0), default=20, show_default=True, help=f"How many, of {KEPT:,} kept.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, which `retry --corrected` reads.")
@setting_flags("redis_url", "namespace")
def list_letters(n: int, as_json: bool, **flags: Any) -> None:
    """Print each one's id, time, origin, reason and payload, latest first."""
    with connect(**flags) as recs:
        letters = stored.latest(recs.store, n)
    for letter in letters:
        payload = letter.payload.decode(errors="replace")
        if as_json:
            click.echo(json.dumps(asdict(letter) | {"payload": payload}))
        else:
            at = f"{datetime.fromtimestamp(letter.at, UTC):%Y-%m-%dT%H:%M:%SZ}"
            click.echo(printable(f"{letter.id}  {at}  {letter.origin}  {letter.reason}"))
            click.echo(f"    {printable(payload[:200])}")
    if n and not letters:
        click.echo("No dead letters.", err=True)


@dead_letters.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--corrected", type=click.File("rb"), help="The output of `list --json`, with its payloads put right.")
@setting_flags("redis_url", "namespace", "mapping", "kind_aliases", "schema_registry_url")
def retry(ids: Sequence[str], corrected: IO[bytes] | None, **flags: Any) -> None:
    """Learn those that are now valid, once, and take them off the list. With no ID or file, try them all."""
    corrections = _read_corrections(corrected) if corrected else {}
    with connect(**flags) as recs:
        check_registry_settings(recs.settings)
        kept = {letter.id: letter for letter in reversed(stored.latest(recs.store, KEPT))}
        chosen = dict.fromkeys(ids or (corrections if corrected else kept))
        if unknown := [name for name in ids if name not in kept]:
            raise BadInput(f"there is no dead letter {printable(unknown[0])}")
        letters = [_corrected(letter, corrections.get(name)) for name, letter in kept.items() if name in chosen]
        writer = Writer(recs.store)
        failures = [(letter.id, reason) for letter in letters if (reason := _retry(recs, writer, letter))]
        if len(failures) < len(letters):
            recs.engine.refresh()
    for name, reason in failures[:REASONS_SHOWN]:
        click.echo(printable(f"{name}  {reason}"), err=True)
    click.echo(f"Learned {len(letters) - len(failures):,}; {len(failures):,} are still rejected.")


def _corrected(letter: DeadLetter, payload: bytes | None) -> DeadLetter:
    """A binary payload does not survive being listed as text, so one that was not changed is taken as it was kept."""
    if payload is None or payload == letter.payload.decode(errors="replace").encode():
        return letter
    return replace(letter, payload=payload, truncated=False)


def _retry(recs: Recommender, writer: Writer, letter: DeadLetter) -> str | None:
    """Learn a letter and remove it, or say why it is still rejected."""
    if letter.truncated:
        return "only its start was kept: give all of it with --corrected"
    batch = recs.engine.batch()
    was_early = letter.reason.startswith(TOO_EARLY)  # then it arrives now, by when its time may have come
    batch.add_json(letter.payload, letter.origin, None if was_early else letter.at)
    if batch.rejects:
        return batch.rejects[0].reason
    # With an offset of its own, the letter counts once even if this command dies before removing it, or runs twice.
    batch.spans[f"dead-letter:{letter.id}"] = Span(None, 1)
    with suppress(OffsetsMoved):
        recs.engine.commit(batch)
    writer.commit(lambda transaction: stored.remove(transaction, [letter.id]))
    return None


def _read_corrections(file: IO[bytes]) -> dict[str, bytes]:
    try:
        lines = msgspec.json.Decoder(Correction).decode_lines(file.read())
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(f"--corrected takes JSON Lines with an id and a payload as text: {error}") from None
    return {line.id: line.payload.encode() for line in lines}
