"""Learns the topics up to their end, with no consumer group."""

import time
from collections.abc import Callable

from stream_recs.agents.feed import Assignment, Feed
from stream_recs.agents.fetcher import Fetcher
from stream_recs.agents.learner import Learner
from stream_recs.engine.metrics import WriterMetrics
from stream_recs.errors import BadInput
from stream_recs.ingest.kafka.client import PATIENCE
from stream_recs.ingest.kafka.topics import Topics, input_topics
from stream_recs.recommender import Recommender


async def replay(recs: Recommender, show_percent: Callable[[int], None]) -> None:
    """It leaves offsets in Redis as a worker does, so it resumes if run again, and workers go on from its end.

    If a partition stays away, it learns the others and then raises.
    """
    async with Topics(recs.settings) as topics, Fetcher(topics) as fetcher:
        assignment = await _all_partitions(topics)
        feed, learner = Feed(fetcher, recs.store), Learner(recs, WriterMetrics(recs.engine, "replay"))
        read, read_at = 0, time.monotonic()
        while True:
            fetch = await feed.next(assignment)
            if await learner.learn(fetch) < len(fetch.messages):  # Redis is not where the feed thought
                continue
            if fetch.messages:
                read, read_at = read + len(fetch.messages), time.monotonic()
            show_percent(100 * read // (read + fetch.lag + fetch.out_of_reach or 1))
            if not fetch.lag and (not fetch.outage or time.monotonic() > read_at + PATIENCE):
                break
        while learner.has_upkeep:
            await learner.refresh()
        if fetch.outage:
            raise fetch.outage


async def _all_partitions(topics: Topics) -> Assignment:
    states = await topics.describe(input_topics(topics.settings))
    if denied := [name for name, state in states.items() if state.is_denied]:
        raise topics.denial("Read", denied)
    if missing := sorted(name for name, state in states.items() if state.error):
        raise BadInput(f"Kafka at {topics.settings.kafka} has no topic {', '.join(missing)}: check --namespace")
    return Assignment(frozenset((name, number) for name, state in states.items() for number in state.leaders))
