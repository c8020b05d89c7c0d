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
from stream_recs.engine.entry import Entry, decode
from stream_recs.engine.replica import Replica
from stream_recs.errors import StreamRecsError
from stream_recs.evaluate.measures import Z_95, mean, ndcg
from stream_recs.evaluate.protocol import LIST_LENGTH, MIN_REQUESTS, Request, plan_requests
from stream_recs.evaluate.replay import Feed
from stream_recs.ingest.files import Columns
from stream_recs.models import evidence
from stream_recs.models.arrays import Array, best_first
from stream_recs.models.audiences import VISIT_GAP as VISIT
from stream_recs.models.blend import SIGNALS
from stream_recs.models.popularity import DAY, OPENING, SPANS
from stream_recs.settings import Settings
from stream_recs.store import journal, people
from stream_recs.store.head import current_head

HISTORY = 0.8


def _votes(spans: Sequence[str]) -> list[str]:
    return [f"{votes}, {span}" for votes in ("votes", "many votes") for span in spans]


NEAR, FAR = SIGNALS[:4], SIGNALS[4 : evidence.PEARSON]
LIFTS = SIGNALS[evidence.NEXT_LIFT], SIGNALS[evidence.USERS_LIFT]
GROUPS: dict[str, Sequence[str]] = {
    "near co-occurrence": NEAR,
    "far co-occurrence": FAR,
    "the two lifts": LIFTS,
    "all three of those": NEAR + FAR + LIFTS,
    "Pearson": [SIGNALS[evidence.PEARSON]],
    "latent factors": [SIGNALS[evidence.LFM]],
    "fame": [SIGNALS[evidence.FAME]],
    "half-lives under a day": _votes([span for span, seconds in SPANS.items() if seconds < DAY]),
    "half-lives of a day and more": _votes([span for span, seconds in SPANS.items() if seconds >= DAY]),
    "first-of-a-visit votes": _votes(list(SPANS)[OPENING:]),
    '"many votes"': [f"many votes, {span}" for span in SPANS],
}


class Question(NamedTuple):
    request: Request
    news: list[Entry]  # the journal since the previous question
    touches: Array  # the user's profile at that moment


def without(settings: Settings, signals: Sequence[str]) -> Replica:
    """A weight of 0 that is beyond doubt never moves, and the others are learned around it."""
    replica = Replica(settings)
    blend, off = replica.models.blend, [SIGNALS.index(signal) for signal in signals]
    blend.weights[:, off] = blend.first_doubt[:, off] = blend.doubt[:, off] = blend.doubt[:, :, off] = 0
    return replica


def with_first_weights(settings: Settings) -> Replica:
    replica = Replica(settings)
    replica.models.blend.first_doubt[:] = replica.models.blend.doubt[:] = 0
    return replica


def with_negatives(settings: Settings, ratio: float, hot_share: float) -> Replica:
    replica = Replica(settings.model_copy(update={"negative_ratio": ratio}))
    state = replica.models.state
    replica.models.state = state._replace(factors=state.factors._replace(hot_share=hot_share))
    return replica


def by_blend(replica: Replica, touches: Array) -> Array:
    if not len(touches):
        return _trending(replica)
    picks, lengths, _ = replica.models.blend_lists(
        replica.trail_of(touches), np.array([0, len(touches)]), np.zeros(1, bool)
    )
    visiting, returning = np.split(picks["item"], lengths[0, :1])
    return visiting if replica.registry.clock - touches["ts"][-1] < VISIT else returning


def by_factors(replica: Replica, touches: Array) -> Array:
    if not len(touches):
        return _trending(replica)
    items, scores = replica.models.factor_scores(replica.trail_of(touches), replica.settings.lfm_popularity)
    best: Array = items[best_first(scores, LIST_LENGTH + len(touches))]
    return best


def _trending(replica: Replica) -> Array:
    return {audience: items for audience, items, *_ in replica.models.hot_lists(LIST_LENGTH, {})}["stranger"]


Variant = tuple[str, Replica, Callable[[Replica, Array], Array]]


def blend_variants(settings: Settings) -> Iterator[Variant]:
    yield "blend", Replica(settings), by_blend
    for group, signals in GROUPS.items():
        yield f"without {group}", without(settings, signals), by_blend
    yield "weights never learned", with_first_weights(settings), by_blend


def factor_variants(settings: Settings) -> Iterator[Variant]:
    yield "lfm, 1 hot negative", with_negatives(settings, 1, 1.0), by_factors
    yield "1 uniform negative", with_negatives(settings, 1, 0.0), by_factors
    for ratio in (0.5, 4):
        yield f"{ratio} hot negatives", with_negatives(settings, ratio, 1.0), by_factors


def record(path: Path, settings: Settings, most: int) -> list[Question]:
    questions, read = [], 0
    with (
        open_sources([str(path)], settings, Columns({}, None, None)) as sources,
        Recommender.throwaway(settings) as recs,
        patch.object(journal, "OVERLAP", 2**62),  # or a snapshot could trim entries that are yet to be read
    ):
        feed = Feed(recs, sources, lambda _: None)
        for request in plan_requests(sources, settings, HISTORY, most).requests:
            feed.learn_before(request.ts)
            head = current_head(recs.store)
            news = list(map(decode, journal.entries(recs.store, read, head)))
            questions.append(Question(request, news, people.profile(recs.store, request.user)))
            read = head.commit
    return questions


def gains(replica: Replica, rank: Callable[[Replica, Array], Array], questions: Sequence[Question]) -> Array:
    """The NDCG of each answer."""
    scores = []
    for request, news, touches in questions:
        for entry in news:
            replica.accept(entry)
        replica.train()
        touched = set(touches["item"].tolist())
        fresh = [item for item in rank(replica, touches).tolist() if item not in touched]
        scores.append(ndcg([replica.registry.names[item] or "" for item in fresh[:LIST_LENGTH]], request.wanted))
    return np.array(scores)


def column(variants: Iterator[Variant], questions: Sequence[Question]) -> dict[str, str]:
    """The first variant's score, then each other's paired difference from it."""
    users = [question.request.user for question in questions]
    (first, baseline), *others = ((name, gains(replica, rank, questions)) for name, replica, rank in variants)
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
                questions = record(log.path, settings, requests)
                blend[log.name] = column(blend_variants(settings), questions)
                factors[log.name] = column(factor_variants(settings), questions)
    except StreamRecsError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"{table(blend)}\n{table(factors)}", nl=False)


if __name__ == "__main__":
    main(prog_name="python -m bench.signals")
