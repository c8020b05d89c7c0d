"""What each signal adds to the blend, and what the choice of negatives is worth to the factors.

A log is replayed once through a real recommender. Each variant is then a replica that plays the same journal with one
thing changed, so all variants learn the same commits and answer the same requests.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
import numpy as np

from bench.logs import Log
from stream_recs import Recommender
from stream_recs.cli.file_options import open_sources, progress_bar
from stream_recs.engine.replica import Replica
from stream_recs.errors import StreamRecsError
from stream_recs.evaluate.measures import Z_95, mean, ndcg
from stream_recs.evaluate.protocol import LIST_LENGTH, MIN_REQUESTS, Request, plan_requests
from stream_recs.evaluate.replay import Feed
from stream_recs.ingest.files import Columns
from stream_recs.models import blend as blending
from stream_recs.models import signals
from stream_recs.models.arrays import Array, best_first
from stream_recs.models.audiences import STRANGER, VISIT_GAP
from stream_recs.models.popularity import DAY, HALF_LIVES, HalfLife
from stream_recs.models.signals import lifts, neighbours
from stream_recs.settings import Settings
from stream_recs.store import journal, profiles
from stream_recs.store.head import current_head
from stream_recs.store.journal import JournalEntry

HISTORY = 0.8


def _counts(chosen: Callable[[HalfLife], bool], prefixes: Sequence[str] = ("votes", "many votes")) -> list[str]:
    return [f"{prefix}, {half_life.name}" for prefix in prefixes for half_life in filter(chosen, HALF_LIVES)]


NEAR, FAR = (
    [signal.name for signal in neighbours.SIGNALS if signal.family == family]
    for family in (neighbours.COMES_NEXT, neighbours.SAME_USERS)
)
LIFTS = [signal.name for signal in lifts.SIGNALS]
GROUPS: dict[str, Sequence[str]] = {
    "near co-occurrence": NEAR,
    "far co-occurrence": FAR,
    "the two lifts": LIFTS,
    "all three of those": NEAR + FAR + LIFTS,
    "latent factors": ["latent factors"],
    "same popularity": ["as famous as the user's items"],
    "half-lives under a day": _counts(lambda half_life: half_life.seconds < DAY),
    "half-lives of a day and more": _counts(lambda half_life: half_life.seconds >= DAY),
    "first-of-a-visit counts": _counts(lambda half_life: half_life.first_of_visit),
    '"many votes"': _counts(lambda _: True, ["many votes"]),
}


class Case(NamedTuple):
    request: Request
    news: list[JournalEntry]  # the journal since the previous case
    profile: Array  # the user's profile at that moment


def without(settings: Settings, names: Sequence[str]) -> Replica:
    """These signals' weights are held at 0, and the others are learned around them."""
    replica = Replica(settings)
    replica.models.blend.initial_variance[:, list(map(signals.NAMES.index, names))] = 0
    blending.zero_fixed_weights(replica.models.blend)
    return replica


def with_first_weights(settings: Settings) -> Replica:
    replica = Replica(settings)
    replica.models.blend.initial_variance[:] = replica.models.blend.covariance[:] = 0
    return replica


def with_negatives(settings: Settings, ratio: float, popular_share: float) -> Replica:
    replica = Replica(settings.model_copy(update={"negative_ratio": ratio}))
    state = replica.models.state
    replica.models.state = state._replace(factors=state.factors._replace(popular_share=popular_share))
    return replica


def by_blend(replica: Replica, profile: Array) -> Array:
    if not len(profile):
        return _trending(replica)
    picks, lengths, _ = replica.blend_picks(profile, np.array([0, len(profile)]), np.zeros(1, bool))
    visiting, returning = np.split(picks["item"], lengths[0, :1])
    return visiting if replica.registry.clock.now - profile["ts"][-1] < VISIT_GAP else returning


def by_factors(replica: Replica, profile: Array) -> Array:
    if not len(profile):
        return _trending(replica)
    items, scores = replica.models.factor_scores(replica.sequence_of(profile), replica.settings.lfm_popularity)
    best: Array = items[best_first(scores, LIST_LENGTH + len(profile))]
    return best


def _trending(replica: Replica) -> Array:
    trending: Array = replica.models.hot().items[STRANGER]
    return trending


Variant = tuple[str, Replica, Callable[[Replica, Array], Array]]


