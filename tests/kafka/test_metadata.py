"""The Metadata request, against another client's view of the same broker."""

import asyncio

import pytest
from aiokafka import errors
from confluent_kafka import TopicCollection

from stream_recs.ingest.kafka.metadata import NO_ID, metadata_request
from stream_recs.ingest.kafka.protocol import Negotiated
from stream_recs.ingest.kafka.topics import Topics
from tests.kafka.servers import wait_until

METADATA = 3  # the request's API key


def describe(stack, role):
    async def ask():
        async with Topics(stack.recs.settings) as topics:
            return (await topics.describe([stack.topic(role)]))[stack.topic(role)]

    return asyncio.run(ask())


def test_a_topics_id_is_the_hex_of_its_uuid_as_the_stored_offsets_have_it(stack):
    stack.create_topic("clicks", 2)
    (answer,) = stack.admin.describe_topics(TopicCollection([stack.topic("clicks")])).values()
    theirs, ours = answer.result(), describe(stack, "clicks")
    halves = theirs.topic_id.get_most_significant_bits(), theirs.topic_id.get_least_significant_bits()
    assert ours.id == "".join(half.to_bytes(8, signed=True).hex() for half in halves)
    assert {number: (leader.node, leader.in_sync) for number, leader in ours.leaders.items()} == {
        each.id: (each.leader.id, {node.id for node in each.isr}) for each in theirs.partitions
    }


@pytest.mark.parametrize("newest", [4, 9])
def test_a_broker_from_before_topic_ids_gives_leaders_and_no_id(stack, monkeypatch, newest):
    prepare = Negotiated.prepare
    monkeypatch.setattr(Negotiated, "prepare", lambda request, _: prepare(request, {METADATA: (0, newest)}))
    stack.create_topic("clicks", 2)
    state = wait_until(lambda: (state := describe(stack, "clicks")).id and state, "the topic is described")
    assert (state.id, set(state.leaders)) == (NO_ID, {0, 1})
    assert describe(stack, "ratings").id is None


@pytest.mark.parametrize("versions", [(0, 3), (11, 13)])
def test_a_broker_with_no_version_in_common_is_refused(versions):
    with pytest.raises(errors.IncompatibleBrokerVersion, match="MetadataRequest"):
        metadata_request(["topic"]).prepare({METADATA: versions})
