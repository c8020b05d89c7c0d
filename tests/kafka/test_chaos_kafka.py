"""Faults of Kafka."""

import signal

import pytest
from confluent_kafka.admin import NewPartitions

from tests.kafka.chaos import LONG
from tests.kafka.proxies import Gate
from tests.kafka.servers import wait_until
from tests.kafka.stack import clicks

pytestmark = pytest.mark.timeout(1800)


def test_the_broker_restarts_and_partitions_are_added(chaos, broker):
    stack = chaos.stack
    chaos.begin()
    for how in [signal.SIGTERM, signal.SIGKILL, signal.SIGTERM] if LONG else [signal.SIGTERM]:
        broker.stop(how)
        broker.start()
        with chaos.quiet():
            pass
        chaos.moves_on()

    stack.admin.create_partitions([NewPartitions(stack.topic("clicks"), 5)])[stack.topic("clicks")].result()
    wait_until(lambda: len(stack.admin.list_topics().topics[stack.topic("clicks")].partitions) == 5, "there are 5")
    late = [event | {"ts": 1_700_000_000} for event in clicks(60, "late")]
    stack.send("clicks", late[:30], partition=3)
    stack.send("clicks", late[30:], partition=4)
    chaos.check(also=late)


def test_a_gap_left_by_retention_is_reported_loudly_and_once(stack):
    stack.create_topic("clicks", 1)
    stack.send("clicks", clicks(10))
    worker = stack.worker()
    stack.learned(10)
    assert worker.stop() == 0
    stack.send("clicks", clicks(30, "v"))
    stack.delete_before("clicks", 25)

    worker = stack.worker().says(f"ERROR EVENTS LOST: Kafka deleted offsets 10 to 24 of {stack.topic('clicks')}/0")
    stack.learned(25)

    worker.process.send_signal(signal.SIGSTOP)  # and now under a worker that is running
    for _ in range(2):  # the first may go out in the reply to a request that was waiting
        stack.send("clicks", [None] * 10)
    stack.delete_before("clicks", 60)
    worker.process.send_signal(signal.SIGCONT)
    worker.says(f"to 59 of {stack.topic('clicks')}/0 before they were learned")
    stack.caught_up(worker)
    assert worker.stop() == 0
    assert "LOST" not in stack.worker().joined().log


@pytest.mark.parametrize("worker_is", ["running", "paused", "stopped"])
def test_a_topic_deleted_and_made_again_is_read_from_its_start_however_far_it_has_grown(stack, worker_is):
    stack.create_topic("clicks", 1)
    stack.send("clicks", clicks(30))
    worker = stack.worker(kafka_session_timeout=30)
    stack.learned(30)
    if worker_is == "stopped":
        worker.stop()
    elif worker_is == "paused":
        worker.process.send_signal(signal.SIGSTOP)

    stack.admin.delete_topics([stack.topic("clicks")])[stack.topic("clicks")].result()
    if worker_is == "running":
        worker.says(f"topic {stack.topic('clicks')} does not exist")
    stack.create_topic("clicks", 1)
    stack.send("clicks", clicks(90, "v"))

    if worker_is == "stopped":
        worker = stack.worker()
    worker.process.send_signal(signal.SIGCONT)
    worker.says("was deleted and made again")
    stack.caught_up(worker)
    stack.learned(120)
    assert stack.recs.stats().users == 40


def test_a_worker_that_loses_kafka_says_why_and_exits_and_sigterm_does_not_hang(stack, broker):
    stalled, told = stack.worker(stall_timeout=8).joined(), stack.worker().joined()
    broker.stop()
    try:
        told.says("trying again")
        assert told.stop() == 0
        assert "Traceback" not in told.log
        assert stalled.exit_code() == 1
    finally:
        broker.start()
    assert "no progress for 8 seconds (stall_timeout)" in stalled.log.splitlines()[-1]
    assert f"Kafka at {broker.address}" in stalled.log.splitlines()[-1]


def test_a_worker_whose_group_refuses_it_says_why_and_exits(stack):
    log = stack.run("worker", kafka_session_timeout=0.5, stall_timeout=5, exit_code=1)
    assert "InvalidSessionTimeout" in log.splitlines()[-1]


def test_a_commit_by_another_writer_while_a_worker_finds_its_place_counts_once(stack, own_redis):
    stack.settings["redis_url"] = own_redis.url
    stack.create_topic("clicks", 1)
    stack.send("clicks", clicks(60))
    stack.worker(kafka_group="another")
    stack.learned(60)
    with Gate(own_redis.port, holds=b":offsets\r\n") as gate:
        late = stack.worker(redis_url=gate.url)
        wait_until(gate.reached.is_set, "it asks Redis for the offsets")
        stack.send("clicks", clicks(5, "v"))
        stack.learned(65)
        gate.opened.set()
        stack.caught_up(late.joined())
        stack.learned(65)
        assert "ERROR" not in late.log


def test_a_partition_that_has_lost_its_end_is_reported_and_read_on_from_there(stack, broker):
    stack.create_topic("clicks", 1)
    stack.send("clicks", clicks(30))
    segment = next(broker.folder.glob(f"data/{stack.topic('clicks')}-0/*.log"))
    before = segment.read_bytes()
    stack.send("clicks", clicks(30, "v"))
    worker = stack.worker()
    stack.learned(60)
    broker.kill()
    segment.write_bytes(before)
    broker.start()
    worker.says(f"{stack.topic('clicks')}/0 ends at 30, before the stored offset 60: reading on from 30")
    stack.send("clicks", clicks(9, "w"))
    stack.learned(69)


def test_a_worker_that_waits_for_redis_blames_redis(stack, own_redis):
    stack.settings |= {"redis_url": own_redis.url, "stall_timeout": 6}
    with Gate(own_redis.port, b":offsets\r\n") as reading, Gate(own_redis.port, b"some-user") as committing:
        workers = {gate: stack.worker(redis_url=gate.url, kafka_group=gate.address) for gate in (reading, committing)}
        workers[committing].joined()
        stack.send("clicks", [{"user": "some-user", "item": "x"}])
        for gate, worker in workers.items():
            assert worker.exit_code() == 1
            last_words = worker.log.splitlines()[-1]
            assert f"Redis at {gate.address}" in last_words
            assert "Kafka" not in last_words
