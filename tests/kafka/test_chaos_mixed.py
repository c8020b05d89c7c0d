"""Random faults of every kind, often several at once, on three brokers and a Redis under Sentinel."""

import os
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.kafka.chaos import SETTINGS, Chaos
from tests.kafka.faults import FAULTS
from tests.kafka.servers import Sentinels, wait_until
from tests.kafka.stack import Stack

COUNT = int(os.environ.get("CHAOS_FAULTS", "200"))
SHARE_OF_ROUNDS = {"input": 0.2, "workers": 0.8, "redis": 0.6, "kafka": 0.3}


def supervise(chaos):
    """A worker that finds a server away at its start exits, and is started again. No other may exit."""
    for k, worker in enumerate(chaos.workers):
        if worker.process.poll() is not None:
            assert "joining" not in worker.log, worker.log
            chaos.workers[k] = chaos.stack.worker()


@pytest.mark.timeout(7200)
def test_random_faults_of_mixed_kinds_change_no_count_and_no_sum(cluster, namespace, tmp_path, chaos_log):
    with (
        Sentinels(tmp_path) as redis,
        Stack(tmp_path, kafka=cluster.address, redis_url=redis.url, namespace=namespace, **SETTINGS) as stack,
    ):
        chaos, struck = Chaos(stack, redis, chaos_log, cluster, events_per_second=400), Counter()
        chaos.begin()
        while struck.total() < COUNT:
            parts = [part for part in FAULTS if chaos.dice.random() < SHARE_OF_ROUNDS[part]]
            faults = [chaos.dice.choices(list(FAULTS[part]), FAULTS[part].values())[0] for part in parts]
            print(time.strftime("%X"), *(fault.__name__ for fault in faults))
            with ExitStack() as healing:
                for fault in faults:
                    healing.enter_context(fault(chaos))
                time.sleep(chaos.dice.choice([0.1, 1, 2, 6]))  # the longest outlasts every session and lease
            struck.update(fault.__name__ for fault in faults)
            supervise(chaos)
            chaos.moves_on()
        wait_until(lambda: supervise(chaos) or all("joining" in worker.log for worker in chaos.workers), "all run")
        chaos.check()
        print(f"{len(chaos.sent):,} events;", dict(struck))
        for words in ("Traceback", "differs from another writer's", "EVENTS LOST"):
            assert [process.log for process in stack.processes if words in process.log] == []
