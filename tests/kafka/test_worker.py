"""What a worker does when nothing goes wrong."""

import json
import signal
import time
import urllib.request
from importlib.resources import files
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition

from stream_recs.store.server import free_port
from tests.kafka.servers import wait_until
from tests.kafka.stack import clicks

CRITICS = files("stream_recs") / "critics.csv"

# aiokafka leaves its group after 300 seconds without a poll. This runs the clock for that 200 times as fast.
FAST_POLL_CLOCK = """
import time, types
from aiokafka.consumer import subscription_state
from stream_recs.cli import main
subscription_state.time = types.SimpleNamespace(monotonic=lambda: 200 * time.monotonic())
main()
"""


def test_known_answers_come_out_through_kafka(any_stack):
    any_stack.settings["shrink"] = 0
    assert "Published 35 events" in any_stack.run("publish", CRITICS)
    worker, recs = any_stack.worker().joined(), any_stack.recs
    any_stack.learned(35)

    def scores(model):
        return [(entry.item, round(entry.score, 4)) for entry in recs.recommend("Toby", 3, model)]

    night, lady, luck = "The Night Listener", "Lady in the Water", "Just My Luck"
    assert scores("user-pearson") == [(night, 3.3478), (lady, 2.8325), (luck, 2.5310)]
    assert scores("user-euclidean") == [(night, 3.5002), (lady, 2.7561), (luck, 2.4620)]
    assert scores("item-euclidean") == [(night, 3.1826), (luck, 2.5983), (lady, 2.4731)]
    assert [round(user.score, 4) for user in recs.similar_users("Toby", 5)] == [0.9912, 0.9245, 0.8934, 0.6628, 0.3812]
    assert [round(item.score, 4) for item in recs.similar("Superman Returns", 5, "pearson")] == [0.658, 0.488, 0.1118]
    cached = json.loads(recs.store.redis.fcall_ro("recs_for_user", 1, any_stack.namespace, "Toby", 10))["items"]
    assert {entry["item"] for entry in cached} == {night, lady, luck}
    assert worker.stop() == 0


def test_bad_messages_become_dead_letters_and_their_neighbours_are_learned(any_stack):
    any_stack.worker().joined()
    good, bad = {"user": "a", "item": "x"}, {"user": "a", "item": "y", "rating": 9}
    any_stack.send("items", [good, b"\xff not json", None, [good, bad, good], b"", good], partition=0)
    any_stack.learned(4, rejected=3)

    letters = {dict(m.headers())["origin"].decode(): m for m in any_stack.read("dead-letters", 3)}
    origin = f"{any_stack.topic('items')}/0@"
    assert letters.keys() == {f"{origin}1", f"{origin}3[1]", f"{origin}4"}
    assert letters[f"{origin}1"].value() == b"\xff not json"
    assert json.loads(letters[f"{origin}3[1]"].value()) == bad
    assert b"outside 0 to 5" in dict(letters[f"{origin}3[1]"].headers())["reason"]
    assert f"{origin}3[1]  rating: 9 is outside" in any_stack.run("dead-letters", "list")


def test_a_killed_worker_goes_on_from_the_offsets_in_redis(any_stack):
    worker = any_stack.worker().joined()
    any_stack.send("clicks", clicks(60))
    any_stack.learned(60)
    worker.stop(signal.SIGKILL)
    any_stack.send("clicks", clicks(30, "v"))
    any_stack.worker(kafka_group="another").says("; 30 messages wait")  # which has no offsets in Kafka
    any_stack.learned(90)


def test_an_event_with_no_time_gets_its_records(stack):
    stack.create_topic("clicks")
    sent = int(time.time()) - 3600
    stack.send("clicks", [{"user": "a", "item": "x"}], timestamp=sent * 1000)
    stack.worker()
    stack.learned(1)
    assert stack.recs.history("a")[0].ts == sent


