"""Tells a file's format by its content, so that standard input and misnamed files read like any other."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

from stream_recs.errors import BadInput
from stream_recs.ingest.files.columns import Columns
from stream_recs.ingest.files.delimited import read_delimited
from stream_recs.ingest.files.json_lines import read_json_lines
from stream_recs.ingest.files.parquet import read_parquet
from stream_recs.ingest.files.rows import Rows
from stream_recs.ingest.files.scratch import Scratch
from stream_recs.ingest.files.text import Text
from stream_recs.settings import Settings

STANDARD_INPUT = "-"
GZIP, PARQUET = b"\x1f\x8b", b"PAR1"
JSON_START = re.compile(r'\[?\s*(\{\s*"|\{?$)')
BUFFER = 64 << 10


def read_rows(name: str, columns: Columns, settings: Settings) -> Iterator[Rows]:
    """Pages of a file's rows, in its own order."""
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if name == STANDARD_INPUT else stack.enter_context(Path(name).open("rb"))
            seekable = name != STANDARD_INPUT and file.seekable()
            stream = _Peeked(file)
            if stream.start.startswith(GZIP):
                stream, seekable = _Peeked(stack.enter_context(gzip.open(io.BufferedReader(stream)))), False
            if stream.start == PARQUET:  # its index is at its end, so it cannot be read as a stream
                yield from read_parquet((file if seekable else _copy(stream, stack)).fileno(), columns)
            else:
                yield from _read_text(Text(io.BufferedReader(stream, BUFFER)), columns, settings)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(getattr(error, "strerror", None) or f"damaged: {error}") from None


class _Peeked(io.RawIOBase):
    """A stream whose first bytes can be looked at and are still read, even if it is a pipe."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.start: bytes = file.read(len(PARQUET))
        self._unread = io.BytesIO(self.start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._unread.readinto(buffer) or int(self._file.readinto1(buffer))


def _copy(stream: io.RawIOBase, stack: ExitStack) -> Scratch:
    copy = stack.enter_context(closing(Scratch()))
    while data := stream.read(BUFFER):
        copy.append(data)
    return copy


def _read_text(text: Text, columns: Columns, settings: Settings) -> Iterator[Rows]:
    starts = list(islice(filter(None, map(str.strip, text.head)), 2))
    if not starts:
        raise BadInput("it is empty")
    as_json = any(map(JSON_START.match, starts))  # the first line may be cut off
    return read_json_lines(text, columns, settings) if as_json else read_delimited(text, columns)
