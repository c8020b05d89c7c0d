"""Memory and disk are bounded in bytes, whatever a file holds."""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from stream_recs import Recommender
from stream_recs.shop import Shop

T = 1_600_000_000
SCALE = int(os.environ.get("BOUNDS_SCALE", "1"))  # the same bounds hold for files this many times as large
LINES, LONG = 300 * SCALE, "x" * 900_000
READER_MB, COMMAND_MB = 250, 450  # with Python's own; a command also has the engine's

# The peak is read from /proc, since `getrusage` would count what the parent held when it forked.
MEASURED = """
import atexit, resource, sys
atexit.register(lambda: print(open("/proc/self/status").read()))
resource.setrlimit(resource.RLIMIT_FSIZE, ({disk}, {disk}))
"""
COMMAND = "from stream_recs.cli import main; main()"
READER = """
from stream_recs.cli.file_options import open_sources
from stream_recs.errors import BadInput
from stream_recs.ingest.files import Columns, in_time_order
from stream_recs.settings import Settings
try:
    with open_sources(sys.argv[1:], Settings(), Columns()) as sources:
        print(sum(1 for _ in in_time_order(sources)), "rows")
except BadInput as error:
    print(error)
"""


@pytest.fixture
def run(need, tmp_path):
    """Runs Python with a cap on the size of a file. Gives what it printed, and its peak memory in MB."""
    need(Path("/proc/self/status").exists(), "Linux")

    def measure(code, *arguments, disk_mb=2000 * SCALE):
        command = [sys.executable, "-c", MEASURED.format(disk=disk_mb << 20) + code, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(tmp_path)})
        assert "Traceback" not in done.stderr, done.stderr
        printed, _, status = done.stdout.partition("Name:")
        return printed + done.stderr, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10

    return measure


def write(path, *parts):
    """Each part is a gzip member, so that a long one is packed only once."""
    packed = {part: gzip.compress(part.encode(), 1) for part in set(parts)}
    path.write_bytes(b"".join(map(packed.get, parts)))
    return path


def numbered(before, after, count=LINES):
    """Lines that differ, and whose times run backwards."""
    return [part for k in range(count) for part in (before % {"k": k, "ts": T - k}, after)]


