"""Faults of a namespace with eight shards, on a Redis Cluster of three primaries with a replica each.

The traffic also has logins, most of which cross shards, and new items. The undisturbed run has one shard.
"""

import signal
import time

import pytest

from stream_recs.store import offsets
from tests.kafka.chaos import LONG, ROUNDS, SETTINGS, Chaos, has_undelivered_parcels
from tests.kafka.servers import wait_until
from tests.kafka.stack import Stack
from tests.kafka.test_chaos_workers import sabotaged
from tests.shards.servers import RedisCluster

pytestmark = pytest.mark.timeout(1800)

BETWEEN_SHARDS = ("after", "engine.committer:Committer._commit_unless_past")
WITHIN_A_MERGE = [
    (
        "before",
        "engine.parcels.courier:Courier._deliver",
    ),  # the guest's shard has let go, and the account's has nothing
    ("after", "store.outbox:accept"),  # holding the turn of the account's shard
]


@pytest.fixture
def chaos(broker, redis_url, namespace, tmp_path, chaos_log):
    settings = {"kafka": broker.address, "namespace": namespace, "shards": 8} | SETTINGS
    with RedisCluster(tmp_path) as redis, Stack(tmp_path, redis_url=redis.url, **settings) as stack:
        chaos = Chaos(stack, redis, chaos_log, events_per_second=400)  # they pile up while no worker can write
        chaos.sends_logins = True
        try:
            yield chaos
        finally:
            chaos.stop()


def hub_and_a_shard_elsewhere(chaos):
    hub, *shards = chaos.stack.recs.store.parts
    node = chaos.redis.primary_of(hub.keys.lookup)
    return hub, chaos.dice.choice([shard for shard in shards if chaos.redis.primary_of(shard.keys.lookup) is not node])


def move_slot(chaos, part):
    """Some of its keys go first, and the rest after a pause."""
    source = chaos.redis.primary_of(part.keys.lookup)
    with chaos.redis.moving(part.keys.lookup) as move:
        keys = sorted(source.client.scan_iter(f"{part.keys.own}*", 1000))
        move(part.keys.lists, *chaos.dice.sample(keys, len(keys) // 2))
        time.sleep(0.5)


def test_primaries_are_killed_and_slots_are_moved_under_traffic(chaos):
    chaos.begin()
    for how in ["killed", "frozen", "killed"][:ROUNDS]:
        for part in hub_and_a_shard_elsewhere(chaos):
            move_slot(chaos, part)  # lookups go on meanwhile, and none may fail
            chaos.moves_on()
        for part in hub_and_a_shard_elsewhere(chaos):
            with chaos.redis_down():
                chaos.redis.fail_over(part.keys.lookup, how)
            chaos.moves_on()
    chaos.check()


def test_a_shard_and_the_hub_each_lose_their_last_second(chaos):
    def items_in(part):
        return part.redis.hlen(part.keys.codes)

    chaos.begin()
    for _ in range(ROUNDS):
        hub, shard = hub_and_a_shard_elsewhere(chaos)
        for part in (shard, hub):
            # The hub loses the numbers of new items that a shard on another node has already used.
            with chaos.redis_down(), chaos.redis.losing_writes(part.keys.lookup):
                known = items_in(hub)
                wait_until(lambda: items_in(shard) > known + 1, "new items are learned")  # noqa: B023
                chaos.moves_on()
            chaos.moves_on()
    assert any("has lost writes to the hub" in worker.log for worker in chaos.workers)
    chaos.check()


def test_sigkill_between_two_shards_of_a_batch_and_in_the_middle_of_a_merge(chaos):
    def kill_at(when, step):
        assert sabotaged(chaos.stack, signal.SIGKILL, when, step).exit_code() == -signal.SIGKILL

    chaos.begin()
    store = chaos.stack.recs.store
    while chaos.workers:  # or they would mend each fault before it could be seen
        chaos.workers.pop().stop()
    for _ in range(ROUNDS):
        kill_at(*BETWEEN_SHARDS)
        assert offsets.further_offsets(store)
        for when, step in WITHIN_A_MERGE if LONG else WITHIN_A_MERGE[:1]:
            kill_at(when, step)
            assert has_undelivered_parcels(store)
    chaos.workers += [chaos.stack.worker() for _ in range(2)]
    chaos.check()
