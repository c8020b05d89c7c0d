"""Decoding record batches, against aiokafka's encoder."""

import pytest
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_recs.ingest.batch import MAX_MESSAGE_BYTES
from stream_recs.ingest.kafka.records import RecordBatches
from tests.kafka.batches import CODECS, batch_of, with_checksum

sizes = st.sampled_from([0, 1, 100, 70_000, MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES + 1, 5_000_000])


def read_all(batches, max_bytes=1):
    records = []
    while not batches.is_done:
        records += batches.read(max_bytes)
    return [(offset, value) for offset, _, value in records]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.none() | sizes, min_size=1, max_size=6), sizes, st.sampled_from([*CODECS]), st.integers(0, 2))
def test_records_of_any_size_come_out_whole_or_cut_past_the_limit(value_sizes, header_size, codec, position):
    values = [size if size is None else bytes([place]) * size for place, size in enumerate(value_sizes)]
    batch = batch_of(values, codec, b"key", [("header", b"h" * header_size)])
    batches = RecordBatches(batch + batch[:-1], [], position)  # a reply may end in part of a batch
    expected = [(offset, value and value[: MAX_MESSAGE_BYTES + 1]) for offset, value in enumerate(values)]
    assert read_all(batches) == expected[position:]
    assert (batches.position, batches.corruption) == (max(len(values), position), "")


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_a_batch_of_very_many_tiny_records_comes_out_a_few_at_a_time(codec):
    batches = RecordBatches(batch_of([b"{}"] * 100_000, codec), [], 0)
    first = batches.read(1)
    assert len(first) <= 20_000
    assert ([offset for offset, _ in read_all(batches)], batches.corruption) == (list(range(len(first), 100_000)), "")


def test_a_key_over_the_limit_makes_its_message_too_long():
    records = read_all(RecordBatches(batch_of([b"{}", b"{}"], "zstd", b"k" * 5_000_000), [], 0))
    assert [(offset, len(value) > MAX_MESSAGE_BYTES) for offset, value in records] == [(0, True), (1, True)]


@pytest.mark.parametrize("codec", CODECS)
def test_a_batch_that_is_cut_short_under_a_good_checksum_is_corrupt(codec):
    batch = batch_of([b"%d" % number**9 for number in range(100)], codec)[:-40]
    batches = RecordBatches(with_checksum(batch[:8] + (len(batch) - 12).to_bytes(4) + batch[12:]), [], 0)
    assert read_all(batches) == []
    assert "the batch at offset 0 is corrupt" in batches.corruption


@pytest.mark.parametrize("magic", [0, 1])
def test_the_formats_from_before_kafka_0_11_are_read(magic):
    builder = LegacyRecordBatchBuilder(magic, 0, 1 << 20)
    for offset, value in enumerate([b"a", b"b", b"c"]):
        builder.append(offset, 1000, None, value)
    assert read_all(RecordBatches(bytes(builder.build()), [], 1)) == [(1, b"b"), (2, b"c")]