@pytest.fixture(scope="module")
def messy_log(tmp_path_factory):
    """A shop's log, then long lines that are not JSON, then long events that are not valid."""
    good = "".join(json.dumps(event) + "\n" for event in Shop().events(3000, end=T))
    invalid = numbered('{"ts": %(ts)d, "item": "a", "user": "', LONG + '"}\n', LINES // 2)
    return write(tmp_path_factory.mktemp("log") / "log.gz", good, *[LONG + "\n"] * (LINES // 2), *invalid)


@pytest.mark.parametrize("command", ["load", "evaluate", "publish"])
def test_long_bad_lines(run, messy_log, command, request, namespace):
    with Recommender() as recs:
        recs.engine.start()  # compiling takes memory of its own
    if command == "load":
        flags = ["--redis-url", request.getfixturevalue("redis_url"), "--namespace", namespace]
    elif command == "publish":
        flags = ["--kafka", request.getfixturevalue("mock_broker")]
    else:
        flags = ["--requests", 100, "--history", 0]
    printed, peak = run(COMMAND, command, messy_log, *flags)
    assert f"Rejected {LINES:,} " in printed
    assert peak < (READER_MB if command == "publish" else COMMAND_MB)


END, TAGS = LONG + '"}\n', '"ab",' * 100_000
GOOD_JSON, GOOD_CSV = '{"user": "u", "item": "i", "ts": 1}\n', "user,item,rating,ts\nu,i,1,1\n"
GOOD_ITEM = '{"kind": "item", "item": "i"}\n'
FILES = {  # the parts of each, which follow one good row
    "long good lines": [GOOD_JSON, *numbered('{"kind": "like", "user": 1, "item": 1, "ts": %(ts)d, "title": "', END)],
    "long keys": [GOOD_JSON, *numbered('{"user": "u", "item": "i", "%(k)d', LONG + '": 1}\n')],
    "long ratings": [GOOD_JSON, *numbered('{"user": "u", "item": "i", "rating": "%(k)d', END)],
    "many tags": [GOOD_ITEM, *numbered('{"ts": %(ts)d, "kind": "item", "tags": [', TAGS + "1]}\n", LINES // 5)],
    "long cells": [GOOD_CSV, *numbered("u,i,%(k)d", LONG[:130_000] + ",1\n", 7 * LINES)],
    "many cells": [GOOD_CSV, *["ab," * 300_000 + "\n"] * 20],
}


@pytest.mark.parametrize("name", FILES)
def test_long_rows_of_every_kind(run, tmp_path, name):
    parts = FILES[name]
    rows = sum(part.endswith("\n") for part in parts)
    printed, peak = run(READER, write(tmp_path / "log.gz", *parts))
    assert printed.startswith(f"{rows} rows")
    assert peak < READER_MB


def test_many_files_share_one_bound(run, tmp_path):
    path = write(tmp_path / "log.gz", GOOD_CSV, *numbered("u,i,%(k)d", LONG[:10_000] + ",1\n", 1000))
    printed, peak = run(READER, *[path] * 30 * SCALE)
    assert printed.startswith(f"{30_030 * SCALE} rows")
    assert peak < READER_MB


def test_a_row_that_never_ends_is_refused(run, tmp_path):
    printed, peak = run(READER, write(tmp_path / "log.gz", GOOD_CSV + '"\n', *['",' + "ab," * 3000 + '"\n'] * 5000))
    assert "line 3: a quote opens here" in printed
    assert peak < READER_MB


@pytest.mark.parametrize(("long_rows", "outcome"), [(20, f"{LINES} rows"), (LINES, "its values are too long")])
def test_long_parquet_values(run, tmp_path, long_rows, outcome):
    rows = f"SELECT 'u' AS user, repeat('x', if(range < {long_rows}, 900000, 1)) AS item FROM range({LINES})"
    duckdb.execute(f"COPY ({rows}) TO '{tmp_path}/log' (FORMAT parquet, STRING_DICTIONARY_PAGE_SIZE_LIMIT 2000000)")
    printed, peak = run(READER, tmp_path / "log")
    assert outcome in printed
    assert peak < READER_MB


def test_an_array_of_numbers_takes_room_for_its_elements_only(run, tmp_path, redis_url, namespace):
    numbers = json.dumps([7] * 20_000) + "\n"
    path = write(tmp_path / "log.gz", GOOD_JSON, *[numbers] * SCALE)
    printed, _ = run(COMMAND, "load", path, "--redis-url", redis_url, "--namespace", namespace, disk_mb=20)
    assert f"Rejected {20_000 * SCALE:,} " in printed
    assert "line 2: an event must be a JSON object - [7, 7, 7" in printed
    assert "line 2: an event must be a JSON object - 7\n" in printed


@pytest.mark.parametrize("disk_mb", [20, 50], ids=["while reading", "while sorting"])
def test_a_full_temporary_folder_gets_one_line(run, tmp_path, redis_url, namespace, disk_mb):
    path = write(tmp_path / "log.gz", *FILES["long good lines"][: 1 + 2 * 45])
    printed, _ = run(COMMAND, "load", path, "--redis-url", redis_url, "--namespace", namespace, disk_mb=disk_mb)
    error = rf"Error: this input needs a temporary folder, and writing to {tmp_path} .*TMPDIR.*\n"
    assert re.fullmatch(rf"(Note: .*\n)*{error}", printed)


def test_a_small_file_needs_no_room_in_the_temporary_folder(run, tmp_path, redis_url, namespace):
    path = write(tmp_path / "log.gz", GOOD_CSV, *numbered("u,i,%(k)d", LONG[:10_000] + ",1\n", 1500))
    printed, _ = run(COMMAND, "load", path, "--redis-url", redis_url, "--namespace", namespace, disk_mb=10)
    assert "Rejected 1,500 " in printed


def test_a_file_that_is_refused_in_the_background_gets_one_line(run, tmp_path, redis_url, namespace):
    path = write(tmp_path / "log.gz", GOOD_CSV, "u,i,9,1\n" * 9)
    printed, _ = run(COMMAND, "load", path, "--redis-url", redis_url, "--namespace", namespace)
    assert re.fullmatch(rf"Error: {path}: 9 of its 10 ratings are outside 0 to 5.*\n", printed)
