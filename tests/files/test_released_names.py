"""A file that release 0.1.0 loaded is still known. The names here are those that its `load` wrote to Redis."""

import json

import duckdb
import pytest

from .test_loading import run_load

T = 1_600_000_000


def table(rows, bad=lambda k: False, padding=""):
    lines = (f"u{k},{padding}\n" if bad(k) else f"ü{k},i{k % 7},{k % 4}.5,{T + k * 7919 % 1000}\n" for k in range(rows))
    return "user,item,rating,ts\n" + "".join(lines)


def arrays(lines):
    """Good and bad elements in lines that are longer than a page, and lines that are not JSON."""

    def element(line, k):
        return [k, {"user": f"u{line}-{k}", "item": 2**70, "ts": T - k}, {"user": {"id": k}}, 'é"]]', None][k % 5]

    return "".join(json.dumps([element(line, k) for k in range(333)]) + "\n{cut off\n" for line in range(lines))


# Each file, and the same with more rows.
FILES = {
    "whole pages": (table(500), table(750)),
    "bad rows": (table(603, lambda k: k % 50 == 9), table(777, lambda k: k % 50 == 9)),
    "long bad rows": (table(300, lambda k: k % 9 > 6, "x" * 50_000), table(520, lambda k: k % 9 > 6, "x" * 50_000)),
    "arrays": ('{"user": "u", "item": "i"}\n' + arrays(2), '{"user": "u", "item": "i"}\n' + arrays(3)),
    "parquet": (table(260), table(300)),
}
NAMES = {
    "whole pages": {
        "file:94e62b2f0de751ebae9ab925:0:500.bb743ff06ae22137e420fde1": 500,
        "file:94e62b2f0de751ebae9ab925:500.bb743ff06ae22137e420fde1:750.600072aec7c280f166f93d10": 250,
    },
    "bad rows": {
        "file:94e62b2f0de751ebae9ab925:0:603.2aaf6df029e19a49e75336d2": 603,
        "file:94e62b2f0de751ebae9ab925:603.2aaf6df029e19a49e75336d2:777.4b08e3c1d278dd2dda1be010": 174,
    },
    "long bad rows": {
        "file:94e62b2f0de751ebae9ab925:0:300.3a549aba072c09dab2dcc9ca": 300,
        "file:94e62b2f0de751ebae9ab925:300.3a549aba072c09dab2dcc9ca:520.274b6a9d28df5bdd68b58edc": 220,
    },
    "arrays": {
        "file:e0fe81676b2822039e7fabfa:0:669.990e8a74a7642a3549c994de": 669,
        "file:e0fe81676b2822039e7fabfa:669.990e8a74a7642a3549c994de:1003.a86360980e1b404bb8ee8d3b": 334,
    },
    "parquet": {
        "file:5ae5f670df8ed8f6a24f686e:0:260.d3c73ac672b2f617b27d47c7": 260,
        "file:5ae5f670df8ed8f6a24f686e:260.d3c73ac672b2f617b27d47c7:300.a3736f8423fa51d74af20da5": 40,
    },
}


def save(name, text, path):
    path.write_text(text, encoding="utf-8")
    if name == "parquet":
        duckdb.execute(f"COPY (FROM read_csv('{path}')) TO '{path}.parquet'")
        return path.with_suffix(".parquet")
    return path


def loaded(recs, path):
    before = recs.stats()
    run_load(recs, path)
    return recs.stats().events + recs.stats().rejected - before.events - before.rejected


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("left", [0, 101], ids=["finished", "interrupted"])
def test_a_file_that_the_release_loaded_is_resumed(recs, tmp_path, name, left):
    (first, rows), (second, more) = NAMES[name].items()
    recs.store.redis.hset(recs.store.keys.offsets, first, rows - left)
    assert loaded(recs, save(name, FILES[name][0], tmp_path / "log")) == left
    assert loaded(recs, save(name, FILES[name][1], tmp_path / "grown")) == more
    assert recs.store.redis.hgetall(recs.store.keys.offsets) == {
        first.encode(): b"%d" % rows,
        second.encode(): b"%d" % more,
    }
