"""Holds any number of rows in bounded memory, and gives them back in time order."""

import hashlib
import heapq
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain, islice
from operator import itemgetter
from typing import TypeVar

import msgspec

from stream_recs.files.rows import Raw, Row

PAGE = 250  # rows; a merge holds one page of each run
RUN = 800 * PAGE  # rows that are sorted in memory at once,
RUN_BYTES = 24 << 20  # or fewer if they are long
IN_MEMORY = 16 << 20  # bytes; a larger spool moves to a temporary file

Label = TypeVar("Label")
time_of = itemgetter(0)
_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(list[Row]).decode


def pages(rows: Iterable[Row]) -> Iterator[list[Row]]:
    rest = iter(rows)
    return iter(lambda: list(islice(rest, PAGE)), [])


def interleaved(streams: Mapping[Label, Iterator[Row]]) -> Iterator[tuple[float, Label, int, Raw]]:
    """Merge streams that are each in time order, marking every row with its stream's label."""

    def labelled(label: Label) -> Iterator[tuple[float, Label, int, Raw]]:
        return ((time, label, line, raw) for time, line, raw in streams[label])

    return iter(heapq.merge(*map(labelled, streams), key=time_of))


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._starts = [0]  # where each page begins, and where the last one ends
        self._length, self._in_order, self._latest = 0, True, -float("inf")

    def close(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return self._length

    def append(self, page: list[Row]) -> None:
        """Add a page. All but the last must be full."""
        self._length += len(page)
        if self._in_order:
            times = [self._latest, *map(time_of, page)]
            self._in_order, self._latest = times == sorted(times), times[-1]
        self._file.seek(self._starts[-1])
        self._starts.append(self._starts[-1] + self._file.write(_encode(page)))

    def between(self, start: int, stop: int) -> Iterator[Row]:
        """Rows in the order they were added."""
        numbers = range(start // PAGE, -(-stop // PAGE))
        rows = chain.from_iterable(_decode(self._page(number)) for number in numbers)
        return islice(rows, start % PAGE, start % PAGE + stop - start)

    def by_time(self, start: int, stop: int, skip: int) -> Iterator[Row]:
        """The same rows in stable time order, less the `skip` earliest."""
        if self._in_order or start + skip >= stop:
            return self.between(min(start + skip, stop), stop)
        return islice(self._merge_sorted(start, stop), skip, None)

    def digest(self, stop: int) -> str:
        """Names the first `stop` rows, whatever comes after them."""
        digest = hashlib.sha256()
        for number in range(stop // PAGE):
            digest.update(self._page(number))
        digest.update(_encode(list(self.between(stop - stop % PAGE, stop))))
        return digest.hexdigest()[:24]

    def _page(self, number: int) -> bytes:
        self._file.seek(self._starts[number])
        return self._file.read(self._starts[number + 1] - self._starts[number])

    def _merge_sorted(self, start: int, stop: int) -> Iterator[Row]:
        run_length = min(RUN, PAGE * (RUN_BYTES * self._length // self._starts[-1] // PAGE + 1))
        rows, bounds = self.between(start, stop), [0]
        with closing(Spool()) as runs:
            while bounds[-1] < stop - start:
                for page in pages(sorted(islice(rows, run_length), key=time_of)):
                    runs.append(page)
                bounds.append(len(runs))
            yield from heapq.merge(*map(runs.between, bounds, bounds[1:]), key=time_of)
