"""The command line."""

import json
import os
import signal
import time
from pathlib import Path
from typing import Any

import click

from bench.logs import Log
from bench.peers import RTREC
from bench.report import HEADER, hardware
from bench.rig import Rig
from bench.sections import SECTIONS
from scripts import kafka
from stream_recs.errors import StreamRecsError

SCALE_EVENTS = 10_000_000


@click.command()
@click.argument(
    "paths", metavar="LOG...", nargs=-1, required=True, type=click.Path(True, dir_okay=False, path_type=Path)
)
@click.option("--only", multiple=True, type=click.Choice(list(SECTIONS)), help="Repeatable. Default: all but scale.")
@click.option("--tenth", is_flag=True, help=f"Give scale a tenth of its {SCALE_EVENTS:,} events.")
@click.option("--json", "json_path", type=click.Path(dir_okay=False, path_type=Path), help="Also write the rows here.")
def main(paths: tuple[Path, ...], only: tuple[str, ...], tenth: bool, json_path: Path | None) -> None:
    """Measure stream-recs beside its yardsticks, and print a Markdown table.

    A LOG is a CSV file, gzipped or not, in time order, with the columns user,item,kind,rating,ts. It needs Redis and
    Java, and fetches Kafka with Maven and rtrec with pip. A missed target is no error; a section that breaks is.
    """
    for name in [name for name in os.environ if name.startswith("STREAM_RECS_")]:
        del os.environ[name]  # the settings are to be the defaults, and the servers our own
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = [name for name in SECTIONS if (name in only if only else name != "scale" or tenth)]
    try:
        logs = [Log.read(path.resolve()) for path in paths]
        with Rig(logs, SCALE_EVENTS // 10 if tenth else SCALE_EVENTS) as rig:
            broken = _run(rig, chosen, json_path)
    except StreamRecsError as error:
        raise click.ClickException(str(error)) from None
    if broken:
        raise click.ClickException(f"not measured in full: {', '.join(broken)}")


def _run(rig: Rig, chosen: list[str], json_path: Path | None) -> list[str]:
    """Print each row as it comes, and return the sections that broke."""
    with rig.site(rig.largest) as site:
        redis = site.recs.store.redis.info("server")["redis_version"]
    results: dict[str, Any] = {
        "hardware": hardware(),
        "software": f"Kafka {kafka.VERSION}, Redis {redis} with AOF every second, {RTREC}, default settings",
        "logs": {log.name: log.events for log in rig.logs},
        "rows": [],
    }
    sizes = ", ".join(f"{log.name} {log.events:,}" for log in rig.logs)
    click.echo(f"{results['hardware']}.\n{results['software']}.\nEvents: {sizes}.\n\n{HEADER}")
    rig.compile()
    notes, broken = [], []
    for name in chosen:
        began = time.monotonic()
        try:
            for row in SECTIONS[name].measure(rig):
                click.echo(row.as_markdown())
                results["rows"].append({"section": name} | row.as_json())
                if json_path:
                    json_path.write_text(json.dumps(results, indent=2) + "\n")
        except StreamRecsError as error:
            click.echo(f"{name} broke: {error}", err=True)
            broken.append(name)
        method = " ".join(str(SECTIONS[name].__doc__).split())
        notes.append(f"- **{name}** ({time.monotonic() - began:.0f} s): {method}")
    verdicts = [row["met"] for row in results["rows"]]
    click.echo("\n".join(["", f"Targets: {verdicts.count(True)} met, {verdicts.count(False)} missed.", "", *notes]))
    return broken


if __name__ == "__main__":
    main(prog_name="python -m bench")
