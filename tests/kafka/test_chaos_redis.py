"""Faults of Redis."""

import os
import signal
import time

import httpx
import pytest

from stream_recs.store.server import free_port
from tests.kafka.chaos import LONG, ROUNDS, SETTINGS, Chaos
from tests.kafka.proxies import Proxy
from tests.kafka.servers import Sentinels, wait_until
from tests.kafka.stack import Stack, clicks

pytestmark = pytest.mark.timeout(1800)


def lose_all_after(chaos, size):
    """As a power cut does to an append-only file that is synced every second."""
    with chaos.redis_down():
        chaos.redis.kill()
        os.truncate(chaos.redis.append_only_file, size)
        chaos.redis.repair()
        chaos.redis.start()


def test_workers_rewind_when_redis_loses_its_last_second(chaos):
    chaos.begin()
    for _ in range(ROUNDS):
        size = chaos.redis.append_only_file.stat().st_size
        time.sleep(1)
        chaos.moves_on()
        lose_all_after(chaos, chaos.dice.randrange(size, size + 5000))  # often in the middle of a transaction
        chaos.moves_on()

    size = chaos.redis.append_only_file.stat().st_size
    chaos.moves_on()
    with chaos.quiet():  # no message will come to show them
        for worker in chaos.workers:
            worker.process.send_signal(signal.SIGSTOP)
        before = chaos.stack.recs.stats().events
        lose_all_after(chaos, size)
        assert chaos.stack.recs.stats().events < before
        for worker in chaos.workers:
            worker.process.send_signal(signal.SIGCONT)
        chaos.all_learned()
    chaos.check()


def test_workers_wait_while_redis_refuses_connections_or_is_full(chaos):
    chaos.begin()
    for _ in range(ROUNDS):
        with chaos.redis_down():
            warned = [worker.log.count("cannot reach Redis") for worker in chaos.workers]
            chaos.redis.kill()
            for worker, times in zip(chaos.workers, warned, strict=True):
                worker.says("cannot reach Redis", times + 1)
            chaos.redis.start()
        for worker in chaos.workers:
            chaos.stack.caught_up(worker)

        full = chaos.workers[0].log.count("raise its maxmemory")
        headroom = chaos.dice.randrange(100_000)  # so that it fills up in the middle of something
        chaos.redis.client.config_set("maxmemory", chaos.redis.client.info("memory")["used_memory"] + headroom)
        chaos.workers[0].says("raise its maxmemory", full + 1)
        time.sleep(1)
        chaos.redis.client.config_set("maxmemory", 0)
        for worker in chaos.workers:
            chaos.stack.caught_up(worker)
    chaos.check()


def test_a_commit_whose_reply_is_dropped_or_whose_request_is_cut_counts_once(chaos):
    with Proxy(chaos.redis.port) as proxy:
        chaos.begin(redis_url=proxy.url)
        for fault in ["drop the reply", "cut the request"] * 3 * ROUNDS:
            proxy.break_a_commit(fault)
            chaos.moves_on()
        chaos.check()


def test_workers_follow_sentinel_through_failovers_under_traffic(broker, namespace, tmp_path, chaos_log):
    with (
        Sentinels(tmp_path) as redis,
        Stack(tmp_path, kafka=broker.address, redis_url=redis.url, namespace=namespace, **SETTINGS) as stack,
    ):
        chaos = Chaos(stack, redis, chaos_log)
        chaos.begin()
        for how in ["killed", "retired", "frozen"] * 2 if LONG else ["killed"]:
            with chaos.redis_down():
                redis.fail_over(how)
                redis.settle()
            chaos.moves_on()
        chaos.check()


@pytest.fixture
def stack(broker, own_redis, namespace, tmp_path):
    with Stack(tmp_path, kafka=broker.address, redis_url=own_redis.url, namespace=namespace) as stack:
        yield stack


def test_a_worker_refuses_a_redis_that_may_evict_or_has_no_functions(stack, own_redis):
    own_redis.client.config_set("maxmemory-policy", "allkeys-lru")
    assert "set maxmemory-policy to noeviction" in stack.run("worker", exit_code=1)
    own_redis.kill()
    own_redis.start("--rename-command", "FCALL_RO", "")
    assert "has no functions" in stack.run("worker", exit_code=1)


def test_a_worker_that_cannot_get_its_turn_is_not_ready_and_names_redis(stack, own_redis):
    stack.worker(metrics_port=(port := free_port())).joined()
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        assert http.get("/readyz").status_code == 200
        own_redis.client.set(stack.recs.store.keys.turn_holder, "a writer that hangs")
        stack.send("clicks", clicks(10))
        wait_until(lambda: http.get("/readyz").status_code == 503, "it is not ready")
        assert f"waiting for Redis at 127.0.0.1:{own_redis.port}" in http.get("/readyz").text
        own_redis.client.delete(stack.recs.store.keys.turn_holder)
        stack.learned(10)
        wait_until(lambda: http.get("/readyz").status_code == 200, "it is ready again")
        assert "stream_recs_retries_total" in http.get("/metrics").text


def test_a_running_worker_puts_flushed_functions_back(stack, own_redis):
    worker = stack.worker().joined()
    stack.send("clicks", clicks(10))
    stack.learned(10)
    own_redis.client.function_flush()
    worker.says("had lost the lookup functions")
    assert b'"i0"' in own_redis.client.fcall_ro("recs_trending", 1, stack.namespace, 10)


def test_a_worker_that_cannot_reach_redis_says_why_and_exits(stack, own_redis):
    worker = stack.worker(stall_timeout=5).joined()
    stack.send("clicks", clicks(10))
    stack.learned(10)
    own_redis.kill()
    assert worker.exit_code() == 1
    assert "no progress for 5 seconds (stall_timeout): cannot reach Redis" in worker.log.splitlines()[-1]
