"""Waits that must end, however slow a broker is or however often the offsets move."""

import asyncio
from itertools import count

import aiokafka.client
from confluent_kafka import Producer

from stream_recs.agents.feed import Assignment, Feed
from stream_recs.agents.fetcher import Fetcher
from stream_recs.ingest.kafka.topics import ALL_ANSWER_WITHIN, Topics, input_topics
from stream_recs.settings import Settings


def test_every_broker_is_reached_though_connecting_takes_longer_than_any_one_question_waits(monkeypatch):
    host = Producer({"test.mock.num.brokers": 3, "log_level": 0})
    broker, *_ = host.list_topics(timeout=30).brokers.values()
    settings, connect = Settings(kafka=f"{broker.host}:{broker.port}"), aiokafka.client.create_conn

    async def connect_slowly(*arguments, **options):
        await asyncio.sleep(ALL_ANSWER_WITHIN * 1.2)
        return await connect(*arguments, **options)

    async def brokers_that_answer():
        async with Topics(settings) as topics:
            monkeypatch.setattr(aiokafka.client, "create_conn", connect_slowly)
            return max([len(await topics.describe_everywhere(input_topics(settings))) for _ in range(10)])

    assert asyncio.run(brokers_that_answer()) == 3


def test_the_feed_returns_for_a_new_assignment_while_another_worker_moves_the_offsets_of_its_old_one(
    stack, monkeypatch
):
    stack.create_topic("clicks", 1)

    async def read():
        async with Topics(stack.recs.settings) as topics, Fetcher(topics) as fetcher:
            feed, old = Feed(fetcher, stack.recs.store), Assignment(frozenset({(stack.topic("clicks"), 0)}))
            while not fetcher.partitions:
                await feed.poll(old)
            source, moving = fetcher.partitions[0].source, count(1)
            monkeypatch.setattr("stream_recs.store.offsets.stored_offsets", lambda *_: {source: next(moving)})
            await feed.poll(old)
            await feed.poll(Assignment(frozenset(), generation=1))
            return fetcher.partitions

    assert asyncio.run(asyncio.wait_for(read(), 60)) == []
