"""On top of the largest log. The p99 is over 1,000 of the events sent in 10 s at 2,000 a second, and is the worst of 15
at 1 a second. Redis is polled every 3 ms. The relay writes each message to Redis with aiokafka and redis-py.
"""

import sys
from collections.abc import Iterator

from bench.processes import Process
from bench.report import Row, Target, p99
from bench.rig import Rig
from bench.traffic import Traffic

SECONDS_AT = {2000: 10, 1: 15}
# For each: what `Traffic` calls it, and how many milliseconds later than the relay it may be.
LISTS = {"user's list": ("list", 250), "neighbours": ("similar", 1000), "trending": ("trending", 1000)}


def measure(rig: Rig) -> Iterator[Row]:
    site = rig.drained(log := rig.largest)[0]
    relayed = rig.with_new_topics(site)
    traffic = Traffic(relayed)
    command = [sys.executable, "-m", "bench.yardsticks.relay", relayed.kafka, relayed.topics, "relayed"]
    with Process(command, {"REDIS_URL": str(site.recs.settings.redis_url)}) as relay:
        bare = _delays(traffic, relay, "relayed")
    learned = rig.with_new_topics(site)
    traffic = Traffic(learned)
    with learned.start("worker") as worker:
        ours = _delays(traffic, worker, site.recs.store.keys.lists, "similar", "trending")
    for rate in SECONDS_AT:
        yardstick = "bare relay", 1e3 * p99(bare[rate]["list"])
        for name, (mark, allowed) in LISTS.items():
            what, target = f"Publish to visible at {rate:,}/s, p99, {name}", Target("at most", allowed, "excess")
            yield Row(what, log.name, 1e3 * p99(ours[rate][mark]), "ms", yardstick, target)


def _delays(traffic: Traffic, reader: Process, lists: str, *marks: str) -> dict[int, dict[str, list[float]]]:
    traffic.delays(reader, 1, 1, lists, *marks)  # once this event shows, the reader has started
    return {rate: traffic.delays(reader, rate, seconds, lists, *marks) for rate, seconds in SECONDS_AT.items()}
