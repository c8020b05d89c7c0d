"""After a crash, a worker cuts its batches where the shards' offsets differ."""

from stream_recs.agents.backlog import Poll
from stream_recs.agents.learner import _fill
from stream_recs.agents.partition import Message, Partition
from stream_recs.ingest.batch import Batch
from stream_recs.settings import Settings

FIRST, SECOND = Partition("clicks", "id", 0), Partition("clicks", "id", 1)


def batches(offsets, further):
    """Each batch's spans and users, from a poll in which both partitions have records at these offsets."""
    messages = [
        Message(partition, offset, b'{"user": "%d-%d", "item": "a"}' % (partition.number, offset), 1.0, 1.0)
        for offset in offsets
        for partition in (FIRST, SECOND)
    ]
    poll = Poll(messages, {FIRST.source: None, SECOND.source: None}, 0, 0, further={SECOND.source: further})
    while poll.messages:
        _fill(batch := Batch(Settings()), poll)
        yield {int(source[-1]): tuple(span) for source, span in batch.spans.items()}, batch.interactions.users


def test_what_some_shards_have_comes_first_and_alone():
    assert list(batches(range(4), further=[1, 3])) == [
        ({1: (None, 1)}, ["1-0"]),
        ({1: (1, 3)}, ["1-1", "1-2"]),
        ({0: (None, 4), 1: (3, 4)}, ["0-0", "0-1", "0-2", "0-3", "1-3"]),
    ]


def test_a_batch_ends_at_a_shards_offset_though_kafka_has_no_record_there():
    assert list(batches([0, 9], further=[4, 6])) == [
        ({1: (None, 4)}, ["1-0"]),
        ({1: (4, 6)}, []),
        ({0: (None, 10), 1: (6, 10)}, ["0-0", "0-9", "1-9"]),
    ]
