"""Faults of Kafka."""

import signal

import pytest
from confluent_kafka.admin import NewPartitions

from .chaos import LONG
from .servers import wait_until
from .stack import clicks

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
