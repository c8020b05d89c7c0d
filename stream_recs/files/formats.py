"""Tells a file's format by its content, so that standard input and misnamed files read like any other."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from stream_recs.batch import MAX_MESSAGE_BYTES
from stream_recs.errors import BadInput
from stream_recs.files.columns import Columns
from stream_recs.files.json_lines import read_json_lines
from stream_recs.files.parquet import read_parquet
from stream_recs.files.rows import Row
from stream_recs.files.tables import MAX_TITLE_LINES, read_delimited

STANDARD_INPUT = "-"
GZIP, PARQUET = b"\x1f\x8b", b"PAR1"
JSON_START = re.compile(r'\[?\s*(\{\s*"|\{?$)')
MAX_LINE = MAX_MESSAGE_BYTES


def read_rows(name: str, columns: Columns) -> Iterator[Row]:
    """A file's rows, in its own order."""
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if name == STANDARD_INPUT else stack.enter_context(Path(name).open("rb"))
            if name == STANDARD_INPUT or not file.seekable():
                file = _copy(file, stack)
            packed = _starts_with(file, GZIP)
            if packed:
                file = stack.enter_context(gzip.open(file))
            if _starts_with(file, PARQUET):
                yield from read_parquet(Path((_copy(file, stack) if packed else file).name), columns)
            else:
                yield from _read_text(file, columns)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(getattr(error, "strerror", None) or f"damaged: {error}") from None


def _copy(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def _starts_with(file: IO[bytes], magic: bytes) -> bool:
    start = file.read(len(magic))
    file.seek(0)
    return start == magic


def _read_text(file: IO[bytes], columns: Columns) -> Iterator[Row]:
    lines = _lines(file)
    head = list(islice(lines, MAX_TITLE_LINES))
    starts = [line.strip() for line in head if line.strip()]
    if not starts:
        raise BadInput("it is empty")
    as_json = any(map(JSON_START.match, starts[:2]))  # the first line may be cut off
    return (read_json_lines if as_json else read_delimited)(chain(head, lines), columns)


def _lines(file: IO[bytes]) -> Iterator[str]:
    readline, number = io.TextIOWrapper(file, "utf-8-sig").readline, 1
    try:
        while line := readline(MAX_LINE):
            if len(line) == MAX_LINE:
                raise BadInput(f"line {number} is too long: the limit is {MAX_LINE:,} characters")
            yield line
            number += 1
    except UnicodeDecodeError as error:
        number += error.object.count(b"\n", 0, error.start)
        raise BadInput(f"line {number} is not UTF-8 text: save the file as CSV in UTF-8") from None
