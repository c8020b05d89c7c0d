"""Holds a file's rows in bounded memory, and gives them back in the file's order or in time order."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from operator import itemgetter

from msgspec import json, msgpack

from stream_recs.errors import Unavailable
from stream_recs.ingest.files.rows import Rows, pages
from stream_recs.ingest.files.scratch import Scratch

SORT_MEMORY = 16 << 20  # bytes, for SQLite's table and again for its sorter


class Spool:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._starts, self._sizes = array("q"), array("q")  # of each page, in the scratch file
        self._firsts = array("q", [0])  # the number of rows before each page, and in all
        self._names: dict[str, None] = {}  # of the columns that any page has
        self._in_order, self._latest = True, -float("inf")
        self._sorted: dict[tuple[int, int], Spool] = {}  # kept, since sorting again would take as much disk again

    def __len__(self) -> int:
        return self._firsts[-1]

    def append(self, page: Rows) -> None:
        self._in_order = self._in_order and self._latest <= page.times[0] and page.times == sorted(page.times)
        self._latest = page.times[-1]
        self._names |= dict.fromkeys(page.columns)
        self._starts.append(self._scratch.append(data := _encode(page)))
        self._sizes.append(len(data))
        self._firsts.append(len(self) + len(page))

    def between(self, start: int, stop: int) -> Iterator[Rows]:
        """Pages of these rows, in the order they were added."""
        if start >= stop:
            return
        for number in range(bisect_right(self._firsts, start) - 1, bisect_left(self._firsts, stop)):
            page = _decode(self._scratch.read(self._starts[number], self._sizes[number]))
            first = self._firsts[number]
            yield page if start <= first <= stop - len(page) else page[max(start - first, 0) : stop - first]

    def by_time(self, start: int, stop: int, skip: int = 0) -> Iterator[Rows]:
        """The same rows in stable time order, less the `skip` earliest."""
        if self._in_order or start + skip >= stop:
            return self.between(start + skip, stop)
        if (start, stop) not in self._sorted:
            self._sorted[start, stop] = self._sort(start, stop)
        return self._sorted[start, stop].between(skip, stop - start)

    def _sort(self, start: int, stop: int) -> "Spool":
        import sqlite3  # most logs are in order already

        result = Spool(self._scratch)
        try:
            with closing(sqlite3.connect("")) as database:  # with no name it is temporary
                database.executescript(
                    f"PRAGMA temp_store = FILE; PRAGMA cache_size = -{SORT_MEMORY >> 10}; CREATE TABLE rows (time, row)"
                )
                for page in self.between(start, stop):
                    rows = map(json.Encoder().encode, zip(*map(page.column, self._names), strict=True))
                    database.executemany("INSERT INTO rows VALUES (?, ?)", zip(page.times, rows, strict=True))
                in_order = map(itemgetter(0), database.execute("SELECT row FROM rows ORDER BY time, rowid"))
                for found in pages(in_order, len):
                    columns = map(list, zip(*json.decode(b"[%b]" % b",".join(found)), strict=True))
                    result.append(Rows(dict(zip(self._names, columns, strict=True))))
        except sqlite3.OperationalError as error:
            raise Unavailable(
                f"this input needs a temporary folder, and sorting in it failed ({error}): set TMPDIR to one with room"
            ) from None
        return result


def _encode(page: Rows) -> bytes:
    try:
        return msgpack.encode(page.columns)
    except OverflowError:  # JSON is slower, but holds integers of any size
        return json.encode(page.columns)


def _decode(data: bytes) -> Rows:
    return Rows(json.decode(data) if data.startswith(b"{") else msgpack.decode(data))
