"""What a worker holds is bounded in bytes, however far its topics' batches expand."""

import json
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from tests.kafka.batches import batch_of, produce
from tests.kafka.servers import wait_until
from tests.kafka.stack import clicks

MAX_GROWTH = 250 << 20  # each kind of load below needs more than this by itself, if it is held whole

pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's peak resident size")


def peak_memory(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.process.pid}/status").read_text())[1]) << 10


def test_batches_that_expand_hugely_are_learned_in_bounded_memory_by_a_worker_and_by_replay(stack, broker):
    stack.create_topic("clicks", 120)
    stack.create_topic("ratings", 5, **{"max.message.bytes": "50000000"})
    stack.create_topic("dead-letters", 1, **{"max.message.bytes": "10000"})
    worker = stack.worker(kafka_session_timeout=60).joined()
    stack.send("clicks", clicks(3))
    stack.learned(3)
    at_rest = peak_memory(worker)

    worker.process.send_signal(signal.SIGSTOP)
    event = json.dumps({"user": "a", "item": "x", "note": "x" * 30_000}).encode()
    produce(broker, stack.topic("clicks"), [batch_of([event] * 80, "zstd")] * 2, range(120))
    produce(broker, stack.topic("clicks"), [batch_of([event] * 200, "zstd")], range(40))
    for partition, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        produce(broker, stack.topic("ratings"), [batch_of([event] * 10_000, codec)], [partition])
    bad = [batch_of([b"x" * 900_000] * 330, "zstd"), batch_of([b"x" * 300_000_000, event], "zstd")]
    produce(broker, stack.topic("ratings"), bad, [4])
    worker.process.send_signal(signal.SIGCONT)
    stack.learned(3 + 120 * 160 + 40 * 200 + 40_000 + 1, rejected=331)
    assert peak_memory(worker) < at_rest + MAX_GROWTH

    def has_ended():
        with suppress(TypeError):  # a process that has ended has no such figure
            peaks.append(peak_memory(replay))
        return replay.process.poll() is not None

    replay, peaks = stack.start("replay", f"{stack.namespace}-2"), []
    wait_until(has_ended, "replay ends")
    assert "holds 67,204 events; 331 were rejected" in replay.log
    assert max(peaks) < at_rest + MAX_GROWTH
