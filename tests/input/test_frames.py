"""`learn` reads a data frame as `load` reads the same table in a file."""

import subprocess
import sys
from datetime import date, datetime
from math import nan

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_recs import ItemEvent
from stream_recs.errors import BadInput
from stream_recs.ingest.files import Unreadable
from stream_recs.ingest.frames import FrameSource, as_frame, described_by
from stream_recs.settings import Settings
from tests.input.test_parquet import AN_ID, DOUBTS, IDS, NO_IDS, TAGS, TIMES, T, catalogue, log, rows_of

FORMS = {
    "arrow table": lambda table: table,
    "arrow batch": lambda table: table.to_batches()[0],
    "arrow reader": lambda table: table.to_reader(max_chunksize=2),
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "polars lazy": lambda table: pl.from_arrow(table).lazy(),
}


def read(frame, columns=None, kind=None, time_format=None):
    return rows_of(FrameSource(as_frame(frame), Settings(), described_by(columns, kind, time_format)))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
class TestEveryLibrary:
    @pytest.mark.parametrize(("column", "meant"), IDS.values(), ids=IDS)
    def test_ids(self, form, column, meant):
        assert [row.get("user") for row in read(form(log(user=column)))] == meant

    @pytest.mark.parametrize(("column", "reason"), NO_IDS.values(), ids=NO_IDS)
    def test_an_id_is_never_guessed_at(self, form, column, reason):
        assert reason in read(form(log(user=column)))[1].reason

    @pytest.mark.parametrize(("column", "meant"), TAGS.values(), ids=TAGS)
    def test_tags(self, form, column, meant):
        rows = read(form(catalogue(tags=column)))
        assert [str(row.get("tags")).replace("'", "") for row in rows] == [str(each).replace("'", "") for each in meant]

    @pytest.mark.parametrize(("column", "meant"), TIMES.values(), ids=TIMES)
    def test_times(self, form, column, meant):
        with_a_null = pa.concat_arrays([column, pa.nulls(1, column.type)])
        assert [row.get("ts") for row in read(form(log(ts=with_a_null)))] == [meant, None]

    @pytest.mark.parametrize(("column", "field"), DOUBTS.values(), ids=DOUBTS)
    def test_an_unread_column_is_judged_by_its_values(self, form, column, field):
        with pytest.raises(BadInput, match=f"is the column 'c3' the {field}. Row 0 .*columns={{'{field}': 'NAME'}}"):
            read(form(log(c3=column)))

    def test_text_ids_are_kept_as_they_are(self, form):
        ids = ["NULL", "NA", "nan", " 7", "007", "7.0", "user"]
        assert [row["user"] for row in read(form(log(user=ids)))] == ids

    def test_a_column_of_nulls_is_a_field_left_out(self, form):
        assert read(form(log(rating=pa.nulls(1), ts=pa.nulls(1)))) == [{"user": "u", "item": "i"}]

    def test_booleans(self, form):
        rows = read(form(catalogue(hidden=[True, False, None], title=["a", "b", "c"])))
        assert [ItemEvent(**row).hidden for row in rows] == [True, False, None]


def test_python_objects_and_every_null_of_pandas():
    users = [2**70, 7.0, np.int8(8), AN_ID, None, nan, pd.NA, pd.NaT]
    times = [pd.Timestamp(T, unit="s", tz="Asia/Tokyo"), datetime(2020, 10, 5, 3, 31), np.datetime64(T, "s"), T] * 2
    rows = read(pd.DataFrame({"user": pd.Series(users, dtype=object), "item": "i", "ts": times}))
    assert [row.get("user") for row in rows] == [str(2**70), "7", "8", str(AN_ID), *[None] * 4]
    assert {row["ts"] for row in rows} == {T}


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "float16", "category", "Sparse[float]", "Sparse[float32]"])
def test_the_types_of_pandas(dtype):
    frame = pd.DataFrame({"user": pd.Series([7, None]).astype(dtype), "item": "i"})
    assert [row.get("user") for row in read(frame)] == ["7", None]


def test_large_integers_beside_a_null_keep_their_digits():
    for dtype in ("Int64", pd.CategoricalDtype([2**60 + 1])):
        frame = pd.DataFrame({"user": pd.Series([2**60 + 1, None], dtype=object).astype(dtype), "item": "i"})
        assert read(frame)[0]["user"] == str(2**60 + 1)


def test_any_collection_holds_tags():
    tags = [("a", None), np.array(["b"]), {"d", "c"}, nan, [["e"]]]
    *good, nested = read(pd.DataFrame({"item": "i", "tags": tags}))
    assert [row.get("tags") for row in good] == [["a"], ["b"], ["c", "d"], None]
    assert nested == Unreadable("tags: must not be nested", "i,[['e']]")


def test_the_index_is_read_if_it_has_a_name():
    frame = log(ts=TIMES["zoned"][0]).to_pandas()
    assert read(frame.set_index(["user", "ts"])) == read(frame.set_index("user", drop=False)) == read(frame)
    unnamed = frame.set_index("ts").rename_axis(None)
    with pytest.raises(BadInput, match="'DatetimeIndex'"):
        read(unnamed)
    assert read(unnamed, {"ts": "DatetimeIndex"}) == read(frame)


