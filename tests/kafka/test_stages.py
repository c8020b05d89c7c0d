"""What the worker's stages rely on."""

import asyncio
import json

from stream_recs.agents.backlog import take_poll
from stream_recs.agents.feed import Assignment, Feed
from stream_recs.agents.fetcher import Fetcher
from stream_recs.agents.learner import Learner
from stream_recs.agents.partition import Partition
from stream_recs.engine.metrics import WriterMetrics
from stream_recs.ingest.batch import MAX_BATCH_EVENTS
from stream_recs.ingest.kafka.topics import Topics
from tests.kafka.stack import clicks


def test_with_no_backlog_a_poll_has_all_that_came_while_the_last_was_learned(stack, monkeypatch):
    monkeypatch.setattr("stream_recs.agents.fetcher.CHECK_LEADER_AFTER", float("inf"))
    for role in ("clicks", "ratings", "items"):
        stack.create_topic(role, 1)

    async def poll_after_three_sends():
        async with Topics(stack.recs.settings) as topics, Fetcher(topics) as fetcher:
            feed, assignment = Feed(fetcher, stack.recs.store), Assignment(frozenset({(stack.topic("clicks"), 0)}))
            learner = Learner(stack.recs, WriterMetrics(stack.recs.engine, "worker"))
            stack.send("clicks", clicks(1))
            while not (first := await feed.poll(assignment)).messages:
                pass
            async for decoded in learner.decode(first):
                for _ in range(3):
                    await asyncio.to_thread(stack.send, "clicks", clicks(1))
                assert await learner.commit(decoded)
            return await feed.poll(assignment, wait=60)

    assert [message.offset for message in asyncio.run(poll_after_three_sends()).messages] == [1, 2, 3]


def test_the_rest_of_a_poll_is_dropped_after_a_batch_that_is_not_committed(mock_stack):
    count = 3 * MAX_BATCH_EVENTS
    partition = Partition("topic", "id", 0, end=count)
    partition.add([(offset, 1, json.dumps(event).encode()) for offset, event in enumerate(clicks(count))], count)

    async def decode_without_committing():
        learner = Learner(mock_stack.recs, WriterMetrics(mock_stack.recs.engine, "worker"))
        return [decoded async for decoded in learner.decode(take_poll([partition]))]

    (only,) = asyncio.run(decode_without_committing())
    assert not only.ends_poll
