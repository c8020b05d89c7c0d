"""Parquet's types mean what the same values mean in CSV."""

import os
import subprocess
import sys
from datetime import date
from decimal import Decimal
from math import nan
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_recs.errors import BadInput
from stream_recs.ingest.files import Columns, Source, Unreadable
from stream_recs.settings import Settings

T = 1601868660
AN_ID = UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")

# A column, and the ids that were meant.
IDS = {
    "binary": (pa.array(["café".encode(), b'a\\"b', None]), ["café", 'a\\"b', None]),
    "padded binary": (pa.array([b"ab\0\0", b"abcd"], pa.binary(4)), ["ab", "abcd"]),
    "UUID": (pa.array([AN_ID.bytes], pa.uuid()), [str(AN_ID)]),
    "UUID as bytes": (pa.array([AN_ID.bytes, UUID(int=5).bytes], pa.binary(16)), [str(AN_ID), str(UUID(int=5))]),
    "decimal": (pa.array([Decimal("123.00"), Decimal("100.00"), Decimal("1.50")]), ["123", "100", "1.50"]),
    "long decimal": (pa.array([Decimal(10**30 + 1)], pa.decimal128(38, 4)), [str(10**30 + 1)]),
    "float": (pa.array([7.0, nan, 9e15, 1.5]), ["7", None, "9000000000000000", "1.5"]),
    "float32": (pa.array([1234567, nan, 4.1], pa.float32()), ["1234567", None, "4.1"]),
    "unsigned": (pa.array([2**64 - 1], pa.uint64()), [str(2**64 - 1)]),
    "dictionary": (pa.array(["007", None]).dictionary_encode(), ["007", None]),
    "dictionary of floats": (pa.array([7.0, None]).dictionary_encode(), ["7", None]),
}
# A column whose second value is no id, and the reason.
NO_IDS = {
    "not UTF-8": (pa.array([b"a", b"caf\xe9"]), "neither UTF-8 text nor a UUID"),
    "rounded": (pa.array([1, float(2**53 + 1)]), "too large to tell ids apart"),
    "rounded float32": (pa.array([1.0, 20_000_001.0], pa.float32()), "too large to tell ids apart"),
}
TAGS = {
    "null": (pa.array([["a|b", None, "c"], None, [None]]), [["a|b", "c"], None, []]),
    "fixed size": (pa.array([["a", None]], pa.list_(pa.string(), 2)), [["a"]]),
    "floats": (pa.array([[7.0, nan]]), [["7"]]),
    "integers": (pa.array([[7, None]]), [[7]]),
    "binary": (pa.array([["café".encode()]]), [["café"]]),
    "text": (pa.array(["a|b"]), [["a", "b"]]),
}
# An unread column, and the field that its values suggest.
DOUBTS = {
    "kinds": (pa.array(["purchase", "dislike"]), "kind"),
    "kinds in a dictionary": (pa.array(["purchase", "dislike"]).dictionary_encode(), "kind"),
    "dates as text": (pa.array(["2020-10-05"]), "ts"),
    "dates": (pa.array([date(2020, 10, 5)]), "ts"),
}
TIMES = {
    **{unit: (pa.array([T * 1000**k], pa.timestamp(unit)), T) for k, unit in enumerate(("s", "ms", "us", "ns"))},
    "zoned": (pa.array([T * 10**9 + 500_000_001], pa.timestamp("ns", "Asia/Tokyo")), T + 0.5),
    "date": (pa.array([date(2020, 10, 5)]), T - T % 86400),
    "nanoseconds": (pa.array([T * 10**9]), T),
    "nanoseconds as a float": (pa.array([T * 1e9]), T),
}


def log(**columns):
    rows = len(next(iter(columns.values())))
    return pa.table({"user": ["u"] * rows, "item": ["i"] * rows} | columns)


def catalogue(**columns):
    return pa.table({"item": ["i"] * len(next(iter(columns.values())))} | columns)


def rows_of(source):
    with source:
        return [event for page in source.in_file_order() for event in page.events()]


@pytest.fixture
def read(tmp_path):
    def read(table, **described):
        pq.write_table(table, tmp_path / "a.parquet")
        return rows_of(Source(tmp_path / "a.parquet", Settings(), Columns(**described)))

    return read


