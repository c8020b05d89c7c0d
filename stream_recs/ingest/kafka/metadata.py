"""Kafka's Metadata request: each topic's id, and the leaders of its partitions."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from aiokafka import errors
from kafka.protocol.metadata import MetadataRequest, MetadataResponse

from stream_recs.ingest.kafka.protocol import Negotiated

NO_ID = "00" * 16  # of every topic, on brokers from before Kafka 2.8
NO_LEADER = -1


class Leader(NamedTuple):
    node: int
    epoch: int  # it grows with each election
    in_sync: frozenset[int]


class TopicState(NamedTuple):
    """A topic as one broker knows it. One that is deleted and made again gets another id."""

    error: int
    id: str | None  # None if there is an error
    leaders: dict[int, Leader]  # by partition

    @property
    def is_denied(self) -> bool:
        return errors.for_code(self.error) is errors.TopicAuthorizationFailedError


def metadata_request(names: Iterable[str], auto_create: bool = False) -> Negotiated:
    topics = [MetadataRequest.MetadataRequestTopic(name=name) for name in names]
    request = MetadataRequest(topics=topics, allow_auto_topic_creation=auto_create)
    return Negotiated(request, MetadataResponse, 4, 10)  # before version 4, asking about a topic may create it


def topic_states(reply: Any) -> dict[str, TopicState]:
    return {topic.name: _state(topic) for topic in reply.topics}


def _state(topic: Any) -> TopicState:
    leaders = {
        each.partition_index: Leader(each.leader_id, each.leader_epoch, frozenset(each.isr_nodes))
        for each in topic.partitions
    }
    id = topic.topic_id.hex if topic.topic_id else NO_ID
    return TopicState(topic.error_code, None if topic.error_code else id, leaders)
