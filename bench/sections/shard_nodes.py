"""A worker drains news, or else the largest log, into eight shards on a Redis Cluster of three nodes. Memory is each
node's `used_memory` above an empty node's. Then the top trending item is hidden through Kafka, 20 times, and each is
timed from its sending until no shard's lookup gives it.
"""

import json
import time
from collections.abc import Iterator
from statistics import median

from confluent_kafka import Producer

from bench.drain import Finish, wait_for_maintenance
from bench.processes import PATIENCE, Process
from bench.report import Row, Target
from bench.rig import Rig, Site
from bench.sections.shards import SHARDS
from stream_recs import Recommender
from stream_recs.serving.results import read_reply
from tests.shards.servers import RedisCluster

HIDINGS = 20


def measure(rig: Rig) -> Iterator[Row]:
    log = next((log for log in rig.logs if log.name == "news"), rig.largest)
    (folder := rig.folder / "cluster").mkdir()
    with RedisCluster(folder, replicas=False) as cluster, Recommender(cluster.url) as recs:

        def memory() -> list[int]:
            return [node.client.info("memory")["used_memory"] for node in cluster.primaries]

        site, empty = rig.with_backlog(Site(log, recs)), memory()
        with site.start("worker", shards=SHARDS) as worker:
            Finish(recs.store, log.events, worker).wait()
            wait_for_maintenance(recs.store)
            megabytes = [(now - before) / 1e6 for now, before in zip(memory(), empty, strict=True)]
            producer = Producer({"bootstrap.servers": site.kafka, "linger.ms": 0})
            delays = [1e3 * _seconds_to_hide(site, producer, worker) for _ in range(HIDINGS)]
    total, half = ("all three", sum(megabytes)), Target("at most", 0.5, "ratio")
    yield Row("Memory of the fullest of three nodes", log.name, max(megabytes), "MB", total, half)
    what = "Until a hidden item is gone from every shard"
    yield Row(f"{what}, median", log.name, median(delays), "ms")
    yield Row(f"{what}, longest", log.name, max(delays), "ms", target=Target("at most", 1000))


def _seconds_to_hide(site: Site, producer: Producer, worker: Process) -> float:
    item, began = site.recs.trending(1)[0].item, time.perf_counter()
    producer.produce(f"{site.topics}.items", json.dumps({"kind": "item", "item": item, "hidden": True}), item)
    producer.flush()
    for shard in site.recs.store.shards:
        while item in {entry.item for entry in read_reply(shard.lookup("recs_trending", 10)).items}:
            if time.perf_counter() > began + PATIENCE:
                raise worker.failure(f"never hid {item}")
            time.sleep(0.002)
    return time.perf_counter() - began
