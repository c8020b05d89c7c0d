"""A dead-letter topic that fails stops nothing else."""

import asyncio

from stream_recs.ingest.kafka.producer import Producer
from stream_recs.settings import Settings
from stream_recs.store.dead_letters import Reject
from tests.kafka.batches import stored_batches
from tests.kafka.servers import wait_until
from tests.kafka.stack import clicks


def test_a_worker_learns_on_whatever_the_dead_letter_topic_refuses(stack):
    topic = stack.topic("dead-letters")
    stack.create_topic("dead-letters", 1, **{"max.message.bytes": "2000", "cleanup.policy": "compact"})
    worker = stack.worker().joined()
    stack.send("clicks", [b"short", b"long" * 5000, *[b"many" * 100] * 20, *clicks(3)], partition=0)
    stack.learned(3, rejected=22)
    short, long, *many = stack.read("dead-letters", 22)
    assert [letter.value() for letter in (short, *many)] == [b"short", *[b"many" * 100] * 20]
    assert long.value().startswith(b"long" * 200)
    assert dict(long.headers())["origin"].decode() == f"{stack.topic('clicks')}/0@1"
    assert ("cut" in dict(long.headers()), "cut" in dict(short.headers())) == (True, False)
    worker.says(f"topic {topic} refuses messages of").says("max.message.bytes")

    stack.configure_topic("dead-letters", "max.message.bytes", 20)
    stack.send("clicks", [b"no room", *clicks(3, "v")])
    stack.learned(6, rejected=23)
    worker.says(f"did not reach topic {topic}: its max.message.bytes is too low")

    stack.admin.delete_topics([topic])[topic].result()
    stack.send("clicks", [b"no topic", *clicks(3, "w")])
    stack.learned(9, rejected=24)
    worker.says(f"topic {topic} takes no dead letters: it does not exist")
    letters = stack.run("dead-letters", "list", "--json")
    assert "no room" in letters
    assert "no topic" in letters

    stack.create_topic("dead-letters", 1)
    assert [letter.value() for letter in stack.read("dead-letters", 1)] == [b"no topic"]
    assert worker.stop() == 0


def test_compaction_erases_no_letter_and_long_headers_are_cut(stack, broker):
    async def send(*rejects):
        async with Producer(Settings(**stack.settings)) as producer:
            await producer.send_dead_letters(rejects)

    def is_compacted():
        stack.send("dead-letters", [b"later"], key="same")
        return b"erased" not in b"".join(stored_batches(broker, stack.topic("dead-letters")))

    compact = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    stack.create_topic("dead-letters", 1, **compact)
    twin = Reject(0, "bad", "http[0]", b"twin")
    asyncio.run(send(twin, twin, Reject(0, "why" * 700_000, "where" * 400_000, b"wordy")))
    stack.send("dead-letters", [b"erased"], key="same")
    wait_until(is_compacted, "it is compacted")
    letters = stack.read("dead-letters", 3)[:3]
    assert [letter.value() for letter in letters] == [b"twin", b"twin", b"wordy"]
    assert dict(letters[2].headers())["reason"].startswith(b"whywhy")


def test_serve_and_publish_go_on_when_the_topic_refuses_and_the_producer_says_so(stack):
    async def has_it():
        async with Producer(Settings(**stack.settings)) as producer:
            return await producer.send_dead_letters([Reject(0, "bad", "here", b"letter")])

    stack.create_topic("dead-letters", 1)
    assert asyncio.run(has_it())
    stack.configure_topic("dead-letters", "max.message.bytes", 20)
    assert not asyncio.run(has_it())

    verdict = stack.serve()([{"user": "no item"}, {"user": "a", "item": "x"}])
    assert (verdict["accepted"], verdict["rejected"]) == (1, 1)
    assert stack.recs.stats().rejected == 1

    (stack.folder / "log.jsonl").write_text('{"user": "a", "item": "x"}\n{"user": \n')
    said = stack.run("publish", "log.jsonl")
    assert "Published 1 event" in said
    assert f"did not reach topic {stack.topic('dead-letters')}" in said
