"""Workers and `replay` on Apache Kafka, with a schema registry that goes away."""

import signal
import urllib.error
import urllib.request

from scripts import registry as apicurio
from stream_recs.store.server import free_port
from tests.input.registries import Serializers, StandIn, message_classes, record
from tests.kafka.servers import wait_until
from tests.kafka.stack import clicks

CLICK = record(user="string", item="string")
PROTO = 'syntax = "proto3"; message Click { string user = 1; string item = 2; }'


def why_not_ready(port):
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz").close()
    except urllib.error.HTTPError as error:
        return error.read().decode()


def test_a_worker_waits_for_the_registry_and_counts_each_event_once(stack, need):
    need(apicurio.installed(), "Java and `python -m scripts.registry install`")
    with apicurio.Apicurio() as registry:
        write, port = Serializers(registry.url), free_port()
        avro, json, protobuf = write.avro(CLICK), write.json(), write.protobuf(message_classes(PROTO)("Click"))
        later = [*map(json, clicks(50, "j")), *(protobuf(**each) for each in clicks(50, "p")), b"\0\0\0\x27\x0f"]
        worker = stack.worker(
            schema_registry_url=registry.url.replace("//", "//me:s3cret@"), metrics_port=port
        ).joined()
        stack.send("clicks", map(avro, clicks(50, "a")))
        stack.learned(50)

        registry.stop()
        stack.send("clicks", [*map(avro, clicks(50, "b")), *later, *clicks(50)], partition=0)
        worker.says(f"the schema registry at {registry.url} does not answer")
        assert "the schema registry" in wait_until(lambda: why_not_ready(port), "it is not ready")
        stack.learned(100)  # those before the first with a new schema

        registry.start()
        stack.learned(250, rejected=1)
        assert worker.says("working again").stop() == 0
        assert worker.log.count("partitions from the offsets in Redis") == 1
        assert "s3cret" not in worker.log
        assert b"has no schema 9999" in dict(stack.read("dead-letters", 1)[0].headers())["reason"]

        registry.process.send_signal(signal.SIGSTOP)
        stack.send("clicks", [avro(clicks(1)[0])])
        stalled = stack.worker(schema_registry_url=registry.url, stall_timeout=8)
        assert stalled.exit_code() == 1
        assert "the schema registry at" in stalled.log.partition("(stall_timeout)")[2]


def test_replay_waits_for_the_registry(stack):
    for role in ("clicks", "ratings", "items"):
        stack.create_topic(role, 1)
    with StandIn() as registry:
        stack.send("clicks", [*clicks(5), *map(Serializers(registry.url).avro(CLICK), clicks(20, "a"))])
        registry.fault, asked = (503, b""), len(registry.requests)
        replay = stack.start("replay", f"{stack.namespace}-2", "--schema-registry-url", registry.url)
        wait_until(lambda: len(registry.requests) > asked + 2, "it has asked again")
        registry.fault = None
        assert replay.says("holds 25 events; 0 were rejected").exit_code() == 0
