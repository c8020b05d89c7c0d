"""The steps of docs/operations.md."""

import json
import shlex
import shutil
import subprocess
import time

from stream_recs import Recommender
from stream_recs.ingest.checker import MAX_AHEAD
from stream_recs.store import dead_letters
from tests.kafka.servers import wait_until
from tests.kafka.stack import clicks


def test_replay_rebuilds_a_namespace_under_a_setting_that_the_old_one_refuses(any_stack):
    stack, events = any_stack, [*clicks(29), *({"user": "a", "item": "x", "rating": rating} for rating in (4, 9))]
    old = stack.worker().joined()
    stack.send("clicks", events)
    stack.learned(30, rejected=1)
    assert "`stream-recs replay`" in stack.run("worker", "--rating-max", 10, exit_code=1)

    new = f"{stack.namespace}-2"
    for _ in range(2):  # the second has nothing to add
        said = stack.run("replay", new, "--rating-max", 10)
        assert f"Namespace {new} holds 31 events; 0 were rejected" in said
        assert "is gone" not in said

    *variables, _, command, flag, value = shlex.split(said.splitlines()[-1])
    topics = dict(variable.removeprefix("STREAM_RECS_").split("=") for variable in variables)
    stack.start(command, flag, value, **topics).joined()
    stack.send("clicks", clicks(9, "v"))
    stack.learned(39, rejected=1)
    with Recommender(stack.settings["redis_url"], namespace=new) as recs:
        wait_until(lambda: recs.stats().events >= 40, "the new namespace follows the old topics")
        assert (recs.stats().events, recs.settings.rating_max) == (40, 10)
    assert old.stop() == 0


def test_replay_does_not_bring_back_a_user_who_was_forgotten_without_kafka(mock_stack):
    stack, new = mock_stack, f"{mock_stack.namespace}-2"
    worker = stack.worker().joined()
    stack.send("clicks", clicks(30))
    stack.learned(30)
    assert worker.stop() == 0
    with Recommender(stack.settings["redis_url"], namespace=new) as copy:
        for count, user in enumerate(["u0", "u1"], 1):  # the second is forgotten once the copy has learned them
            stack.recs.learn([{"kind": "forget", "user": user}])
            assert f"the {count} tombstones" in stack.run("replay", new)
            assert (copy.history(user), copy.stats().users) == ([], 10 - count)


def test_replay_says_so_when_the_start_of_a_topic_is_gone(stack):
    assert "has no topic" in stack.run("replay", "new", exit_code=1)
    for role in ("ratings", "clicks", "items"):
        stack.create_topic(role, 1)
    stack.send("clicks", clicks(30))
    stack.delete_before("clicks", 12)
    said = stack.run("replay", f"{stack.namespace}-2")
    assert f"the start of {stack.topic('clicks')}/0 is gone: its first 12 offsets" in said
    assert "holds 18 events" in said


def test_a_backup_taken_under_traffic_is_restored_and_kafka_supplies_the_rest(chaos, need):
    redis, stack, backup = chaos.redis, chaos.stack, chaos.stack.folder / "backup.rdb"
    redis_cli = [need(shutil.which("redis-cli") or shutil.which("valkey-cli"), "redis-cli"), "-u", redis.url]
    redis.client.config_set("repl-diskless-sync-delay", 0)
    chaos.begin()
    subprocess.run([*redis_cli, "--rdb", backup], check=True, capture_output=True)
    chaos.moves_on()

    while chaos.workers:
        assert chaos.workers.pop().stop() == 0
    before = stack.recs.stats().events
    with chaos.redis_down():
        redis.kill()
        shutil.rmtree(redis.folder / "appendonlydir")
        shutil.copy(backup, redis.folder / "dump.rdb")
        redis.start("--appendonly", "no")
        subprocess.run([*redis_cli, "CONFIG", "SET", "appendonly", "yes"], check=True, capture_output=True)
    assert 0 < stack.recs.stats().events < before
    chaos.workers.append(stack.worker())
    chaos.check()


def test_workers_are_replaced_one_at_a_time_under_traffic(chaos):
    chaos.begin()
    for _ in range(3):
        chaos.workers.append(chaos.stack.worker().joined())
        assert chaos.workers.pop(0).stop() == 0
    chaos.check()


def test_dead_letters_are_listed_corrected_and_learned_once(mock_stack):
    stack, recs = mock_stack, mock_stack.recs
    recs.engine.start()
    early = {"user": "early", "item": "x", "ts": time.time() + MAX_AHEAD + 2}
    recs.learn([early, {"user": "\x1b[2J", "item": "x", "kind": "clik"}, {"user": "no item"}])
    listed = stack.run("dead-letters", "list")
    assert "more than a day in the future" in listed
    assert "\x1b" not in listed

    wait_until(lambda: time.time() + MAX_AHEAD > early["ts"], "the early one is valid")
    assert "Learned 1; 2 are still rejected" in stack.run("dead-letters", "retry")
    letters = stack.run("dead-letters", "list", "--json")
    (stack.folder / "fixed.jsonl").write_text(letters.replace("clik", "click"))

    retry = ["dead-letters", "retry", "--corrected", "fixed.jsonl"]
    assert "Learned 1; 1 are still rejected" in stack.run(*retry)
    assert "Learned 0; 1 are still rejected" in stack.run(*retry)
    stack.learned(2, rejected=3)
    assert [json.loads(letter.payload) for letter in dead_letters.latest(recs.store, 10)] == [{"user": "no item"}]
    assert "no dead letter 1-1" in stack.run("dead-letters", "retry", "1-1", exit_code=1)


def test_a_retry_that_died_before_removing_its_letter_counts_once(mock_stack):
    stack, recs = mock_stack, mock_stack.recs
    recs.learn([{"user": "a"}])
    (letter,) = dead_letters.latest(recs.store, 10)
    (stack.folder / "fixed.jsonl").write_text(json.dumps({"id": letter.id, "payload": '{"user": "a", "item": "x"}'}))
    retry = ["dead-letters", "retry", "--corrected", "fixed.jsonl"]
    die = "import os; from stream_recs import cli; import stream_recs.store.dead_letters as letters; "
    die += "letters.remove = lambda *_: os._exit(9); cli.main()"
    stack.run(*retry, launcher=["-c", die], exit_code=9)
    assert "Learned 1" in stack.run(*retry)
    assert (recs.stats().events, dead_letters.latest(recs.store, 10)) == (1, [])


def test_workers_go_on_from_their_offsets_after_the_number_of_shards_has_changed(stack):
    events, path = clicks(60), stack.folder / "recs.dump"
    old = stack.worker(shards=3).joined()
    stack.send("clicks", events[:30])
    stack.learned(30)
    assert old.stop() == 0
    stack.run("dump", path)
    stack.send("clicks", events[30:])
    with vars(stack).pop("recs") as recs:
        recs.store.redis.delete(*recs.store.redis.keys(f"{stack.namespace}:*"))
    stack.run("restore", path, shards=2)
    stack.caught_up(stack.worker().joined())
    stack.learned(60)
    assert stack.recs.settings.shards == 2
