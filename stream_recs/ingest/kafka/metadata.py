"""Kafka's Metadata request at version 10, the first that gives a topic's id. aiokafka stops at version 5."""

from collections.abc import Iterable
from io import BytesIO
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema, TaggedFields

NO_ID = "00" * 16
NO_LEADER = -1


class Leader(NamedTuple):
    node: int
    epoch: int | None  # it grows with each election
    in_sync: frozenset[int]


class TopicState(NamedTuple):
    """A topic as one broker knows it. One that is deleted and made again gets another id."""

    error: int
    id: str | None  # None if there is an error
    leaders: dict[int, Leader]  # by partition

    @property
    def is_denied(self) -> bool:
        return errors.for_code(self.error) is errors.TopicAuthorizationFailedError


def topic_states(reply: Any) -> dict[str, TopicState]:
    return {
        topic["topic"]: TopicState(
            topic["error_code"],
            None if topic["error_code"] else topic.get("id", NO_ID),
            {
                each["partition"]: Leader(each["leader"], each.get("leader_epoch"), frozenset(each["isr"]))
                for each in topic["partitions"]
            },
        )
        for topic in reply.to_object()["topics"]
    }


class _Uuid:
    encode = staticmethod(bytes.fromhex)

    @staticmethod
    def decode(data: BytesIO) -> str:
        return data.read(16).hex()


_TEXT, _NODES, _TAGS = CompactString("utf-8"), CompactArray(Int32), ("tags", TaggedFields)
_BROKERS = CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)
_PARTITIONS = CompactArray(
    ("error_code", Int16),
    ("partition", Int32),
    ("leader", Int32),
    ("leader_epoch", Int32),
    ("replicas", _NODES),
    ("isr", _NODES),
    ("offline", _NODES),
    _TAGS,
)
_TOPICS = CompactArray(
    ("error_code", Int16),
    ("topic", _TEXT),
    ("id", _Uuid),
    ("is_internal", Boolean),
    ("partitions", _PARTITIONS),
    ("operations", Int32),
    _TAGS,
)


class _ResponseV10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _BROKERS),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("operations", Int32),
        _TAGS,
    )


class _RequestV10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _ResponseV10
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _Uuid), ("topic", _TEXT), _TAGS)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_operations", Boolean),
        ("include_topic_operations", Boolean),
        _TAGS,
    )


class DescribeTopics(Request[MetadataRequest_v4 | _RequestV10]):  # type: ignore[misc]
    """A broker from before Kafka 2.8 is asked in version 4, and gives no ids."""

    API_KEY = 3

    def __init__(self, topics: Iterable[str], auto_create: bool = False) -> None:
        self._topics, self._auto_create = list(topics), auto_create

    def build(self, version: Any) -> Any:
        if version is MetadataRequest_v4:
            return version(self._topics, self._auto_create)
        return version([(NO_ID, topic, {}) for topic in self._topics], self._auto_create, False, False, {})
