"""Names a file by its rows. The names are stored in Redis, so what is hashed must never change.

It is the rows as JSON arrays of 250, and then an array of the rest, which may be empty. Every unreadable element of
one JSON line is hashed with the text of the first, which is the start of that line.
"""

import hashlib
from collections.abc import Iterator

from stream_recs.ingest.files.pages import PAGE_ROWS, encode
from stream_recs.ingest.files.rows import Unreadable, decode_rows
from stream_recs.ingest.files.spool import Spool

END_OF_AN_UNREADABLE_ROW = b'"]]'  # a page without one can be hashed as it is stored


def digest(spool: Spool, stop: int) -> str:
    """Names the first `stop` rows, whatever comes after them."""
    sha = hashlib.sha256(b"[")
    for numbers, json in _as_hashed(spool, stop):
        if numbers.start % PAGE_ROWS:
            sha.update(b",")
        sha.update(memoryview(json)[1:-1])
        if numbers.stop % PAGE_ROWS == 0:
            sha.update(b"][")
    sha.update(b"]")
    return sha.hexdigest()[:24]


def _as_hashed(spool: Spool, stop: int) -> Iterator[tuple[range, bytes]]:
    bad_line, text = 0, ""
    for numbers, json in spool.encoded(0, stop):
        if numbers.stop > stop or END_OF_AN_UNREADABLE_ROW in json:
            rows = decode_rows(json)[: stop - numbers.start]
            for place, (time, line, raw) in enumerate(rows):
                if isinstance(raw, Unreadable):
                    if line == bad_line:
                        rows[place] = time, line, Unreadable(raw.reason, text)
                    else:
                        bad_line, text = line, raw.text
            numbers, json = numbers[: len(rows)], encode(rows)
        yield numbers, json