@pytest.mark.parametrize(("column", "meant"), IDS.values(), ids=IDS)
def test_ids(read, column, meant):
    assert [row.get("user") for row in read(log(user=column))] == meant


@pytest.mark.parametrize(("column", "reason"), NO_IDS.values(), ids=NO_IDS)
def test_an_id_is_never_guessed_at(read, column, reason):
    good, bad = read(log(user=column))
    assert good.keys() == {"user", "item"}
    assert isinstance(bad, Unreadable)
    assert bad.reason.startswith("user: ")
    assert reason in bad.reason


@pytest.mark.parametrize("column", [pa.array([["a"]]), pa.array([{"id": 7}])], ids=["list", "struct"])
def test_a_nested_column_is_no_id(read, column):
    with pytest.raises(BadInput, match="item: must not be nested"):
        read(log(item=column))


@pytest.mark.parametrize(("column", "meant"), TAGS.values(), ids=TAGS)
def test_tags(read, column, meant):
    assert [row.get("tags") for row in read(catalogue(tags=column))] == meant


@pytest.mark.parametrize(("column", "meant"), TIMES.values(), ids=TIMES)
def test_times(read, column, meant):
    assert read(log(ts=column))[0]["ts"] == meant


def test_a_time_format_is_for_text_only(read):
    assert read(log(ts=TIMES["s"][0]), time_format="%d/%m/%Y")[0]["ts"] == T
    assert read(log(ts=[20201005]), time_format="%Y%m%d")[0]["ts"] == T - T % 86400


def test_nan_is_an_empty_cell(read):
    assert read(log(rating=pa.array([4.1, nan], pa.float32()), ts=[nan, T])) == [
        {"user": "u", "item": "i", "rating": 4.1},
        {"user": "u", "item": "i", "ts": T},
    ]


@pytest.mark.parametrize(("column", "field"), DOUBTS.values(), ids=DOUBTS)
def test_an_unread_column_is_judged_by_its_values(read, column, field):
    with pytest.raises(BadInput, match=f"is the column 'c3' the {field}"):
        read(log(c3=column))


def test_other_unread_columns_spoil_nothing(read):
    others = {"c3": ["x" * 40_000] * 2048, "c4": [b"\xff"] * 2048, "price": [{"net": 1}] * 2048}
    table = pa.table({"user": ["u", None] * 1024, "item": ["i", None] * 1024} | others)
    assert read(table) == [{"user": "u", "item": "i"}] * 1024


def test_two_columns_of_one_name_are_refused(read):
    with pytest.raises(BadInput, match="any of 'user', 'User' could be the user"):
        read(log(User=["v"]))


def test_the_machines_time_zone_changes_nothing(tmp_path):
    """Monrovia was 44 minutes and 30 seconds behind until 1972."""
    naive, zoned = (pa.array([86400], pa.timestamp("s", zone)) for zone in (None, "UTC"))
    pq.write_table(catalogue(kind=["item"], ts=zoned, expires=naive), tmp_path / "a.parquet")
    code = "from stream_recs.ingest.files import *; from stream_recs.settings import Settings\n"
    code += "with Source('a.parquet', Settings()) as source: print(*(raw for *_, raw in in_time_order([source])))"
    environment = os.environ | {"TZ": "Africa/Monrovia"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert "'ts': 86400.0" in printed
    assert "'expires': 86400.0" in printed


def test_a_file_keeps_the_name_that_the_first_release_gave_it(tmp_path):
    table = pa.table(
        {
            "kind": pa.array(["rating", "item", None]).dictionary_encode(),
            "user": [7.0, None, 1e15],
            "item": [b"a", b"b", b"c"],
            "rating": pa.array([4.1, None, 5], pa.float32()),
            "id": [Decimal(1), None, Decimal(3)],
            "ts": pa.array([T * 10**9 + 123_456_789] * 3, pa.timestamp("ns", "Asia/Tokyo")),
            "tags": [None, [1, 2], []],
            "hidden": [None, True, False],
            "boost": [None, Decimal("2.00"), Decimal("1.50")],
            "expires": [None, date(9999, 12, 31), None],
        }
    )
    pq.write_table(table, tmp_path / "a.parquet")
    with Source(tmp_path / "a.parquet", Settings()) as source:
        assert source.digest(3) == "e3a051f07a909c67508f1308"
