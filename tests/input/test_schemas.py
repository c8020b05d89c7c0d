"""What framed messages are read as. Each test runs on a stand-in for Confluent's registry, and on Apicurio's."""

import json
import tracemalloc
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from scripts import registry as apicurio
from stream_recs.ingest.batch import Batch
from stream_recs.ingest.messages import read_message
from stream_recs.settings import Settings
from tests.input.registries import Serializers, StandIn, message_classes, record

AT, ISO = datetime(2020, 10, 5, 3, 31, tzinfo=UTC), "2020-10-05T03:31:00Z"
ID = UUID(int=2**127 + 7)

IMPORTED = {
    "shop/line.proto": 'syntax = "proto3"; package shop; message Line { int64 sku = 1; repeated string tags = 2; }'
}
SHOP = """
syntax = "proto3";
package shop;
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/money.proto";
import "shop/line.proto";

enum EventKind { EVENT_KIND_UNSPECIFIED = 0; EVENT_KIND_PURCHASE = 1; EVENT_KIND_ITEM = 2; }
message Event {
  int64 user_id = 1;
  string item = 2;
  EventKind kind = 3;
  optional double rating = 4;
  google.protobuf.Timestamp ts = 5;
  google.protobuf.BoolValue hidden = 6;
  string title = 7;
  repeated string tags = 8;
  double boost = 9;
}
message Visit {
  enum Kind { VIEW = 0; CART = 1; }
  string user = 1;
  string item = 2;
  Kind kind = 3;
}
message Order {
  map<string, Line> by_shelf = 1;
  message Note { string text = 1; }
  message Payment { bytes token = 1; oneof means { string card = 2; int32 voucher = 3; } }
  repeated Line lines = 2;
  google.type.Money total = 3;
  confluent.type.Decimal tax = 4 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];
  google.protobuf.Struct extra = 5;
}
"""


@pytest.fixture(scope="module", params=["stand-in", "apicurio"])
def url(request, need):
    if request.param == "apicurio":
        need(apicurio.installed(), "Java and `python -m scripts.registry install`")
    with apicurio.Apicurio() if request.param == "apicurio" else StandIn() as registry:
        yield registry.url


@pytest.fixture(scope="module")
def write(url):
    return Serializers(url)


@pytest.fixture(scope="module")
def read(url):
    return partial(read_message, settings=Settings(schema_registry_url=url))


@pytest.fixture(scope="module")
def shop(write):
    classes = message_classes(SHOP, IMPORTED)
    return lambda name: write.protobuf(classes(f"shop.{name}"))


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name} | more


def test_avro_types(write, read):
    types = {
        "long": ("long", 2**63 - 1, 2**63 - 1),
        "enum": ({"type": "enum", "name": "Kind", "symbols": ["VIEW", "CART"]}, "CART", "CART"),
        "union": (["null", "long", "string"], "7", "7"),
        "millis": (["null", logical("long", "timestamp-millis")], AT, ISO),
        "micros": (logical("long", "timestamp-micros"), AT, ISO),
        "nanos": (logical("long", "timestamp-nanos"), int(AT.timestamp()) * 10**9, ISO),
        "local": (logical("long", "local-timestamp-millis"), AT.replace(tzinfo=None), ISO),
        "never": (logical("long", "timestamp-millis"), 2**63 - 1, "9999-12-31T23:59:59Z"),
        "date": (logical("int", "date"), date(2020, 10, 5), "2020-10-05"),
        "clock": (logical("int", "time-millis"), 1000, 1000),
        "price": (logical("bytes", "decimal", precision=6, scale=2), Decimal("-12.50"), -12.5),
        "numeric_id": (logical("fixed", "decimal", name="N", size=12, precision=25), Decimal(10**24 + 1), 10**24 + 1),
        "uuid": (logical("string", "uuid"), ID, str(ID)),
        "fixed_uuid": (logical("fixed", "uuid", name="U", size=16), ID.bytes, str(ID)),
        "bytes": ({"type": "array", "items": "bytes"}, [b"sku-7", b"\x00\xff"], ["sku-7", "00ff"]),
        "map": ({"type": "map", "values": ["null", "double"]}, {"a": 1.5, "b": None}, {"a": 1.5, "b": None}),
        "debezium": ({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}, 1601868660 * 10**6, ISO),
        "variable": (
            record("V", scale="int", value="bytes") | {"connect.name": "io.debezium.data.VariableScaleDecimal"},
            {"scale": 1, "value": b"A"},
            6.5,
        ),
    }
    schema, sent, expected = ({name: row[column] for name, row in types.items()} for column in range(3))
    assert read(write.avro(record(**schema))(sent)) == expected


def test_avro_references_and_a_union_of_records(write, read):
    references = {
        "shop.Sku": record("shop.Sku", code="string", colour=["null", "string"]),
        "shop.Line": record("shop.Line", sku="shop.Sku", at=logical("long", "timestamp-millis")),
    }
    serialize = write.avro(["shop.Line", record("Order", lines={"type": "array", "items": "shop.Line"})], references)
    line, expected = {"sku": {"code": "a7", "colour": None}, "at": AT}, {"sku": {"code": "a7"}, "at": ISO}
    assert (read(serialize(line)), read(serialize({"lines": [line]}))) == (expected, {"lines": [expected]})


def test_json_schema_keeps_its_nulls_and_arrays(write, read):
    events = [{"kind": "item", "item": "a7", "title": None}, {"user": 7, "item": "a7"}]
    assert read(write.json()(events)) == events


