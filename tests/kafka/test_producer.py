"""Sending events."""

import asyncio
import json
import tracemalloc

import pytest
from click.testing import CliRunner

from stream_recs.cli import main
from stream_recs.errors import BadInput, Unavailable
from stream_recs.ingest.kafka.producer import Producer
from stream_recs.settings import Settings
from tests.kafka.stack import clicks


def send(settings, *batches):
    async def send_at_once():
        async with Producer(Settings(**settings)) as producer:
            await asyncio.gather(*map(producer.send, batches))

    asyncio.run(send_at_once())


def test_each_kind_goes_to_its_topic_keyed_by_its_user(any_stack):
    routes = {
        "ratings": [{"user": "a", "item": "x", "rating": 0}, {"user": "a", "item": "x", "kind": "unrate"}],
        "clicks": [{"user_id": "a", "item": "x"}, {"user": "a", "kind": "forget"}],
        "items": [{"item": "a", "kind": "item", "title": "Ä"}],
    }
    send(any_stack.settings, [event for events in routes.values() for event in events])
    for role, events in routes.items():
        messages = any_stack.read(role, len(events))
        assert [(message.key(), json.loads(message.value())) for message in messages] == [(b"a", e) for e in events]


def test_a_users_events_stay_in_order_on_one_partition_in_sends_of_any_size(any_stack):
    many = [{"user": f"u{n % 50}", "item": "x" * 100, "id": n} for n in range(9000)]
    send(any_stack.settings, many)
    send(any_stack.settings, *([{"user": f"u{n}", "item": "y", "id": 9000 + n}] for n in range(50)))
    by_user = {}
    for message in any_stack.read("clicks", 9050):
        by_user.setdefault(message.key(), []).append((message.partition(), json.loads(message.value())["id"]))
    for user in range(50):
        partitions, ids = zip(*by_user[b"u%d" % user], strict=True)
        assert (len(set(partitions)), list(ids)) == (1, list(range(user, 9050, 50)))


def test_bad_values_reach_the_worker_as_they_are(mock_stack):
    send(mock_stack.settings, [{"user": "a", "item": "x", "rating": float("nan")}, {"user": "\ud800", "item": "x"}])
    mock_stack.worker()
    mock_stack.learned(0, rejected=2)


def test_publish_reports_an_unreadable_row_and_sends_the_rest(mock_stack):
    (mock_stack.folder / "log.jsonl").write_text('{"user": "a", "item": "x"}\n{"user": \n{"user": "b", "item": "x"}\n')
    said = mock_stack.run("publish", "log.jsonl")
    assert "Published 2 events" in said
    assert "log.jsonl:2: " in said
    assert dict(mock_stack.read("dead-letters", 1)[0].headers())["origin"] == b"log.jsonl:2"


def test_publish_states_each_kind_as_ours_and_fails_if_many_rows_are_bad(mock_stack):
    rows = ["uid,sku,event,qty", "u,a,paid,1", "u,a,Buy,-1", "u,,ping,"]
    (log := mock_stack.folder / "log.csv").write_text("\n".join(rows))
    command = [
        "publish",
        str(log),
        "--kafka",
        mock_stack.settings["kafka"],
        "--namespace",
        mock_stack.settings["namespace"],
    ]
    refused = CliRunner().invoke(main, command)
    assert (refused.exit_code, "kind_aliases" in refused.stderr) == (1, True)

    command += ["--kind-aliases", '{"paid": "purchase", "ping": null}']
    assert CliRunner().invoke(main, command).stdout == "Published 2 events.\nSkipped 1, by their kind.\n"
    assert [json.loads(message.value()) for message in mock_stack.read("clicks", 2)] == [
        {"user": "u", "item": "a", "kind": kind, "quantity": quantity}
        for kind, quantity in [("purchase", 1), ("refund", -1)]
    ]

    log.write_text("\n".join(rows + ["NA,a,paid,1"] * 4))
    failed = CliRunner().invoke(main, command)
    assert (failed.exit_code, "4 of 7 rows are rejected" in failed.stderr) == (1, True)


def test_an_event_too_large_for_the_broker_is_refused(stack):
    for others in (0, 200):
        with pytest.raises(BadInput, match="larger than Kafka"):
            send(stack.settings, [*clicks(others), {"user": "a", "item": "x", "note": "x" * 2_000_000}])


def test_an_event_that_the_topic_refuses_does_not_fail_the_next_send(stack):
    async def one_after_another():
        async with Producer(Settings(**stack.settings)) as producer:
            await producer.send(clicks(1))
            with pytest.raises(BadInput, match="larger than Kafka"):
                await producer.send([{"user": "u0", "item": "x", "note": "x" * 5000}])
            await producer.send(clicks(1))

    stack.create_topic("clicks", 1, **{"max.message.bytes": "2000"})
    asyncio.run(one_after_another())
    assert [json.loads(message.value()) for message in stack.read("clicks", 2)] == clicks(1) * 2


def test_a_large_send_is_not_held_in_memory_whole(stack):
    note = "x" * 100_000
    tracemalloc.start()
    try:
        send(stack.settings, [{"user": f"u{number}", "item": "x", "note": note} for number in range(1000)])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 50 << 20
    assert len(stack.read("clicks", 1000)) == 1000


def test_a_send_is_not_acknowledged_while_the_broker_hangs_and_works_again_after(stack, broker, monkeypatch):
    async def through_an_outage():
        async with Producer(Settings(**stack.settings)) as producer:
            await producer.send(clicks(1, "before"))
            broker.freeze()
            try:
                with monkeypatch.context() as patch:
                    patch.setattr("stream_recs.ingest.kafka.failures.PATIENCE", 1)
                    with pytest.raises(Unavailable, match="did not answer"):
                        await producer.send(clicks(1, "before"))
            finally:
                broker.thaw()
            await producer.send(clicks(1, "before"))

    asyncio.run(through_an_outage())
    assert len(stack.read("clicks", 2)) >= 2


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "no Kafka is set"),
        ({"kafka": "localhost"}, "must look like host:9092"),
        ({"kafka": "kafka://me:secret@localhost:9092"}, "must look like host:9092,host:9092$"),
        ({"kafka": "127.0.0.1:1", "kafka_security_protocol": "SASL_SSL"}, "needs kafka_username"),
        ({"kafka": "127.0.0.1:1", "kafka_security_protocol": "SSL", "kafka_ca_file": "none.pem"}, "cannot read"),
    ],
)
def test_senseless_kafka_settings_are_refused_before_connecting(settings, complaint):
    with pytest.raises(BadInput, match=complaint):
        send(settings)
