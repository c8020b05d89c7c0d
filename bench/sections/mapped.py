"""One worker with the preset `segment` drains the log as Segment's messages of about 1 KB, beside the log as it is.
Each has an id and an ISO time. What a user bought at one time is one order, and any other event is one message.
"""

import json
import uuid
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import psutil
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from bench.drain import Drain, drain
from bench.logs import Log
from bench.report import Row, Target
from bench.rig import Rig, Site
from bench.sections.up import events_of

Json = dict[str, Any]

EVENT_NAMES = {
    "view": "Product Viewed",
    "click": "Product Clicked",
    "like": "Product Added to Wishlist",
    "cart": "Product Added",
    "rating": "Product Reviewed",
    "purchase": "Order Completed",
}
BROWSER = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0 Safari/537.36"
FLUSH_EVERY = 20_000  # messages


def measure(rig: Rig) -> Iterator[Row]:
    for log in rig.logs:
        plain, mapped = rig.drained(log)[1], _drain_mapped(rig, log)
        target = Target("at least", 0.5, "ratio")
        yield Row("Segment's messages to lists", log.name, mapped.rate, "events/s", ("canonical", plain.rate), target)
        mapped_cpu, plain_cpu = (1e6 * each.cpu_seconds["worker"] / log.events for each in (mapped, plain))
        yield Row("CPU for a mapped event, worker", log.name, mapped_cpu, "µs", ("canonical", plain_cpu))


def _drain_mapped(rig: Rig, log: Log) -> Drain:
    with rig.site(log) as empty:
        _publish(site := rig.with_new_topics(empty), as_segment(events_of(log)))
        with site.start("worker", mapping="segment") as worker:
            return drain(worker, site.recs.store, psutil.Process(rig.broker.process.pid), log.events)


def _publish(site: Site, messages: Iterable[Json]) -> None:
    topic, admin = f"{site.topics}.clicks", AdminClient({"bootstrap.servers": site.kafka})
    admin.create_topics([NewTopic(topic, site.recs.settings.partitions)])[topic].result()
    producer = Producer({"bootstrap.servers": site.kafka, "compression.type": "lz4", "linger.ms": 50})
    for number, message in enumerate(messages, 1):
        producer.produce(topic, json.dumps(message), message["userId"])
        if number % FLUSH_EVERY == 0:
            producer.flush()
    producer.flush()


def as_segment(events: Iterable[Json]) -> Iterator[Json]:
    def kind_of(event: Json) -> str:
        return str(event.get("kind", "rating" if "rating" in event else "click"))

    for (user, ts, kind), same in groupby(events, lambda event: (event["user"], event["ts"], kind_of(event))):
        products = list(map(_product, same))
        if kind == "purchase":
            products = [{"order_id": uuid.uuid4().hex, "currency": "EUR", "total": 42.5, "products": products}]
        for properties in products:
            yield _track(user, ts, EVENT_NAMES[kind], properties)


def _product(event: Json) -> Json:
    item, review = event["item"], {"rating": event["rating"]} if "rating" in event else {}
    described = {"name": f"The product {item}", "category": "Kitchen", "brand": "Acme"}
    return {"product_id": item, "sku": f"SKU-{item}", "price": 18.99, "quantity": 1} | described | review


def _track(user: str, ts: float, name: str, properties: Json) -> Json:
    moment = datetime.fromtimestamp(ts, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    path = f"/products/{properties.get('product_id', 'thanks')}"
    return {
        "type": "track",
        "event": name,
        "messageId": f"ajs-next-{uuid.uuid4()}",
        "userId": user,
        "anonymousId": str(uuid.uuid5(uuid.NAMESPACE_OID, user)),
        "properties": properties,
        "context": {
            "ip": "192.0.2.17",
            "locale": "en-GB",
            "userAgent": BROWSER,
            "library": {"name": "analytics.js", "version": "next-1.76.0"},
            "page": {"path": path, "referrer": "", "search": "", "title": "Shop", "url": f"https://shop.example{path}"},
        },
        "integrations": {},
    } | dict.fromkeys(("timestamp", "originalTimestamp", "sentAt", "receivedAt"), moment)