def test_labels_need_not_be_text():
    frame = pd.DataFrame([["u", "i", 4]], columns=[0, 1, ("rating", "mean")])
    assert read(frame, {"user": 0, "item": 1, "rating": ("rating", "mean")}) == [
        {"user": "u", "item": "i", "rating": 4}
    ]
    assert read(frame, {"user": 1, "item": 0, "rating": None}) == [{"user": "i", "item": "u"}]


@pytest.mark.parametrize(
    ("frame", "refusal"),
    [
        (pd.DataFrame([["u", "v", "i"]], columns=["user", "user", "item"]), "any of 'user', 'user' could be the user"),
        (pd.DataFrame({"a": [1], "b": [2]}), "columns={'user': 'NAME', 'item': 'NAME', 'ts': 'NAME'}"),
        (log(kind=["odd"] * 3), 'kind_aliases={"odd": None}'),
        (log(rating=[0] * 50 + [8, 9, 10] * 9), "unrated=0"),
        (log(ts=[20201005]), "pass time_format='%Y%m%d'"),
        (log(rating=[4, 9, 10]), "such as 9 on row 1.*rating_max=10"),
        (log(ts=["05/10/2020"]), "Row 0: ts: must.*time_format"),
    ],
)
def test_a_refusal_names_keywords_and_rows(frame, refusal):
    with pytest.raises(BadInput, match=refusal) as raised:
        read(frame)
    assert "--" not in str(raised.value)


def test_rows_are_learned_in_time_order_and_reported_by_position(recs):
    frame = pd.DataFrame(
        [
            ("click", "ann", "new", T + 9, "a"),
            ("click", None, "new", T + 8, "b"),
            ("click", "ann", "new", T + 9, "a"),
            ("forget", "ann", None, T + 5, "c"),
            ("click", "ann", "old", T, "d"),
        ],
        columns=["kind", "user", "item", "ts", "id"],
        index=list("vwxyz"),
    )
    report = recs.learn(frame)
    assert (report.accepted, report.ignored) == (3, [2])
    assert [reject[:3] for reject in report.rejects] == [(1, "user: required", "learn() row 1")]
    assert [each.item for each in recs.history("ann")] == ["new"]


def test_a_frame_teaches_what_its_dicts_do_each_time_it_is_given(open_recs):
    events = [{"user": k % 90, "item": k * k % 31, "rating": k % 6, "ts": T + k} for k in range(4500)]
    by_dicts, by_frame = open_recs(), open_recs()
    by_dicts.learn(events)
    assert by_frame.learn(pl.DataFrame(events[::-1])).accepted == len(events)
    assert by_frame.history(7) == by_dicts.history(7)
    assert by_frame.similar(1, metric="pearson") == by_dicts.similar(1, metric="pearson")
    assert by_frame.learn(pl.DataFrame(events[:5])).accepted == 5


def test_the_keywords_describe_a_frame(recs, caplog):
    frame = pl.DataFrame({"who": ["ann", "bob"], "what": 7, "when": ["05/10/2020", None]})
    described = {"columns": {"user": "who", "item": "what", "ts": "when"}, "time_format": "%d/%m/%Y"}
    assert recs.learn(frame, kind="purchase", **described).accepted == 2
    assert recs.history("ann")[0].ts == (date(2020, 10, 5) - date(1970, 1, 1)).total_seconds()
    assert "1 of its 2 rows have no time" in caplog.text
    with pytest.raises(BadInput, match="describe a data frame"):
        recs.learn(frame.to_dicts(), **described)


def test_an_empty_frame_teaches_nothing(recs):
    for frame in (pd.DataFrame(), pl.DataFrame(schema=["user", "item"]), log(ts=[T]).slice(0, 0)):
        assert recs.learn(frame).accepted == 0


def test_dicts_made_of_a_frame_are_right_or_say_what_to_do(recs):
    good = {"user": 7, "item": "i", "ts": pd.Timestamp(T, unit="s", tz="Asia/Tokyo")}
    faults = [{"user": 7.0}, {"rating": nan}, {"rating": pd.NA}, {"ts": pd.NaT}, {"kind": pd.NA}]
    faults += [{"kind": "item", "title": nan}]
    report = recs.learn([good, *(good | fault for fault in faults), good | {"user": np.array([1, 2])}])
    assert ["give `learn` the frame" in reject.reason for reject in report.rejects] == [True] * len(faults) + [False]
    assert recs.history(7)[0].ts == T


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_one_library_is_enough(library):
    code = f"""
import datetime, sys
from stream_recs.ingest.frames import *
from stream_recs.settings import Settings
others = {{"pandas", "polars", "pyarrow", "duckdb"}}
assert as_frame([]) is None and not others & sys.modules.keys()
sys.modules.update(dict.fromkeys(others - {{"{library}"}}))
import {library}
frame = {library}.DataFrame({{"user": ["u"], "item": [7.0], "ts": [datetime.datetime(2020, 10, 5, 3, 31)]}})
with FrameSource(as_frame(frame), Settings(), described_by(None, None, None)) as source:
    print(next(source.by_time()).events() == [{{"user": "u", "item": "7", "ts": {T}}}])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"
