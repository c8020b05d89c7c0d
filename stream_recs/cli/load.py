"""`load`: files straight into Redis."""

import time
from typing import Any

import click

from stream_recs.cli.file_options import Tally, file_flags, open_sources, progress_bar
from stream_recs.cli.inspect import show_dry_run
from stream_recs.cli.interpreter import use_one_blas_thread
from stream_recs.cli.options import connect, setting_flags
from stream_recs.engine.loading import Load, Progress
from stream_recs.errors import Unavailable
from stream_recs.ingest.files import Columns
from stream_recs.ingest.files.source import printable
from stream_recs.settings import read_settings

RESUME = "Run the same command again to go on from there."


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@file_flags
@setting_flags("redis_url", "namespace", "shards")
@click.option("--dry-run", is_flag=True, help="Only show how the files would be read, as `inspect` does.")
def load(paths: tuple[str, ...], columns: Columns, dry_run: bool, **flags: Any) -> None:
    """Learn logs and catalogues straight into Redis.

    A FILE is CSV, TSV, JSON Lines or Parquet, gzipped or not, or - for standard input. Several are learned in joint
    time order. Run again, it resumes: no row is counted twice.
    """
    if dry_run:
        show_dry_run(read_settings(**flags), paths, columns)
        return
    use_one_blas_thread()
    started, tally = time.perf_counter(), Tally()
    with (
        connect(**flags) as recs,
        # Two steps, so that a file that is refused at once does not wait for the kernels to be compiled.
        open_sources(paths, recs.settings, columns, [lambda: recs.engine, lambda: recs.engine.start()]) as sources,
    ):
        job = Load(recs.engine, sources)
        for news in filter(None, map(_news, job.progress)):
            click.echo(news)
        try:
            with progress_bar("Learning", len(job)) as advance_to:
                for report in job.run():
                    tally.add(report)
                    advance_to(job.done)
        except Unavailable as error:
            raise Unavailable(f"{error}. {tally.accepted:,} events were learned. {RESUME}") from None
        except KeyboardInterrupt:
            click.echo(f"Stopped after {tally.accepted:,} events. {RESUME}", err=True)
            raise SystemExit(130) from None
        stats = recs.stats()
    click.echo(f"Learned {tally.accepted:,} events in {time.perf_counter() - started:.1f} s.")
    if stats.events:
        holds = f"{stats.events:,} interactions of {stats.users:,} users with {stats.items:,} items"
        click.echo(f"Namespace {recs.settings.namespace} now holds {holds}, in Redis at {recs.store.address}.")
    if tally.ignored:
        skipped = dict.fromkeys(printable(kind) for source in sources for kind in source.skipped_kinds)
        causes = f"has a kind that kind_aliases skips ({', '.join(skipped)}), " if skipped else ""
        causes += "repeats an event id, or is older than a `forget` or a deletion"
        click.echo(f"Ignored {tally.ignored:,}: each {causes}.")
    tally.show_rejects("`stream-recs dead-letters list` shows them")
    tally.fail_if_many_were_rejected("were learned")


def _news(progress: Progress) -> str | None:
    name, rows, learned = progress.source.name, len(progress.source), progress.learned
    if progress.edited:
        return f"{name} begins like a file that was loaded before, but differs from it, so all its rows are learned."
    if learned == rows:
        return f"{name} is already loaded: none of its {rows:,} rows is learned again."
    if learned:
        how = "has grown since it was loaded" if progress.grown else "was partly loaded"
        return f"{name} {how}: resuming with {rows - learned:,} of its {rows:,} rows."
    return None