def test_protobuf_leaves_out_what_is_not_set(shop, read):
    event = shop("Event")
    assert read(event(user_id=2**63 - 1, item="a7")) == {"user_id": 2**63 - 1, "item": "a7"}
    assert read(event(rating=0, hidden={"value": False}, ts={})) == {"rating": 0, "hidden": False}
    assert read(event(kind=1, ts=AT, tags=["a"])) == {"kind": "PURCHASE", "ts": ISO, "tags": ["a"]}
    assert read(event(kind=9)) == {"kind": 9}


def test_an_enums_first_value_is_not_lost(shop, read):
    assert read(shop("Visit")(user="u1", item="a7")) == {"user": "u1", "item": "a7", "kind": "VIEW"}


def test_protobuf_references_nesting_and_well_known_types(shop, read):
    order = shop("Order")(
        by_shelf={"top": {"sku": 1}},
        lines=[{"sku": 7, "tags": ["a"]}],
        total={"units": 12, "nanos": 500_000_000},
        tax={"value": (250).to_bytes(2), "scale": 2},
        extra={"gift": [True, None]},
    )
    lines = {"by_shelf": {"top": {"sku": 1}}, "lines": [{"sku": 7, "tags": ["a"]}]}
    assert read(order) == lines | {"total": 12.5, "tax": 2.5, "extra": {"gift": [True, None]}}
    assert read(shop("Order.Note")(text="hi")) == {"text": "hi"}
    assert read(shop("Order.Payment")(token=b"\xff", voucher=0)) == {"token": "ff", "voucher": 0}


def test_protobuf_registered_as_text(write, read):
    outer = "message Order { map<string, Line> lines = 1; message A { Line a = 1; } message B { Line b = 1; } }"
    frame = write.register("PROTOBUF", f'syntax = "proto3"; package shop; import "shop/line.proto"; {outer}', IMPORTED)
    second_in_first, line = bytes([4, 0, 2]), b"\x0a\x02\x08\x07"
    assert read(frame + second_in_first + line) == {"b": {"sku": 7}}
    with pytest.raises(ValueError, match=r"no message at the indexes \[5\]"):
        read(frame + bytes([2, 10]) + line)


def test_an_update_keeps_what_it_does_not_set(write, shop, url, open_recs):
    recs = open_recs(schema_registry_url=url)
    optional = {"title": ["null", "string"], "hidden": ["null", "boolean"], "boost": ["null", "double"]}
    avro = write.avro(record(kind="string", item="string", **optional))
    recs.learn([{"kind": "item", "item": "a7", "title": "Grinder"}, {"kind": "item", "item": "a9", "hidden": True}])
    batch = recs.engine.batch()
    for item in ("a7", "a9"):
        batch.add_json(avro({"kind": "item", "item": item, "boost": 2.0}), "avro")
        batch.add_json(shop("Event")(kind=2, item=item, boost=3), "protobuf")
        batch.add_json(shop("Event")(user_id=1, item=item), "protobuf")
    assert (batch.interactions.kinds, batch.interactions.ratings) == (["click"] * 2, [None] * 2)
    assert recs.engine.commit(batch).accepted == 6
    recs.learn([])
    assert [(entry.item, entry.title) for entry in recs.popular()] == [("a7", "Grinder")]


def test_bytes_that_do_not_fit_are_rejected(write, shop, url):
    avro, protobuf = (
        write.avro(record(user="string", item="string"))({"user": "u", "item": "i"}),
        shop("Visit")(user="u"),
    )
    bad = {
        avro[:-1]: "cannot be read with schema",
        avro + b"\0": "bytes to spare",
        protobuf[:-1]: "cannot be read with schema",
        protobuf[:5]: "does not start with message indexes",
        write.json()({})[:-1]: "EOF",
        b"\0\0\0\x27\x0f": "the schema registry has no schema 9999",
        b"\0\xff\xff\xff\xff": "no schema registry has",
    }
    batch = Batch(Settings(schema_registry_url=url))
    for message in bad:
        batch.add_json(message, "test")
    assert [reject.payload for reject in batch.rejects if bad[reject.payload] in reject.reason] == list(bad)


def test_any_payload_is_learned_or_rejected(write, shop, url):
    schema = record(user=["null", "bytes"], ts=logical("long", "timestamp-micros"), next=["null", "Event"])
    frames = [write.register("AVRO", json.dumps(schema)), shop("Event")(), shop("Order")(), shop("Event")()[:5]]
    settings = Settings(schema_registry_url=url)

    @hypothesis_settings(deadline=None, max_examples=300, database=None)
    @given(st.sampled_from(frames), st.binary(max_size=30))
    def check(frame, payload):
        (batch := Batch(settings)).add_json(frame + payload, "test")
        assert len(batch) == 1

    check()


@pytest.mark.parametrize(
    ("schema", "payload"),
    [
        (record(a={"type": "array", "items": "null"}), b"\x80\x80\x80\x08\0"),
        (record(a={"type": "array", "items": record("Empty")}), b"\x80\x80\x80\x08\0"),
        (record(a=["null", "Event"]), b"\2" * 1_000_000),
        (record(a="string"), b"\xfe\xff\xff\xff\x0f"),
    ],
    ids=["nulls", "empty records", "depth", "length"],
)
def test_a_small_message_cannot_take_much_memory(write, read, schema, payload):
    message = write.register("AVRO", json.dumps(schema)) + payload
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="cannot be read with schema"):
            read(message)
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("event", [{"id": "e1", "user": "u1"}, {"id": None, "user": "u123"}])
def test_an_id_in_the_header_is_named(event):
    with StandIn() as registry:
        registry.register = lambda _subject, _schema: {"id": 1, "guid": str(ID)}
        in_header = {"schema.id.serializer": header_schema_id_serializer}
        message = Serializers(registry.url).avro(record(id=["null", "string"], user="string"), **in_header)(event)
        with pytest.raises(ValueError, match="header __value_schema_id"):
            read_message(message, Settings(schema_registry_url=registry.url))
