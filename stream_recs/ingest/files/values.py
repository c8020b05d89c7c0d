"""Reads the text of cells. Text that cannot be read is passed on as it is, so that validation gives the reason."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from typing import Any

import msgspec

from stream_recs.ingest.events import MILLISECONDS_FROM, epoch_seconds

NULLS = ("NULL", "\\N")  # how databases export an empty cell
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})")  # 1,000 may be a thousand
_DECIMAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
# With the year first, or the month in letters, day and month cannot be taken for one another.
_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?(\D|$)")
_MONTH_IN_LETTERS = re.compile(r"(?=.*\b\d{4}\b).*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)

_decode_numbers = msgspec.json.Decoder(list[float]).decode  # five times as fast as `float`


def readers(time_format: str | None) -> dict[str, Callable[[str], Any]]:
    """How to read each field that is not plain text."""
    time = partial(read_time_as, time_format) if time_format else read_time
    return {"rating": read_number, "boost": read_number, "ts": time, "expires": time, "tags": read_tags}


def read_cells(cells: Sequence[str], read: Callable[[str], Any] | None) -> list[Any]:
    """The values of a column, with None for an empty cell. `read` is called once for each distinct cell.

    >>> read_cells([" 4,5", "NULL", "", "x"], read_number)
    [4.5, None, None, 'x']
    """
    if all(cells):  # two usual columns need no work cell by cell: ids with no spaces, and epoch times
        joined = "".join(cells)
        if not read and joined.split(maxsplit=1) == [joined] and not any(null in joined for null in NULLS):
            return list(cells)
        if read is read_time and joined.isdecimal():
            with suppress(ValueError):  # one has a leading zero, or is too large
                numbers = _decode_numbers(f"[{','.join(cells)}]")
                return numbers if max(numbers) < MILLISECONDS_FROM else list(map(_epoch_time, numbers))
    values = dict.fromkeys(cells)
    for cell in values:
        if (text := cell.strip()) and text not in NULLS:
            values[cell] = read(text) if read else text
    return list(map(values.__getitem__, cells))


def read_number(text: str) -> float | str:
    """
    >>> [read_number(text) for text in ("4.5", "4,5", "4.5e0", "1,000", "NaN")]
    [4.5, 4.5, 4.5, '1,000', 'NaN']
    """
    plain = text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
    if _DECIMAL.fullmatch(plain) and math.isfinite(number := float(plain)):
        return number
    return text


def read_tags(text: str) -> Any:
    """
    >>> read_tags("Sci-Fi| Drama|"), read_tags('["a|b", "c"]')
    (['Sci-Fi', 'Drama'], ['a|b', 'c'])
    """
    if text.startswith("["):
        with suppress(ValueError):
            return msgspec.json.decode(text, type=list[str | int])
    return [tag for part in text.split("|") if (tag := part.strip())]


def read_time(text: str) -> float | str:
    """
    >>> {read_time(text) for text in ("1601868660", "1601868660000000", "2020/10/5 3:31", "Oct 5, 2020 3:31 AM")}
    {1601868660.0}
    >>> read_time("05-10-2020 03:31")
    '05-10-2020 03:31'
    """
    if len(text) <= 10 and text.isdecimal():
        return float(text)
    try:
        if text[4:5] == "-" or not isinstance(number := read_number(text), float):
            return _moment(_date(text))
        return _epoch_time(number)
    except (ValueError, OverflowError):
        return text


def _epoch_time(number: float) -> float:
    for _ in ("nanoseconds", "microseconds"):
        number /= 1000 if number >= MILLISECONDS_FROM * 1000 else 1
    return epoch_seconds(number)


def read_time_as(time_format: str, text: str) -> float | str:
    try:
        return _moment(datetime.strptime(text, time_format))
    except ValueError:
        return f"{text} (not {time_format})"


def _moment(date: datetime) -> float | str:
    """A far date, such as the 9999-12-31 that stands for never, stays text: as a number it would be milliseconds.

    >>> _moment(datetime(1970, 1, 2)), _moment(datetime(9999, 12, 31))
    (86400.0, '9999-12-31T00:00:00')
    """
    return epoch_seconds(date) if date.year < 5000 else date.isoformat()


def _date(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if len(text) > 64 or not (_YEAR_FIRST.match(text) or _MONTH_IN_LETTERS.match(text)):
            raise
    from dateutil.parser import parse

    text = re.sub(r"(GMT|UTC)(?=[-+])", " ", text)  # dateutil reads GMT+2 as POSIX does: two hours behind
    # dateutil takes what a date lacks from the default, so two defaults disagree unless it is complete.
    one, other = (parse(text, default=datetime(2000 + k, k, k), tzinfos=_zone) for k in (1, 3))
    if one != other:
        raise ValueError("incomplete")
    return one


def _zone(name: str | None, offset: int | None) -> timezone:
    if offset is None and name:
        raise ValueError("a zone's abbreviation may stand for several")
    return timezone(timedelta(seconds=offset)) if offset else UTC
