"""`evaluate`: how good the lists would have been on the user's own log."""

import os
from pathlib import Path
from typing import Any

import click
import msgspec

from stream_recs.cli.file_options import Tally, file_flags, open_sources, progress_bar
from stream_recs.cli.options import setting_flags
from stream_recs.errors import BadInput
from stream_recs.evaluate.findings import Findings, Ratings, findings_of
from stream_recs.evaluate.measures import Estimate
from stream_recs.evaluate.protocol import LIST_LENGTH, MIN_REQUESTS, plan_requests
from stream_recs.evaluate.replay import replay
from stream_recs.ingest.files import Columns
from stream_recs.settings import read_settings


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write a page with plots to this file.")
@click.option(
    "--requests",
    default=2000,
    show_default=True,
    type=click.IntRange(MIN_REQUESTS),
    help="How many moments to judge. More take longer, and narrow the error bars.",
)
@click.option(
    "--history",
    default=0.5,
    show_default=True,
    type=click.FloatRange(0, 1, max_open=True),
    help="The share of the log that is learned before any is judged.",
)
@click.option(
    "--repeats", is_flag=True, help="Let lists hold items that the user has had, and count those as right too."
)
@file_flags
@setting_flags("shrink", "shards")
def evaluate(
    paths: tuple[str, ...],
    as_json: bool,
    report: Path | None,
    requests: int,
    history: float,
    repeats: bool,
    columns: Columns,
    **flags: Any,
) -> None:
    """Replay a log, predicting each moment before learning it, and report each model's quality.

    It needs no server, and never touches your Redis. Files are read as `load` reads them.
    """
    if report:
        _check_writable(report, paths)
    settings, tally = read_settings(**flags), Tally()
    with open_sources(paths, settings, columns) as sources:
        with progress_bar("Choosing moments", None):
            plan = plan_requests(sources, settings, history, requests, repeats)
        with progress_bar("Replaying", len(plan.requests)) as advance_to:
            answers = replay(sources, settings, plan, tally.add, advance_to)
        findings = findings_of([Path(source.name).name for source in sources], plan, answers)
    tally.show_rejects("left out of the replay")
    click.echo(msgspec.json.encode(findings) if as_json else _as_text(findings))
    if report:
        from stream_recs.evaluate.page import page

        try:
            report.write_text(page(findings), encoding="utf-8")
        except OSError as error:
            raise BadInput(f"--report: cannot write {report}: {error.strerror}") from None
        click.echo(f"Wrote {report}", err=True)
    tally.fail_if_many_were_rejected("were replayed")


def _check_writable(report: Path, logs: tuple[str, ...]) -> None:
    """Before the replay, which is long."""
    if report.resolve() in [Path(log).resolve() for log in logs]:
        raise BadInput(f"--report: {report} is the log itself")
    if not os.access(report if report.exists() else report.parent, os.W_OK):
        raise BadInput(f"--report: cannot write {report}: its folder is missing or read-only")


def _as_text(findings: Findings) -> str:
    rows = [
        f"{model:16}{_score(each.ndcg)}  {_share(each.hit_rate)}  {_share(each.coverage)}{each.requests:10,}"
        for model, each in findings.models.items()
    ]
    return "\n".join(
        [
            f"{findings.events:,} events, {findings.users:,} users, {findings.items:,} items",
            "",
            f"{'model':16}{f'NDCG@{LIST_LENGTH}':20}{'hit rate':18}{'coverage':15}{'requests':>10}",
            *rows,
            "",
            findings.standing,
            *findings.verdicts.values(),
            f"Intervals are 95%. Coverage is the share of the items that {findings.coverage_lists:,} lists showed.",
            *_on_repeats(findings),
            *_on_novelty(findings),
            *(_on_ratings(findings.ratings) if findings.ratings else ()),
        ]
    )


def _score(estimate: Estimate) -> str:
    return f"{estimate.value:.4f} +/- {estimate.error:.4f}"


def _share(estimate: Estimate) -> str:
    return f"{estimate.value:6.1%} +/- {estimate.error:<5.1%}"


def _on_repeats(findings: Findings) -> list[str]:
    share = f"{findings.repeated_share:.0%} of what users took up, they had had before"
    if findings.repeats:
        return [f"{share}, and that counts too."]
    return [f"{share}. That earns nothing here: --repeats counts it."] if findings.leaves_out_many_repeats else []


def _on_novelty(findings: Findings) -> list[str]:
    rows = [
        f"{each.novelty:<16g}{_score(each.ndcg)}  {_share(each.coverage)}  {_share(each.top_item_share)}".rstrip()
        for each in findings.novelty
    ]
    return [
        "",
        f"{'novelty':16}{f'NDCG@{LIST_LENGTH}':20}{'coverage':18}top item",
        *rows,
        "",
        f"The default list with the option novelty, on {findings.requests:,} lists. "
        "Top item is the share that held the most shown item.",
    ]


def _on_ratings(ratings: Ratings) -> list[str]:
    rows = [
        f"{name:16}{_score(rmse)}{ratings.judged:10,}"
        for name, rmse in (("predict", ratings.rmse), ("item-mean", ratings.item_mean_rmse))
    ]
    return ["", f"{'predictor':16}{'RMSE':17}{'ratings':>10}", *rows, "", ratings.verdict]
