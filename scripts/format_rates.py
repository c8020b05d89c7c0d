"""A worker's CPU time for an event, by the format of its messages. The log is a CSV file, as for `make bench`.

python -m scripts.format_rates LOG
"""

import csv
import gzip
import json
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import psutil
from confluent_kafka import Producer

from bench.drain import drain
from bench.logs import Log
from bench.rig import Rig
from scripts import registry
from tests.input.registries import Serializers, message_classes, record

EVENTS, ROUNDS = 100_000, 2

AVRO = record(user="string", item="string", ts={"type": "long", "logicalType": "timestamp-millis"})
PROTOBUF = """syntax = "proto3"; import "google/protobuf/timestamp.proto";
message Click { string user = 1; string item = 2; google.protobuf.Timestamp ts = 3; }"""
CONNECT = {
    "type": "struct",
    "fields": [
        {"field": "user", "type": "string", "optional": False},
        {"field": "item", "type": "string", "optional": False},
        {"field": "ts", "type": "int64", "optional": False, "name": "org.apache.kafka.connect.data.Timestamp"},
    ],
}


def formats(url: str) -> dict[str, Callable[[dict[str, Any]], bytes | str]]:
    write = Serializers(url)
    avro, protobuf = write.avro(AVRO), write.protobuf(message_classes(PROTOBUF)("Click"))
    return {
        "JSON": json.dumps,
        "JSON Schema": write.json(),
        "Avro": lambda click: avro(click | {"ts": click["ts"] * 1000}),
        "Protobuf": lambda click: protobuf(**click | {"ts": {"seconds": click["ts"]}}),
        "Kafka Connect": lambda click: json.dumps({"schema": CONNECT, "payload": click | {"ts": click["ts"] * 1000}}),
    }


def microseconds(rig: Rig, url: str, messages: list[bytes | str]) -> float:
    with rig.site(rig.largest) as empty:
        site = rig.with_new_topics(empty)
        with site.start("worker") as worker:  # it creates the topics
            worker.wait_for("joining")
        producer = Producer({"bootstrap.servers": site.kafka, "queue.buffering.max.messages": 0, "log_level": 0})
        for message in messages:
            producer.produce(f"{site.topics}.clicks", message)
        producer.flush()
        with site.start("worker", schema_registry_url=url) as worker:
            drained = drain(worker, site.recs.store, psutil.Process(rig.broker.process.pid), len(messages))
    return 1e6 * drained.cpu_seconds["worker"] / len(messages)


def main(path: Path) -> None:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        rows = islice(csv.DictReader(file), EVENTS)
        clicks = [{"user": row["user"], "item": row["item"], "ts": int(float(row["ts"]))} for row in rows]
    registry.install()
    with Rig([Log.read(path)], 0) as rig, registry.Apicurio() as apicurio:
        for name, serialize in formats(apicurio.url).items():
            messages = list(map(serialize, clicks))
            print(f"{name}: {min(microseconds(rig, apicurio.url, messages) for _ in range(ROUNDS)):.1f} µs", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