def blend_variants(settings: Settings) -> Iterator[Variant]:
    yield "blend", Replica(settings), by_blend
    for group, names in GROUPS.items():
        yield f"without {group}", without(settings, names), by_blend
    yield "weights never learned", with_first_weights(settings), by_blend


def factor_variants(settings: Settings) -> Iterator[Variant]:
    yield "lfm, 1 hot negative", with_negatives(settings, 1, 1.0), by_factors
    yield "1 uniform negative", with_negatives(settings, 1, 0.0), by_factors
    for ratio in (0.5, 4):
        yield f"{ratio} hot negatives", with_negatives(settings, ratio, 1.0), by_factors


def record(path: Path, settings: Settings, most: int) -> list[Case]:
    cases, read = [], 0
    with (
        open_sources([str(path)], settings, Columns({}, None, None)) as sources,
        Recommender.throwaway(settings) as recs,
        patch.object(journal, "OVERLAP", 2**62),  # or a snapshot could trim entries that are yet to be read
    ):
        feed = Feed(recs, sources, lambda _: None)
        for request in plan_requests(sources, settings, HISTORY, most).requests:
            feed.learn_before(request.ts)
            head = current_head(recs.store)
            news = list(journal.entries(recs.store, read, head))
            cases.append(Case(request, news, profiles.read_one(recs.store, request.user)))
            read = head.commit
    return cases


def gains(replica: Replica, rank: Callable[[Replica, Array], Array], cases: Sequence[Case]) -> Array:
    """The NDCG of each answer."""
    scores = []
    for request, news, profile in cases:
        for entry in news:
            replica.accept(entry)
        replica.train()
        scores.append(gain(replica, rank, request, profile))
    return np.array(scores)


def gain(replica: Replica, rank: Callable[[Replica, Array], Array], request: Request, profile: Array) -> float:
    seen = set(profile["item"].tolist())
    fresh = [item for item in rank(replica, profile).tolist() if item not in seen]
    return ndcg([replica.registry.names[item] or "" for item in fresh[:LIST_LENGTH]], request.wanted)


def column(variants: Iterator[Variant], cases: Sequence[Case]) -> dict[str, str]:
    """The first variant's score, then each other's paired difference from it."""
    users = [case.request.user for case in cases]
    (first, baseline), *others = ((name, gains(replica, rank, cases)) for name, replica, rank in variants)
    return {first: cell(users, baseline, False)} | {name: cell(users, own - baseline, True) for name, own in others}


def cell(users: Sequence[str], scores: Array, is_difference: bool) -> str:
    """The mean and its standard error. A difference is bold if its 95% interval leaves out 0."""
    estimate = mean(list(zip(users, scores.tolist(), strict=True)))
    text = f"{estimate.value:{'+' if is_difference else ''}.4f} ± {estimate.error / Z_95:.4f}"
    return f"**{text}**" if is_difference and estimate.is_clear() else text


def table(columns: dict[str, dict[str, str]]) -> str:
    names = next(iter(columns.values()))
    rows = [[name, *(cells[name] for cells in columns.values())] for name in names]
    return "".join(f"| {' | '.join(row)} |\n" for row in [["NDCG@10", *columns], ["---"] * (len(columns) + 1), *rows])


@click.command()
@click.argument(
    "paths", metavar="LOG...", nargs=-1, required=True, type=click.Path(True, dir_okay=False, path_type=Path)
)
@click.option("--requests", default=3000, show_default=True, type=click.IntRange(MIN_REQUESTS), help="For each log.")
def main(paths: tuple[Path, ...], requests: int) -> None:
    """Print two Markdown tables: the blend without each group of signals, and lfm with other negatives.

    A LOG is a CSV file, gzipped or not, with the columns user,item,kind,rating,ts.
    """
    blend, factors = {}, {}
    try:
        for log in [Log.read(path) for path in paths]:
            # Constructed, so that the environment cannot change the defaults.
            settings = Settings.model_construct(rating_min=log.scale[0], rating_max=log.scale[1])
            with progress_bar(log.name, None):
                cases = record(log.path, settings, requests)
                blend[log.name] = column(blend_variants(settings), cases)
                factors[log.name] = column(factor_variants(settings), cases)
    except StreamRecsError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"{table(blend)}\n{table(factors)}", nl=False)


if __name__ == "__main__":
    main(prog_name="python -m bench.signals")
