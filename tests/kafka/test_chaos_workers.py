"""Faults of the workers themselves."""

import json
import os
import signal
import time
import urllib.request
from pathlib import Path

import pytest

from stream_recs.store.offsets import stored_offsets
from stream_recs.store.server import free_port
from tests.kafka.chaos import LONG, ROUNDS
from tests.kafka.servers import wait_until
from tests.kafka.stack import clicks

pytestmark = pytest.mark.timeout(1800)

DYING_WORKER = Path(__file__).with_name("dying_worker.py")

STEPS_OF_THE_COMMIT = [
    ("before", "engine.engine:Engine.commit"),  # read and decoded
    ("after", "store.offsets:check"),  # holding the turn, with the offsets checked
    ("after", "store.journal:append"),  # with every write queued
    ("before", "engine.replica:Replica.accept"),  # Redis has applied it
    ("after", "engine.stale_lists:StaleLists.rank"),  # its lists are made and not written
]
STEPS_OF_THE_MAINTENANCE = [
    ("after", "engine.neighbour_lists:NeighbourLists.write"),
    ("after", "engine.compaction:Compaction.write"),
    ("after", "store.snapshots:Upload.install"),
]


def sabotaged(stack, how, when, step):
    return stack.start(how.name, when, step, "worker", launcher=[str(DYING_WORKER)])


def is_stopped(worker):
    return bool(os.waitid(os.P_PID, worker.process.pid, os.WSTOPPED | os.WNOHANG))


def test_sigkill_at_each_step_of_the_commit(chaos):
    chaos.begin()
    chaos.workers.pop().stop()
    for when, step in STEPS_OF_THE_COMMIT * ROUNDS:
        assert sabotaged(chaos.stack, signal.SIGKILL, when, step).exit_code() == -signal.SIGKILL
    chaos.check()


def test_sigkill_at_each_step_of_the_maintenance(chaos):
    chaos.begin()
    while chaos.workers:  # or they would do the maintenance first
        chaos.workers.pop().stop()
    for when, step in STEPS_OF_THE_MAINTENANCE:
        assert sabotaged(chaos.stack, signal.SIGKILL, when, step).exit_code() == -signal.SIGKILL
    chaos.workers.append(chaos.stack.worker())
    chaos.check()


def test_sigkill_at_random_while_workers_join_and_leave(chaos):
    chaos.begin()
    for kill in range(50 if LONG else 3):
        time.sleep(chaos.dice.random())
        chaos.workers.pop(chaos.dice.randrange(3)).stop(signal.SIGKILL)
        if kill % 3 == 2:
            assert chaos.workers.pop(0).joined().stop() == 0
            chaos.workers.append(chaos.stack.worker())
        chaos.workers.append(chaos.stack.worker())
        if chaos.dice.random() < 0.8:  # the rest die while the group is still forming
            chaos.workers[-1].joined()
    chaos.check()


def test_a_worker_paused_past_its_groups_timeout_wakes_and_commits_nothing_twice(chaos):
    chaos.begin()
    chaos.workers.pop().stop()
    for when, step in [STEPS_OF_THE_COMMIT[0], STEPS_OF_THE_COMMIT[2]] * ROUNDS:
        sleeper = sabotaged(chaos.stack, signal.SIGSTOP, when, step)
        wait_until(lambda: is_stopped(sleeper), "it pauses with a batch in hand")  # noqa: B023
        with chaos.quiet():  # so the others have taken its partitions, and learned that batch
            sleeper.process.send_signal(signal.SIGCONT)
        sleeper.says("partitions from the offsets in Redis", sleeper.log.count("offsets in Redis") + 1)
        chaos.moves_on()
        assert sleeper.stop() == 0
    chaos.check()


def test_load_serve_and_workers_write_to_one_namespace_at_once(chaos):
    stack, port = chaos.stack, free_port()
    count = 60_000 if LONG else 6000
    loaded = [
        {"user": f"file{n % (count // 8)}", "item": f"i{n % 79}", "rating": n % 11, "ts": 1_700_000_000 + n}
        for n in range(count)
    ]
    (stack.folder / "log.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in loaded))
    stack.start("serve", port=port, kafka="").says("Ready")  # with no Kafka it learns what is posted itself
    chaos.begin()
    load, posted = stack.start("load", "log.jsonl"), []
    while load.process.poll() is None:
        events = [
            event | {"user": f"web{len(posted)}", "ts": 1_700_000_000} for event in loaded[len(posted) % 70 :][:5]
        ]
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/v1/events", json.dumps(events).encode(), {"Content-Type": "application/json"}
        )
        assert json.load(urllib.request.urlopen(request))["accepted"] == 5
        posted += events
        time.sleep(0.02)
    assert load.exit_code() == 0, load.log
    chaos.check(also=loaded + posted)


def test_sigterm_under_a_backlog_finishes_the_batch_and_its_lists_and_exits(stack):
    stack.create_topic("clicks")
    total = 300_000
    stack.send("clicks", [clicks(1000, f"{number}-") for number in range(total // 1000)])
    worker, store = stack.worker(), stack.recs.store
    wait_until(lambda: stack.recs.stats().events, "it has begun")
    assert worker.stop() == 0
    stats = stack.recs.stats()
    assert stats.events == 1000 * sum(stored_offsets(store).values()) < total
    assert store.redis.hlen(store.keys.lists) == stats.users
    assert "ERROR" not in worker.log
