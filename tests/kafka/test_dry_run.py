"""`inspect` reads the latest messages of topics as a worker would, and leaves no trace."""

import json

from tests.input.registries import StandIn, record

T = 1601868660
NO_REDIS = {"redis_url": "redis://127.0.0.1:1/0"}


def inspect(stack, *flags, exit_code=0):
    return list(map(json.loads, stack.run("inspect", "--json", *flags, exit_code=exit_code, **NO_REDIS).splitlines()))


def test_it_reads_the_latest_of_all_partitions_and_writes_nothing(stack):
    def traces():
        groups = stack.admin.list_consumer_groups().result().valid
        return set(stack.admin.list_topics().topics), {group.group_id for group in groups}

    stack.create_topic("clicks", **{"retention.ms": "-1"})
    click = {"user": "ann", "item": "a"}
    stack.send("clicks", [click | {"kind": "view"}] * 50, partition=0, timestamp=(T - 60) * 1000)
    stack.send("clicks", [click | {"browser": "x"}, None, b"{", [click, click]], partition=1, timestamp=T * 1000)
    before = traces()

    (found,) = inspect(stack, "-n", 4)
    assert (found["name"], found["messages"], found["kinds"]) == (stack.topic("clicks"), 4, {"click": 3, "view": 1})
    assert (found["earliest"], found["latest"]) == ("2020-10-05T03:30:00Z", "2020-10-05T03:31:00Z")
    assert found["ignored_fields"] == ["browser"]
    assert [each["origin"] for each in found["rejects"]] == [f"{stack.topic('clicks')}/1@2"]

    assert "the user 'ann' owns 100%" in stack.run("inspect")

    (absent,) = inspect(stack, "--topic", stack.topic("absent"), exit_code=1)
    assert "does not exist" in absent["refusal"]
    assert "name one with --topic" in stack.run("inspect", "--namespace", f"{stack.namespace}-2", exit_code=1)
    assert traces() == before


def test_it_reads_only_committed_messages_through_the_mapping(stack):
    stack.create_topic("tracking", partitions=1)
    producer = stack.producer(**{"transactional.id": stack.namespace, "compression.type": "zstd"})
    producer.init_transactions(60)
    commit, abort, leave_open = producer.commit_transaction, producer.abort_transaction, producer.flush
    for item, end in {"a": commit, "b": commit, "c": commit, "d": abort, "e": leave_open}.items():
        message = {"type": "track", "event": "Product Viewed", "userId": "ann", "properties": {"product_id": item}}
        producer.begin_transaction()
        producer.produce(stack.topic("tracking"), json.dumps(message))
        producer.flush(60)
        end(60)

    def items():
        (found,) = inspect(stack, "--topic", stack.topic("tracking"), "-n", 2, "--mapping", "segment")
        return [sample["item"] for sample in found["samples"]]

    assert items() == ["b", "c"]
    abort(60)


def test_it_reads_framed_messages_through_the_registry(stack):
    stack.create_topic("clicks", partitions=1)
    stack.send("clicks", [b"\0\0\0\0\1\4u1\4a7\2x"])
    with StandIn() as registry:
        registry.register("clicks", {"schema": json.dumps(record(user="string", item="string", browser="string"))})
        (found,) = inspect(stack, "--schema-registry-url", registry.url)
    assert (found["samples"][0]["item"], found["ignored_fields"]) == ("a7", ["browser"])
    assert "set schema_registry_url" in stack.run("inspect")
