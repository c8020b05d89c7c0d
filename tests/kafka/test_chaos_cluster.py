"""Three brokers, of which one is in trouble. Each test takes a minute or two, so only the long suite has them."""

import zlib
from itertools import count
from urllib.error import HTTPError

import pytest
from aiokafka.protocol.metadata import MetadataRequest
from confluent_kafka.admin import NewTopic

from tests.kafka.servers import wait_until
from tests.kafka.stack import Stack, clicks

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def stack(cluster, redis_url, namespace, tmp_path):
    with Stack(tmp_path, kafka=cluster.address, redis_url=redis_url, namespace=namespace, partitions=3) as stack:
        yield stack


def click_on(partition):
    """An event that the product's own producer sends to this one of three partitions."""
    users = (f"posted{number}" for number in count())
    return {"user": next(user for user in users if zlib.crc32(user.encode()) % 3 == partition), "item": "x"}


def coordinator(stack, cluster):
    group = f"stream-recs.{stack.namespace}"
    node = stack.admin.describe_consumer_groups([group])[group].result().coordinator.id
    return next(broker for broker in cluster.brokers if broker.id == node)


def wait_until_fenced(cluster, away):
    def is_listed_by(broker):
        return any(node["node_id"] == away.id for node in broker.ask(MetadataRequest([]))["brokers"])

    wait_until(lambda: not any(map(is_listed_by, {*cluster.brokers} - {away})), "the cluster has given it up")


def test_a_frozen_broker_stops_only_the_partition_that_has_no_other_replica(stack, cluster):
    """It is also the group's coordinator and the first bootstrap server, and it has the dead-letter topic."""
    stack.create_topic("dead-letters", 1)
    first = stack.worker().joined()
    frozen, name = coordinator(stack, cluster), f"{stack.topic('clicks')}/0"
    stack.settings["kafka"] = f"{frozen.address},{cluster.address}"
    cluster.place(stack.topic("clicks"), 0, [frozen])
    cluster.place(stack.topic("dead-letters"), 0, [frozen])
    stack.send("clicks", clicks(3), partition=0)
    stack.learned(3)

    frozen.freeze()
    post = stack.serve()
    assert post([click_on(1), {"user": "no item"}, click_on(2)])["accepted"] == 2
    stack.learned(5, rejected=1)
    first.says(f"cannot read {name}: there is no leader")

    second = stack.worker(stall_timeout=12).joined()
    assert first.stop() == 0
    second.says(f"cannot read {name}: there is no leader")
    with pytest.raises(HTTPError) as refusal:  # after longer than the worker's stall_timeout, in which it is idle
        post([click_on(0)])
    assert (refusal.value.code, name in refusal.value.read().decode()) == (503, True)
    assert stack.lag(second) > 0
    assert post([click_on(1)])["accepted"] == 1
    stack.learned(6, rejected=1)

    frozen.thaw()
    second.says(f"{name} is back")
    assert post([click_on(0)])["accepted"] == 1
    stack.learned(7, rejected=1)
    stack.caught_up(second)


def test_each_broker_is_killed_and_each_is_frozen_under_traffic(cluster_chaos, cluster):
    chaos = cluster_chaos
    chaos.begin()
    for broker in cluster.brokers:
        for harm, heal in ((broker.kill, broker.start), (broker.freeze, broker.thaw)):
            harm()
            chaos.workers.append(chaos.stack.worker())
            assert chaos.workers.pop(0).stop() == 0
            with chaos.quiet():
                chaos.workers[-1].joined()
            heal()
            cluster.wait_until_in_sync()
            chaos.moves_on()
    chaos.check()
    assert not any("made again" in process.log or "ends at" in process.log for process in chaos.stack.processes)


def test_a_partition_goes_offline_under_traffic(cluster_chaos, cluster):
    chaos, stack, broker = cluster_chaos, cluster_chaos.stack, cluster.brokers[0]
    chaos.begin()
    cluster.place(stack.topic("ratings"), 0, [broker])
    for partition in range(3):
        cluster.place(stack.topic("dead-letters"), partition, [broker])
    broker.kill()
    wait_until_fenced(cluster, broker)
    for _ in range(3):
        chaos.workers.pop(0).stop()
        chaos.workers.append(stack.worker().joined())
        chaos.moves_on()
    said = f"cannot read {stack.topic('ratings')}/0"
    wait_until(lambda: any(said in worker.log for worker in chaos.workers), "the partition is named")
    broker.start()
    chaos.check()


def test_a_stale_broker_moves_no_offset_back_and_brings_no_deleted_topic_back(stack, cluster):
    """It sleeps while a partition grows and a topic is made again, and wakes when no other broker can correct it."""
    (stale, *others), items = cluster.brokers, stack.topic("items")
    assert stack.worker(partitions=1).joined().stop() == 0  # a group's first use needs all three brokers
    for role in ("clicks", "items"):
        cluster.place(stack.topic(role), 0, [stale])
        cluster.place(stack.topic(role), 0, cluster.brokers)
        stack.send(role, clicks(30, role))
    cluster.wait_until_in_sync()
    stale.freeze()
    wait_until_fenced(cluster, stale)
    with Stack(stack.folder, **stack.settings | {"kafka": others[0].address}) as healthy:
        healthy.admin.delete_topics([items])[items].result()
        healthy.admin.create_topics([NewTopic(items, 1, 2)])[items].result()
        healthy.send("items", clicks(9, "again"))
        healthy.send("clicks", clicks(30, "later"))
    worker = stack.worker()
    stack.learned(69)

    for broker in others:
        broker.freeze()
    stale.thaw()
    replay = stack.start("replay", f"{stack.namespace}-2", kafka=stale.address)
    worker.says("its leader has no offset 60, and may be out of date")
    assert replay.exit_code() == 1
    for broker in others:
        broker.thaw()
    cluster.wait_until_in_sync()
    assert "holds 69 events" in stack.run("replay", f"{stack.namespace}-2")
    stack.caught_up(worker)
    stack.learned(69)
    assert not any(words in worker.log for words in ("made again", "reading on from", "Traceback"))