def test_gzip_snappy_lz4_and_zstd_messages_are_learned(stack, broker):
    stack.worker().joined()
    codecs = {"gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
    for codec in codecs:
        stack.send("clicks", clicks(300, codec), {"compression.type": codec, "linger.ms": 1000}, partition=0)
    stack.learned(1200)

    segment, stored = next(broker.folder.glob(f"data/{stack.topic('clicks')}-0/*.log")).read_bytes(), set()
    while segment:  # a batch has its length at byte 8, and its codec in the low bits of byte 22
        stored.add(segment[22] & 7)
        segment = segment[12 + int.from_bytes(segment[8:12]) :]
    assert stored >= set(codecs.values())


def test_only_committed_transactions_count_and_their_markers_leave_no_lag(stack):
    worker, producer = stack.worker().joined(), stack.producer(**{"transactional.id": stack.namespace})
    producer.init_transactions(60)
    for prefix, end in (("kept", "commit"), ("aborted", "abort"), ("later", "commit"), ("last", "abort")):
        producer.begin_transaction()
        for event in clicks(30, prefix):
            producer.produce(stack.topic("clicks"), json.dumps(event), partition=0)
        producer.flush(60)
        getattr(producer, f"{end}_transaction")(60)
    stack.learned(60)
    assert stack.recs.history("aborted0") == []

    monitor = Consumer({"bootstrap.servers": stack.settings["kafka"], "group.id": f"stream-recs.{stack.namespace}"})
    partition = TopicPartition(stack.topic("clicks"), 0)
    wait_until(lambda: monitor.committed([partition], 60)[0].offset == 4 * 31, "Kafka's own offset is at the end")
    stack.caught_up(worker)
    stack.learned(60)


def test_a_compacted_topic_is_read_across_its_gaps(stack):
    compact = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    stack.create_topic("items", 1, **compact)
    for item, titles in (("a", ["old", "older", "A"]), ("b", ["old", "B"]), ("gone", ["old", None]), ("c", ["C"])):
        for title in titles:
            stack.send("items", [title and {"kind": "item", "item": item, "title": title}], key=item)
    wait_until(lambda: b"old" not in b"".join(m.value() or b"" for m in stack.read("items", 4)), "it is compacted")
    worker = stack.worker().joined()
    stack.send("clicks", [{"user": "u", "item": item} for item in "abc"])
    stack.learned(3)
    stack.caught_up(worker)
    assert {touch.title for touch in stack.recs.history("u")} == {"A", "B", "C"}
    assert "ERROR" not in worker.log


def test_workers_share_each_topic_evenly(stack):
    ports = [free_port() for _ in range(3)]
    workers = [stack.worker(metrics_port=port) for port in ports]
    wait_until(lambda: all("reading 3 part" in worker.log.rpartition("INFO")[2] for worker in workers), "all are in")
    for partition in range(3):
        stack.send("clicks", clicks(30), partition=partition)
        stack.send("ratings", [{"user": "a", "item": "x", "rating": 3}, b"bad"], partition=partition)
    stack.learned(93, rejected=3)
    for worker, port in zip(workers, ports, strict=True):
        stack.caught_up(worker)
        page = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        assert 'stream_recs_events_total{outcome="accepted"} 31.0' in page
        assert 'stream_recs_events_total{outcome="rejected"} 1.0' in page
        assert "stream_recs_lag_messages 0.0" in page
        assert "stream_recs_event_to_list_seconds_count 0.0" not in page
        assert "stream_recs_training_loss{" in page
    assert stack.run("status").count("writer    worker@") == 3


def test_a_worker_with_no_partition_stands_by_for_any_time_and_takes_over(stack):
    one_topic = dict.fromkeys(["ratings_topic", "items_topic"], stack.topic("clicks"))
    workers = [stack.start("worker", launcher=["-c", FAST_POLL_CLOCK], partitions=1, **one_topic) for _ in range(2)]
    spare = wait_until(lambda: next((w for w in workers if "reading 0 part" in w.log), None), "one has no partition")
    for _ in range(3):  # each takes a heartbeat, and so minutes by that clock
        stack.caught_up(spare)
    workers.remove(spare)
    assert workers[0].joined().stop() == 0
    stack.send("clicks", clicks(30))
    stack.learned(30)


def test_a_worker_that_was_long_without_redis_or_suspended_goes_on(stack, own_redis):
    stack.settings["redis_url"] = own_redis.url
    worker = stack.start("worker", launcher=["-c", FAST_POLL_CLOCK]).joined()
    own_redis.kill()
    worker.says("trying again")
    time.sleep(2)
    own_redis.start()
    stack.send("clicks", clicks(30))
    stack.learned(30)

    worker.process.send_signal(signal.SIGSTOP)
    group = f"stream-recs.{stack.namespace}"
    wait_until(lambda: not stack.admin.describe_consumer_groups([group])[group].result().members, "it is put out")
    worker.process.send_signal(signal.SIGCONT)
    wait_until(lambda: stack.admin.describe_consumer_groups([group])[group].result().members, "it is in again")
    stack.send("clicks", clicks(30, "v"))
    stack.learned(60)


def test_messages_larger_than_a_fetch_or_than_the_limit_stop_nothing(stack):
    stack.create_topic("clicks", **{"max.message.bytes": "5000000"})
    large = [{"user": "a", "item": "x", "note": "x" * size} for size in (900_000, 3_000_000)]
    for partition in range(3):
        stack.send(
            "clicks", [*large, b"[" * 900_000, *clicks(1)], {"message.max.bytes": 5_000_000}, partition=partition
        )
    stack.worker()
    stack.learned(6, rejected=6)


def test_sigterm_while_joining_is_a_clean_stop(stack):
    worker = stack.worker().says("joining")
    assert worker.stop() == 0
    assert "Traceback" not in worker.log


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="reads Linux's table of sockets")
def test_a_worker_listens_nowhere_and_writes_no_file(mock_stack):
    worker = mock_stack.worker().joined()
    held = {str(link.readlink()) for link in Path(f"/proc/{worker.process.pid}/fd").iterdir()}
    sockets = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    assert {fields[3] for fields in sockets if f"socket:[{fields[9]}]" in held} == {"01"}  # established; 0A listens
    assert [path.name for path in mock_stack.folder.iterdir()] == ["0.log"]


@pytest.mark.parametrize("command", [["worker"], ["publish", CRITICS], ["replay", "new"]], ids=lambda words: words[0])
def test_an_unreachable_broker_is_one_line(mock_stack, command):
    address = f"127.0.0.1:{free_port()}"
    (line,) = mock_stack.run(*command, kafka=address, exit_code=1).splitlines()
    assert line.startswith(f"Error: cannot reach Kafka at {address}")
