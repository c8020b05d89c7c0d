"""One namespace, driven as its operator would: through the command line, and with another Kafka client."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from functools import cached_property

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from stream_recs import Recommender
from stream_recs.store import heartbeats
from stream_recs.store.server import free_port
from tests.kafka.servers import wait_until


class Process:
    def __init__(self, command, environment, log):
        self._log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(command, env=environment, stdout=file, stderr=file, cwd=log.parent)

    @property
    def log(self):
        return self._log.read_text()

    def says(self, words, times=1):
        wait_until(lambda: self.process.poll() is not None or self.log.count(words) >= times, f"it says {words!r}")
        assert self.log.count(words) >= times, self.log
        return self

    def joined(self):
        return self.says("partitions from the offsets in Redis")

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.exit_code()

    def exit_code(self):
        return self.process.wait(120)


class Stack:
    def __init__(self, folder, **settings):
        self.folder, self.settings, self.processes = folder, {"kafka_session_timeout": 3} | settings, []
        self.namespace = settings["namespace"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for number, process in enumerate(self.processes):
            process.stop(signal.SIGKILL)
            print(f"--- process {number}\n{process.log}")  # pytest shows it if the test failed
        if "recs" in vars(self):
            self.recs.close()

    @cached_property
    def recs(self):
        return Recommender(**self.settings)

    @cached_property
    def admin(self):
        return AdminClient({"bootstrap.servers": self.settings["kafka"], "log_level": 0})

    def topic(self, role):
        return f"{self.namespace}.{role}"

    def start(self, *arguments, launcher=("-m", "stream_recs"), **settings):
        variables = {f"STREAM_RECS_{name.upper()}": str(value) for name, value in (self.settings | settings).items()}
        command, log = [sys.executable, *launcher, *map(str, arguments)], self.folder / f"{len(self.processes)}.log"
        self.processes.append(Process(command, os.environ | variables, log))
        return self.processes[-1]

    def run(self, *arguments, exit_code=0, **settings):
        process = self.start(*arguments, **settings)
        assert process.exit_code() == exit_code, process.log
        return process.log

    def worker(self, **settings):
        return self.start("worker", **settings)

    def serve(self, **settings):
        """Start `serve`, and return a function that posts events to it."""
        self.start("serve", port=(port := free_port()), **settings).says("Ready")

        def post(events):
            url, headers = f"http://127.0.0.1:{port}/v1/events", {"Content-Type": "application/json"}
            return json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(events).encode(), headers)))

        return post

    def producer(self, **options):
        defaults = {"bootstrap.servers": self.settings["kafka"], "enable.idempotence": True, "log_level": 0}
        return Producer(defaults | options)

    def create_topic(self, role, partitions=3, **config):
        self.admin.create_topics([NewTopic(self.topic(role), partitions, config=config)])[self.topic(role)].result()
        wait_until(lambda: self.topic(role) in self.admin.list_topics().topics, "the topic exists")

    def configure_topic(self, role, name, value):
        entry = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        topic = ConfigResource("topic", self.topic(role), incremental_configs=[entry])
        self.admin.incremental_alter_configs([topic])[topic].result()
        wait_until(lambda: self.admin.describe_configs([topic])[topic].result()[name].value == str(value), "it is set")

    def delete_before(self, role, offset):
        """Move the start of partition 0, as retention does."""
        for deletion in self.admin.delete_records([TopicPartition(self.topic(role), 0, offset)]).values():
            deletion.result()

    def send(self, role, values, options=None, **where):
        """One message for each value: bytes and None as they are, and anything else as JSON."""
        producer, errors = self.producer(**options or {}), []
        for value in values:
            message = value if isinstance(value, bytes | None) else json.dumps(value)
            producer.produce(self.topic(role), message, on_delivery=lambda error, _: errors.append(error), **where)
        assert producer.flush(60) == 0
        assert not any(errors), errors

    def read(self, role, count):
        options = {"group.id": f"{self.namespace}-{os.urandom(4).hex()}", "auto.offset.reset": "earliest"}
        consumer, messages = Consumer({"bootstrap.servers": self.settings["kafka"], "log_level": 0} | options), []
        consumer.subscribe([self.topic(role)])
        wait_until(lambda: messages.extend(consumer.consume(count, 0.2)) or len(messages) >= count, "they are read")
        consumer.close()
        return messages

    def learned(self, events, rejected=0):
        """Wait until all are counted and no list is stale, and check that no more than these were counted."""

        def settled():
            stats, store = self.recs.stats(), self.recs.store
            counted = stats.events >= events and stats.rejected >= rejected
            return counted and not any(shard.redis.hlen(shard.keys.stale_lists) for shard in store.shards)

        wait_until(settled, f"{events} events are learned")
        stats = self.recs.stats()
        assert (stats.events, stats.rejected) == (events, rejected)

    def lag(self, worker):
        """What the worker reports in a heartbeat from now on."""

        def fresh_beats():
            beats = heartbeats.current(self.recs.store).items()
            return [beat for name, beat in beats if name.endswith(f":{worker.process.pid}") and beat["at"] > since]

        since = time.time() + 0.5
        return wait_until(fresh_beats, "the worker reports")[0]["lag"]

    def caught_up(self, worker):
        wait_until(lambda: self.lag(worker) == 0, "the worker has no lag")


def clicks(count, prefix="u"):
    return [{"user": f"{prefix}{number // 3}", "item": f"i{number % 7}"} for number in range(count)]
