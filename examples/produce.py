"""Sends events to Kafka: `pip install confluent-kafka`, then `python produce.py 127.0.0.1:9092`."""

import json
import sys
import uuid

from confluent_kafka import Producer

servers, namespace = sys.argv[1], sys.argv[2] if sys.argv[2:] else "recs"
producer = Producer({"bootstrap.servers": servers, "enable.idempotence": True})
errors = []


def send(topic, **event):
    event["id"] = uuid.uuid4().hex  # so that an event sent twice counts once
    producer.produce(f"{namespace}.{topic}", json.dumps(event), on_delivery=lambda error, _: errors.append(error))


send("items", kind="item", item="tent", title="Two-Person Tent", tags=["camping"])
send("items", kind="item", item="stove", title="Camp Stove", tags=["camping"])
send("clicks", user="ann", item="tent", kind="purchase")
send("ratings", user="ann", item="stove", rating=4.5)
send("clicks", user="bob", item="tent")

if producer.flush(30) or any(errors):
    sys.exit("Kafka did not take every event")
