"""Learns the topics up to their end, with no consumer group."""

from collections.abc import Callable

from aiokafka import TopicPartition

from stream_recs.agents.feed import Feed, new_consumer
from stream_recs.agents.learner import Learner
from stream_recs.errors import BadInput
from stream_recs.kafka.client import explained
from stream_recs.kafka.topics import Topics, input_topics
from stream_recs.metrics import WriterMetrics
from stream_recs.recommender import Recommender


async def replay(recs: Recommender, show_percent: Callable[[int], None]) -> None:
    """It leaves offsets in Redis as a worker does, so it resumes if run again, and workers go on from its end."""
    settings, names = recs.settings, input_topics(recs.settings)
    async with Topics(settings) as topics:
        counts = await topics.partition_counts(names)
        if missing := [name for name in names if name not in counts]:
            raise BadInput(f"Kafka at {settings.kafka} has no topic {', '.join(missing)}: check --namespace")
        consumer, learner, read = new_consumer(settings), Learner(recs, WriterMetrics(recs, "replay")), 0
        try:
            async with explained(settings):
                await consumer.start()
            consumer.assign([TopicPartition(name, number) for name in names for number in range(counts[name])])
            feed = Feed(consumer, topics, recs.store)
            while True:
                await learner.learn(fetch := await feed.next())
                read += len(fetch.messages)
                show_percent(100 * read // (read + fetch.lag or 1))
                if not fetch.lag:
                    break
            while learner.has_upkeep:
                await learner.refresh()
        finally:
            await consumer.stop()
