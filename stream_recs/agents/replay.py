"""Learns the topics up to their end, with no consumer group."""

import asyncio
import time
from collections.abc import Callable

from stream_recs.agents.backlog import Poll
from stream_recs.agents.feed import Assignment, Feed
from stream_recs.agents.fetcher import Fetcher
from stream_recs.agents.learner import Learner
from stream_recs.engine.metrics import WriterMetrics
from stream_recs.errors import BadInput, RegistryUnavailable
from stream_recs.ingest.kafka.failures import PATIENCE
from stream_recs.ingest.kafka.topics import Topics, input_topics
from stream_recs.recommender import Recommender

RETRY_AFTER = 0.5  # seconds


async def replay(recs: Recommender, show_percent: Callable[[int], None]) -> None:
    """It leaves offsets in Redis as a worker does, so it resumes if run again, and workers go on from its end.

    If a partition stays unreadable, it learns the others and then raises. It waits as long for a schema registry.
    """
    async with Topics(recs.settings) as topics, Fetcher(topics) as fetcher:
        assignment = await _all_partitions(topics)
        feed, learner = Feed(fetcher, recs.store), Learner(recs, WriterMetrics(recs.engine, "replay"))
        read, read_at = 0, time.monotonic()
        while True:
            poll = await feed.poll(assignment)
            count = len(poll.messages)
            if not await _learn(learner, poll):
                continue
            if count:
                read, read_at = read + count, time.monotonic()
            show_percent(100 * read // (read + poll.lag + poll.unreadable_lag or 1))
            if not poll.lag and (not poll.error or time.monotonic() > read_at + PATIENCE):
                break
        while learner.needs_maintenance:
            await learner.refresh()
        if poll.error:
            raise poll.error


async def _learn(learner: Learner, poll: Poll) -> bool:
    """The worker's stages, in turn. False if another writer has moved the offsets, so the feed must rewind."""
    if not poll.messages:
        await learner.refresh_when_idle(poll)
    learned_at = time.monotonic()
    while poll.messages:
        try:
            async for decoded in learner.decode(poll):
                if not await learner.commit(decoded):
                    return False
                await learner.refresh_after(decoded)
                learned_at = time.monotonic()
        except RegistryUnavailable:
            if time.monotonic() > learned_at + PATIENCE:
                raise
            await asyncio.sleep(RETRY_AFTER)
    return True


async def _all_partitions(topics: Topics) -> Assignment:
    states = await topics.describe(input_topics(topics.settings))
    if denied := [name for name, state in states.items() if state.is_denied]:
        raise topics.denial("Read", denied)
    if missing := sorted(name for name, state in states.items() if state.error):
        raise BadInput(f"Kafka at {topics.settings.kafka} has no topic {', '.join(missing)}: check --namespace")
    return Assignment(frozenset((name, number) for name, state in states.items() for number in state.leaders))
