"""Names a file by its rows. The names are stored in Redis, so what is hashed must never change.

A row is `[sort time, line, event]` in JSON. The rows are hashed as arrays of 250, and then an array of the rest, which
may be empty. An event's `deleted` is left out. Every unreadable element of one JSON line is hashed with the text of
the first, which is the start of that line.
"""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from stream_recs.ingest.files.rows import WHOLE, Unreadable
from stream_recs.ingest.files.spool import Spool

ARRAY_ROWS = 250
UNHASHED = "deleted"


def digest(spool: Spool, stop: int) -> str:
    """Names the first `stop` rows, whatever comes after them."""
    sha, count = hashlib.sha256(b"["), 0  # the rows in the array that is open
    for rows in _as_hashed(spool, stop):
        while rows:
            part, rows = rows[: ARRAY_ROWS - count], rows[ARRAY_ROWS - count :]
            sha.update(b"," if count else b"")
            sha.update(memoryview(msgspec.json.encode(part))[1:-1])
            count = (count + len(part)) % ARRAY_ROWS
            sha.update(b"" if count else b"][")
    sha.update(b"]")
    return sha.hexdigest()[:24]


def _as_hashed(spool: Spool, stop: int) -> Iterator[list[tuple[float, int, Any]]]:
    bad_line, text = 0, ""
    for page in spool.between(0, stop):
        events: list[Any]
        if WHOLE in page.columns:
            events = page.events()
            for k, (line, event) in enumerate(zip(page.lines, events, strict=True)):
                if isinstance(event, dict):
                    event.pop(UNHASHED, None)
                elif line == bad_line:
                    events[k] = Unreadable(event.reason, text)
                else:
                    bad_line, text = line, event.text
        else:
            fields = page.split_fields()
            fields.pop(UNHASHED, None)
            events = list(map(_struct(tuple(fields)), *fields.values()))
        yield list(zip(page.times, page.lines, events, strict=True))


@lru_cache
def _struct(names: tuple[str, ...]) -> type[msgspec.Struct]:
    """It encodes as the dict of the same fields would, and is several times as fast to make."""
    return msgspec.defstruct("Event", [(name, Any, None) for name in names], omit_defaults=True, gc=False)
