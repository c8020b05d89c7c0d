"""Kafka Connect's envelope."""

import json

import pytest

from stream_recs.ingest.batch import Batch
from stream_recs.ingest.schemas.connect import unwrapped
from stream_recs.settings import Settings

CLICK, ISO = {"user": "u1", "item": "a7"}, "2020-10-05T03:31:00Z"
DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}


def struct(**fields):
    return {"type": "struct", "fields": [schema | {"field": name} for name, schema in fields.items()]}


def batch_of(schema, payload):
    (batch := Batch(Settings())).add_json(json.dumps({"schema": schema, "payload": payload}).encode(), "test")
    return batch


@pytest.mark.parametrize(
    ("schema", "payload"),
    [
        (struct(user={"type": "string"}, item={"type": "string"}), CLICK),
        (None, CLICK),
        ({"type": "string"}, json.dumps(CLICK)),
    ],
)
def test_the_payload_is_the_event(schema, payload):
    assert batch_of(schema, payload).interactions.items == ["a7"]


@pytest.mark.parametrize(
    ("schema", "sent", "expected"),
    [
        ({"type": "int64", "name": "org.apache.kafka.connect.data.Timestamp"}, 1601868660 * 10**3, ISO),
        ({"type": "int64", "name": "io.debezium.time.MicroTimestamp"}, 1601868660 * 10**6, ISO),
        ({"type": "int64", "name": "io.debezium.time.NanoTimestamp"}, 1601868660 * 10**9, ISO),
        ({"type": "string", "name": "io.debezium.time.ZonedTimestamp"}, ISO, ISO),
        ({"type": "int32", "name": "org.apache.kafka.connect.data.Date"}, 18540, "2020-10-05"),
        (DECIMAL, "+x4=", -12.5),
        (DECIMAL, 12.5, 12.5),
        ({"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"}, {"scale": 0, "value": "Bw=="}, 7),
        ({"type": "bytes"}, "YTc=", "a7"),
        ({"type": "array", "items": DECIMAL}, ["BOI=", None], [12.5, None]),
        ({"type": "map", "values": DECIMAL}, [[1, "BOI="]], {"1": 12.5}),
    ],
)
def test_logical_types_at_any_depth(schema, sent, expected):
    envelope = {"schema": struct(after=struct(field=schema)), "payload": {"before": None, "after": {"field": sent}}}
    assert unwrapped(envelope) == {"after": {"field": expected}}


def test_a_null_clears_only_where_there_is_no_schema():
    payload = {"kind": "item", "item": "a7", "title": None}
    (with_schema,), (without,) = (batch_of(each, payload).instructions for each in (struct(title={}), None))
    assert without.event.model_fields_set - with_schema.event.model_fields_set == {"title"}


@pytest.mark.parametrize("schema", [None, struct()])
def test_a_null_payload_is_skipped(schema):
    assert batch_of(schema, None).skipped == [0]


@pytest.mark.parametrize(
    ("schema", "payload"),
    [
        (None, "not JSON"),
        (None, 7),
        (struct(), [1]),
        ({"type": "struct", "fields": 7}, CLICK),
        (struct(user=DECIMAL | {"parameters": {"scale": "-999999999"}}), {"user": "AQ=="}),
        (struct(user=DECIMAL | {"parameters": {"scale": 1e999}}), {"user": "AQ=="}),
    ],
)
def test_a_bad_envelope_is_rejected(schema, payload):
    assert "Kafka Connect envelope" in batch_of(schema, payload).rejects[0].reason


@pytest.mark.parametrize("other", [CLICK | {"schema": None, "payload": {}}, {"schema": "iglu:a/b", "payload": {}}])
def test_what_only_looks_like_an_envelope_is_left_alone(other):
    assert unwrapped(other) is other
