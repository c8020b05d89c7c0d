"""Delimited text: finds the header, and turns the cells of each row into an event."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from stream_recs.errors import BadInput
from stream_recs.ingest.files.columns import Columns, Layout, implied_kind, is_header, match_table
from stream_recs.ingest.files.rows import LAST, Row, Unreadable, placed
from stream_recs.ingest.files.values import read_number, readers

SEPARATORS = ("::", "\t", ",", ";", "|")
MAX_TITLE_LINES = 50
MAX_ROW = 4 << 20  # characters, in a row whose quoted cells run over several lines
NOTHING = {"", "NULL", "\\N"}  # the last two are how databases export an empty cell
RUNAWAY_QUOTE = "a quote opens here and swallows the lines after it"

Record = tuple[int, Sequence[str] | Unreadable]  # a line and its cells


class Split(NamedTuple):
    """One way to split one of a file's first lines."""

    lines_above: int
    separator: str
    cells: list[str]


def read_delimited(lines: Iterator[str], columns: Columns) -> Iterator[Row]:
    head = list(islice(lines, MAX_TITLE_LINES))
    named = next((split for split in _splits(head) if is_header(split.cells, columns)), None)
    above, separator, cells = named or _first_of_the_usual_shape(head)

    header: list[str] | None = cells
    if places := columns.numbered():
        if max(places.values()) >= len(cells):
            raise BadInput(f"--columns names column {max(places.values()) + 1}, but line {above + 1} has {len(cells)}")
        layout = Layout(places, columns.kind or implied_kind(set(places)))
        header = cells if is_header(cells, Columns()) else None
    elif separator == "::" and not named and len(cells) in (3, 4):
        layout, header = match_table(_double_colon_names(cells), columns), None
    else:
        layout = match_table(cells, columns)
    skip = above + 1 if header else 0
    return table_rows(_records(chain(head[skip:], lines), separator, skip), len(cells), header, layout, columns)


def _splits(head: list[str]) -> Iterator[Split]:
    """One at a time, since a line's cells can take twenty times its memory."""
    return (Split(k, each, _cells(line, each)) for k, line in enumerate(head) if line.strip() for each in SEPARATORS)


def _first_of_the_usual_shape(head: list[str]) -> Split:
    shapes = Counter((split.separator, len(split.cells)) for split in _splits(head))
    return max(_splits(head), key=lambda split: (len(split.cells) > 1, shapes[split.separator, len(split.cells)]))


def _cells(line: str, separator: str) -> list[str]:
    try:
        _, cells = next(_records([line], separator, 0))
    except BadInput:
        return []
    return [] if isinstance(cells, Unreadable) else list(cells)


def _double_colon_names(cells: list[str]) -> list[str]:
    """MovieLens and MovieTweetings publish their ratings and their films with `::` between fields, and no header."""
    if len(cells) == 3 and not isinstance(read_number(cells[2].strip()), float):
        return ["item", "title", "tags"]
    return ["user", "item", "rating", "ts"][: len(cells)]


def _records(lines: Iterable[str], separator: str, skipped: int) -> Iterator[Record]:
    if separator == "::":
        yield from enumerate((line.split("::") for line in lines), skipped + 1)
        return
    first = line = skipped + 1
    row_length = 0

    def measured() -> Iterator[str]:
        nonlocal row_length
        for text in lines:
            row_length += len(text)
            if row_length > MAX_ROW:
                raise BadInput(f"line {line}: {RUNAWAY_QUOTE}")
            yield text

    reader = csv.reader(measured(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            for cells in reader:
                yield line, cells
                line, row_length = first + reader.line_num, 0
            return
        except csv.Error as error:
            if first + reader.line_num > line + 1:
                raise BadInput(f"line {line}: {RUNAWAY_QUOTE}") from None
            yield line, Unreadable(f"unreadable row: {error}", "")
            line, row_length = line + 1, 0


def table_rows(
    records: Iterable[Record], width: int, header: Sequence[str] | None, layout: Layout, columns: Columns
) -> Iterator[Row]:
    read = readers(columns.time_format)
    plan = [(name, place, read.get(name)) for name, place in layout.places.items()]
    blank = {"kind": layout.kind} if layout.kind else {}
    needed = width
    while header and not header[needed - 1].strip():
        needed -= 1
    for line, cells in records:
        if isinstance(cells, Unreadable):
            yield LAST, line, cells
        elif len(cells) != width and (len(cells) < needed or "".join(cells[width:]).strip()):
            if "".join(cells).strip():
                yield LAST, line, Unreadable(f"{len(cells)} fields, where {width} are expected", ",".join(cells))
        elif cells != header:  # it comes again in files that were joined end to end
            event = blank.copy()
            for name, place, reader in plan:
                if (text := cells[place].strip()) not in NOTHING:
                    event[name] = reader(text) if reader else text
            if len(event) > len(blank) or "".join(cells).strip():
                yield placed(line, event)
