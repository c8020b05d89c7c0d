"""Turns the cells of a table, from any format, into the fields of events."""

from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from stream_recs.ingest.files.columns import Layout
from stream_recs.ingest.files.rows import LAST, LINE, TIME, WHOLE, Rows, Unreadable, pages, sort_time
from stream_recs.ingest.files.values import read_cells, readers

Record = tuple[int, Sequence[str] | Unreadable]  # a line and its cells


class Table:
    def __init__(self, layout: Layout, time_format: str | None, width: int, header: Sequence[str] | None) -> None:
        self.width, self._layout, self._header, self._readers = width, layout, header, readers(time_format)
        self._min_width = width  # a row may leave out the last columns if they have no name
        while header and not header[self._min_width - 1].strip():
            self._min_width -= 1

    def read_columns(self, lines: Sequence[int], cells: Sequence[Sequence[str]]) -> Rows | None:
        """The rows of `cells[column][row]`, or None if one may be empty or a header. Those need `read_records`."""
        fields = self._fields({name: cells[place] for name, place in self._layout.places.items()})
        for name, place in self._layout.places.items():
            label = self._header[place].strip() if self._header else None
            if name != "kind" and all(fields[name]) and not (label is not None and label in "".join(cells[place])):
                return _rows(lines, fields)
        return None

    def read_records(self, records: Iterable[Record]) -> Iterator[Rows]:
        for page in pages(self._with_content(records), lambda record: len(",".join(record[1])) + 1):
            lines, cells = zip(*page, strict=True)
            unreadable = {k: row for k, row in enumerate(cells) if type(row) is Unreadable}
            if unreadable:
                cells = tuple([""] * self.width if k in unreadable else row for k, row in enumerate(cells))
            places = self._layout.places.items()
            rows = _rows(lines, self._fields({name: list(map(itemgetter(place), cells)) for name, place in places}))
            yield _with_unreadable(rows, unreadable) if unreadable else rows

    def _with_content(self, records: Iterable[Record]) -> Iterator[Record]:
        """Drop empty rows, and the header where it recurs in files that were joined end to end."""
        width = self.width
        for record in records:
            line, cells = record
            if cells != self._header and "".join(cells).strip():
                fits = len(cells) == width or (len(cells) >= self._min_width and not "".join(cells[width:]).strip())
                if fits or type(cells) is Unreadable:
                    yield record
                else:
                    yield line, Unreadable(f"{len(cells)} fields, where {width} are expected", ",".join(cells))

    def _fields(self, cells: dict[str, Sequence[str]]) -> dict[str, list[Any]]:
        fields = {name: read_cells(column, self._readers.get(name)) for name, column in cells.items()}
        if kind := self._layout.kind:
            stated = fields.pop("kind", None) or [None] * len(next(iter(cells.values())))
            return {"kind": [each or kind for each in stated]} | fields
        return fields


def _rows(lines: Sequence[int], fields: dict[str, list[Any]]) -> Rows:
    absent = [None] * len(lines)
    times: list[Any] = fields.get("ts", absent)
    if set(map(type, times)) != {float}:
        times = list(map(sort_time, times, fields.get("kind", absent)))
    return Rows({TIME: times, LINE: list(lines), **fields})


def _with_unreadable(rows: Rows, unreadable: dict[int, Any]) -> Rows:
    columns = {name: list(column) for name, column in rows.columns.items()} | {WHOLE: rows.column(WHOLE)}
    for k, whole in unreadable.items():
        columns[TIME][k], columns[WHOLE][k] = LAST, whole
        if "kind" in columns:
            columns["kind"][k] = None
    return Rows(columns)
