"""The order in which a backlog is learned."""

from hypothesis import given, settings
from hypothesis import strategies as st

from stream_recs.agents.backlog import take_poll
from stream_recs.agents.partition import Partition


def drain(logs, chunk):
    """Read each partition's record times `chunk` at a time, as the feed does, and return the messages as taken."""
    partitions = [Partition("t", "id", number, end=len(log), is_answered=True) for number, log in enumerate(logs)]
    taken = []
    while any(partition.lag for partition in partitions):
        for partition, log in zip(partitions, logs, strict=True):
            if not partition.waiting:
                offsets = range(partition.read_to, min(partition.read_to + chunk, len(log)))
                partition.add([(offset, log[offset], b"") for offset in offsets], offsets.stop)
        poll = take_poll(partitions)
        assert poll.messages
        taken += poll.messages
        assert poll.lag == sum(map(len, logs)) - len(taken)
    return taken


times = st.integers(1, 50) | st.sampled_from([-1, 2**60])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(times, max_size=30), max_size=5), st.integers(1, 10))
def test_each_partition_is_taken_once_and_in_order_whatever_its_clock(logs, chunk):
    taken = drain(logs, chunk)
    for number, log in enumerate(logs):
        assert [message.offset for message in taken if message.partition.number == number] == list(range(len(log)))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(1, 1000), max_size=30).map(sorted), max_size=5), st.integers(1, 10))
def test_no_partition_runs_ahead_of_the_others(logs, chunk):
    sent = [message.sent for message in drain(logs, chunk)]
    assert sent == sorted(sent)
