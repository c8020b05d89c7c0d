"""Holds any number of rows of any length in bounded memory, and gives them back in time order."""

import heapq
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, TypeVar

import msgspec

from stream_recs.ingest.files.pages import Page, pages
from stream_recs.ingest.files.rows import Raw, Row, decode_rows
from stream_recs.ingest.files.scratch import Scratch

RUN = 200_000  # rows that are sorted in memory at once,
RUN_BYTES = 24 << 20  # or fewer if they are long
MERGE_BYTES = 8 << 20  # a merge holds one page of each run, so it takes only as many runs as fit in this

Label = TypeVar("Label")
time_of = itemgetter(0)
# Sorting needs only the time, and a decoded event can take many times the memory of its JSON.
_decode_times = msgspec.json.Decoder(list[tuple[float, int, msgspec.Raw]]).decode


def interleaved(streams: Mapping[Label, Iterator[Row]]) -> Iterator[tuple[float, Label, int, Raw]]:
    """Merge streams that are each in time order, marking every row with its stream's label."""

    def labelled(label: Label) -> Iterator[tuple[float, Label, int, Raw]]:
        return ((time, label, line, raw) for time, line, raw in streams[label])

    return iter(heapq.merge(*map(labelled, streams), key=time_of))


class Spool:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._starts, self._sizes = array("q"), array("q")  # of each page, in the scratch file
        self._firsts = array("q", [0])  # the number of rows before each page, and in all
        self._in_order, self._latest = True, -float("inf")
        self._runs: dict[tuple[int, int], list[Spool]] = {}  # kept, since sorting again would take as much disk again

    def __len__(self) -> int:
        return self._firsts[-1]

    def append(self, page: Page[Any]) -> None:
        if self._in_order:
            times = [self._latest, *map(time_of, page.rows)]
            self._in_order, self._latest = times == sorted(times), times[-1]
        self._starts.append(self._scratch.append(json := page.json))
        self._sizes.append(len(json))
        self._firsts.append(len(self) + len(page.rows))

    def encoded(self, start: int, stop: int) -> Iterator[tuple[range, bytes]]:
        """Each page that holds any of these rows: the numbers of all its rows, and its JSON."""
        for page in range(bisect_right(self._firsts, start) - 1, bisect_left(self._firsts, stop)):
            numbers = range(self._firsts[page], self._firsts[page + 1])
            yield numbers, self._scratch.read(self._starts[page], self._sizes[page])

    def between(self, start: int, stop: int, decode: Callable[[bytes], list[Any]] = decode_rows) -> Iterator[Row]:
        """Rows in the order they were added."""
        return chain.from_iterable(_within(start, stop, *page, decode) for page in self.encoded(start, stop))

    def by_time(self, start: int, stop: int, skip: int) -> Iterator[Row]:
        """The same rows in stable time order, less the `skip` earliest."""
        if self._in_order or start + skip >= stop:
            return self.between(min(start + skip, stop), stop)
        if (start, stop) not in self._runs:
            self._runs[start, stop] = self._few_enough(list(self._sorted_runs(start, stop)))
        return islice(_merged(self._runs[start, stop], decode_rows), skip, None)

    def _sorted_runs(self, start: int, stop: int) -> Iterator["Spool"]:
        rows, size = [], 0
        for numbers, json in self.encoded(start, stop):
            rows += _within(start, stop, numbers, json, _decode_times)
            size += len(json)
            if len(rows) >= RUN or size >= RUN_BYTES or numbers.stop >= stop:
                yield self._new_run(sorted(rows, key=time_of))
                rows, size = [], 0

    def _few_enough(self, runs: list["Spool"]) -> list["Spool"]:
        """Merge neighbouring runs until one merge can take them all."""
        while len(runs) > (at_once := max(2, MERGE_BYTES // max(max(run._sizes) for run in runs))):
            runs = [self._new_run(_merged(runs[k : k + at_once], _decode_times)) for k in range(0, len(runs), at_once)]
        return runs

    def _new_run(self, rows: Iterable[Any]) -> "Spool":
        run = Spool(self._scratch)
        for page in pages(rows):
            run.append(page)
        return run


def _within(start: int, stop: int, numbers: range, json: bytes, decode: Callable[[bytes], list[Any]]) -> list[Any]:
    return decode(json)[max(start - numbers.start, 0) : stop - numbers.start]


def _merged(runs: Sequence[Spool], decode: Callable[[bytes], list[Any]]) -> Iterable[Row]:
    return heapq.merge(*(run.between(0, len(run), decode) for run in runs), key=time_of)
