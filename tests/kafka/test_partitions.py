"""Partitions that hold something odd."""

import json

from tests.kafka.batches import batch_of, produce, stored_batches, with_checksum
from tests.kafka.servers import wait_until
from tests.kafka.stack import clicks


def test_an_empty_control_batch_left_by_compaction_is_skipped(stack, broker):
    def is_compacted():
        stack.send("items", [{"kind": "item", "item": "a", "title": "new"}], key="a")
        batches = stored_batches(broker, stack.topic("items"))
        return any(batch[22] & 32 and batch[57:61] == bytes(4) for batch in batches)  # control, and with no records

    compact = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    stack.create_topic("items", 1, **compact, **{"delete.retention.ms": "0"})
    producer = stack.producer(**{"transactional.id": stack.namespace})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(stack.topic("items"), json.dumps({"kind": "item", "item": "a", "title": "old"}), key="a")
    producer.flush(60)
    # Its successor aborts the transaction. The marker is all that the new epoch has written, so its batch is kept.
    stack.producer(**{"transactional.id": stack.namespace}).init_transactions(60)
    wait_until(is_compacted, "the transaction's marker is emptied")

    worker = stack.worker().joined()
    stack.send("clicks", [{"user": "u", "item": "a"}])
    stack.learned(1)
    stack.caught_up(worker)
    assert stack.recs.history("u")[0].title == "new"
    assert "ERROR" not in worker.log


def test_a_header_whose_key_is_not_utf8_does_no_harm(stack, broker):
    stack.create_topic("clicks", 1)
    batch = batch_of([json.dumps(event).encode() for event in clicks(3)], headers=[("????", b"value")])
    produce(broker, stack.topic("clicks"), [with_checksum(batch.replace(b"????", b"\xff\xfe\xfd\xfc"))])
    stack.worker().joined()
    stack.learned(3)


def test_a_corrupt_batch_stops_only_its_partition_which_is_named_until_it_can_be_read(stack, broker):
    def overwrite(old, new):
        (segment,) = broker.folder.glob(f"data/{stack.topic('clicks')}-0/*.log")
        with segment.open("r+b") as file:
            file.seek(segment.read_bytes().index(old))
            file.write(new)

    stack.create_topic("clicks", 2)
    for prefix in ("before", "mended", "deleted", "after"):
        produce(broker, stack.topic("clicks"), [batch_of([json.dumps(e).encode() for e in clicks(3, prefix)])])
    overwrite(b"mended", b"MENDED")
    overwrite(b"deleted", b"DELETED")
    name, worker = f"{stack.topic('clicks')}/0", stack.worker()
    stack.send("clicks", clicks(30), partition=1)
    stack.learned(33)
    worker.says(f"cannot read {name}: the batch at offset 3 is corrupt")
    assert stack.lag(worker) == 9

    overwrite(b"MENDED", b"mended")
    stack.learned(36)
    worker.says(f"cannot read {name}: the batch at offset 6 is corrupt (wrong checksum; it ends before offset 9)")
    stack.delete_before("clicks", 9)
    stack.learned(39)
    worker.says(f"EVENTS LOST: Kafka deleted offsets 6 to 8 of {name}").says(f"{name} is back")
    stack.caught_up(worker)
