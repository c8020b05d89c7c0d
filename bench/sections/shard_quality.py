"""NDCG@10 of the blend at 2,000 moments of a log's last fifth, by the rules of `evaluate`. Each list is ranked from
the models at that moment, and not read from Redis. In the sampled run, `training_rate` is a twentieth of the log's mean
rate, as the default is of the generated stream's.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from bench.logs import Log
from bench.report import Row, Target
from bench.rig import Rig
from bench.sections.shards import RATE, SHARDS
from bench.signals import HISTORY, by_blend, gain
from stream_recs import Recommender
from stream_recs.cli.file_options import open_sources
from stream_recs.evaluate.measures import mean
from stream_recs.evaluate.protocol import Request, plan_requests
from stream_recs.ingest import files
from stream_recs.settings import Settings
from stream_recs.store import profiles
from stream_recs.store.head import current_head

REQUESTS = 2000


class Run(NamedTuple):
    gains: list[float]  # the NDCG of each answer
    training_share: float  # of all interactions


def measure(rig: Rig) -> Iterator[Row]:
    for log in rig.logs:
        settings = Settings.model_construct(rating_min=log.scale[0], rating_max=log.scale[1])
        with open_sources([str(log.path)], settings, files.Columns({}, None, None)) as sources:
            requests = plan_requests(sources, settings, HISTORY, REQUESTS).requests
            sharded = settings.model_copy(update={"shards": SHARDS})
            low_rate = settings.training_rate / RATE * log.events / (log.last_ts - log.first_ts)
            one = replay(sources, settings, requests)
            several = replay(sources, sharded, requests)
            yield from _rows(f"{SHARDS} shards", log, requests, several, one, Target("at least", 0.98, "ratio"))
            sampled = replay(sources, sharded.model_copy(update={"training_rate": low_rate}), requests)
            yield from _rows("Sampled training", log, requests, sampled, one)
            yield Row("Sampled training, interactions that train", log.name, 100 * sampled.training_share, "%")


def replay(sources: Sequence[files.Source], settings: Settings, requests: Sequence[Request]) -> Run:
    gains, log, trained = [], files.Log(sources), 0.0
    with Recommender.throwaway(settings) as recs:
        for request in requests:
            while log.next_time < request.ts:
                log.fill(batch := recs.engine.batch(), before=request.ts)
                trained += current_head(recs.store).training_share * recs.engine.commit(batch).accepted
            with recs.engine.replica() as replica:
                gains.append(gain(replica, by_blend, request, profiles.read_one(recs.store, request.user)))
        return Run(gains, trained / recs.stats().events)


def _rows(
    what: str, log: Log, requests: Sequence[Request], run: Run, one: Run, target: Target | None = None
) -> Iterator[Row]:
    yield Row(what, log.name, fmean(run.gains), "NDCG", ("one shard", fmean(one.gains)), target)
    paired = zip(requests, run.gains, one.gains, strict=True)
    error = mean([(request.user, own - plain) for request, own, plain in paired]).error
    yield Row(f"{what}, half the 95% interval of the difference", log.name, error, "NDCG")
