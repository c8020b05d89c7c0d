"""Faults that can be mixed. Each is a context manager: entering it strikes, and leaving it heals."""

import signal
from contextlib import contextmanager, suppress

import redis

from tests.kafka.servers import wait_until

# Of the workers


@contextmanager
def worker_killed(chaos):
    chaos.workers.pop(chaos.dice.randrange(3)).stop(signal.SIGKILL)
    yield
    chaos.workers.append(chaos.stack.worker())


@contextmanager
def worker_replaced(chaos):
    running = wait_until(lambda: [worker for worker in chaos.workers if "joining" in worker.log], "one has started")
    chaos.workers.remove(old := chaos.dice.choice(running))
    old.process.send_signal(signal.SIGTERM)
    yield
    # If a server hangs just then, the stop is not a clean one, and it says so.
    assert old.exit_code() == 0 or "in time for a clean stop" in old.log, old.log
    chaos.workers.append(chaos.stack.worker())


@contextmanager
def worker_frozen(chaos):
    worker = chaos.dice.choice(chaos.workers)
    worker.process.send_signal(signal.SIGSTOP)
    yield
    worker.process.send_signal(signal.SIGCONT)


# Of Redis, under Sentinel


def _failover(how):
    @contextmanager
    def fault(chaos):
        with chaos.redis_down():
            chaos.redis.fail_over(how)
            yield
            chaos.redis.settle()

    fault.__name__ = f"primary_{how}"
    return fault


@contextmanager
def replica_killed(chaos):
    replica = chaos.redis.replica
    replica.kill()
    yield
    replica.start("--replicaof", "127.0.0.1", str(chaos.redis.primary.port))


@contextmanager
def redis_full(chaos):
    """Under a policy that first evicts the turn's lease, and any snapshot that is on its way."""
    client = chaos.redis.primary.client
    client.config_set("maxmemory-policy", "volatile-lru")
    client.config_set("maxmemory", client.info("memory")["used_memory"] * 9 // 10)
    yield
    client.config_set("maxmemory", 0)


@contextmanager
def connections_dropped(chaos):
    with chaos.redis_down():
        chaos.redis.primary.client.client_kill_filter(_type="normal")
        yield


@contextmanager
def functions_flushed(chaos):
    client = chaos.redis.primary.client

    def lookups_answer():
        with suppress(redis.ResponseError):
            return client.fcall_ro("recs_trending", 1, chaos.stack.namespace, 1)

    with chaos.redis_down():  # or the test's own lookups would put them back
        client.function_flush()
        yield
        wait_until(lookups_answer, "a worker has put the functions back")


# Of a cluster of brokers


@contextmanager
def broker_killed(chaos):
    broker = chaos.dice.choice(chaos.cluster.brokers)
    broker.kill()
    yield
    broker.start()
    chaos.cluster.wait_until_in_sync()


@contextmanager
def broker_frozen(chaos):
    broker = chaos.dice.choice(chaos.cluster.brokers)
    broker.freeze()
    yield
    broker.thaw()
    chaos.cluster.wait_until_in_sync()


@contextmanager
def partition_offline(chaos):
    """Its only replica is frozen."""
    cluster, partition = chaos.cluster, (chaos.stack.topic("clicks"), chaos.dice.randrange(3))
    broker = chaos.dice.choice(cluster.brokers)
    cluster.place(*partition, [broker])
    broker.freeze()
    yield
    broker.thaw()
    cluster.wait_until_in_sync()
    cluster.place(*partition, cluster.brokers)
    cluster.wait_until_in_sync()


# Of the input


@contextmanager
def huge_bad_messages(chaos):
    chaos.send_bad([b"[" * 900_000] * 3)
    yield


@contextmanager
def many_forgets(chaos):
    """Of users who have no events, so that the sums stay as they are."""
    chaos.send_unchecked([{"kind": "forget", "user": f"nobody {k}"} for k in range(1000)])
    yield


# The faults of each part, and how often each is drawn. One part has one fault at a time.
FAULTS = {
    "input": {huge_bad_messages: 1, many_forgets: 1},
    "workers": {worker_killed: 3, worker_replaced: 1, worker_frozen: 2},
    "redis": {
        **dict.fromkeys(map(_failover, ("killed", "frozen", "retired")), 1),
        **dict.fromkeys((replica_killed, redis_full, connections_dropped, functions_flushed), 1),
    },
    "kafka": {broker_killed: 1, broker_frozen: 1, partition_offline: 1},
}
