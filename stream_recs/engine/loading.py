"""Learns files exactly once, however often the load is interrupted or run again.

A file is known by its events, not its path. Its offset in Redis counts the rows learned so far, in time order, and
moves in the same transaction as the counts. A file that has grown is the part seen before, which keeps its offset,
and a new part with an offset of its own.
"""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from stream_recs.errors import OffsetsMoved
from stream_recs.ingest.batch import Batch, Report
from stream_recs.ingest.files import Log, Source
from stream_recs.ingest.files.rows import Rows
from stream_recs.store.offsets import Span, further_offsets, stored_offsets

if TYPE_CHECKING:  # it imports numba, which `load` does while the files are read
    from stream_recs.engine.engine import Engine

BEGINNING = "0"
TAKEOVER_PAUSE = 1.0  # seconds in which another load of the same file must not move, before this one takes over


class Part:
    """The rows of a file between two marks. A mark is a number of rows, and the digest of all up to there."""

    def __init__(self, source: Source, family: str, after: str, until: str) -> None:
        self.source, self.name = source, f"{family}{after}:{until}"
        self.start, self.stop = _rows_before(after), _rows_before(until)
        # A catalogue sets values instead of counting, so it is applied every time. That lets it undo a later one.
        self.counted = not source.survey.is_catalogue


class Progress(NamedTuple):
    """What a namespace had of a file when the load began."""

    source: Source
    learned: int  # rows
    grown: bool
    edited: bool  # it begins as a file loaded before did, but is not that file with more rows


class Load:
    def __init__(self, engine: Engine, sources: Sequence[Source]) -> None:
        self._engine, self._parts, self.progress = engine, dict[str, Part](), list[Progress]()
        self._offsets = stored_offsets(engine.store)
        for source in sorted(sources, key=len):  # a file may be the beginning of a longer one that is also given
            family = f"file:{source.digest(1)}:"
            known = [
                name
                for name in (*self._offsets, *further_offsets(engine.store), *self._parts)
                if name.startswith(family)
            ]
            parts, is_new = _parts_of(source, family, known)
            learned = sum(self._offsets.get(part.name, 0) for part in parts)
            edited = bool(known) and len(parts) == 1 and is_new and parts[0].counted
            self.progress.append(Progress(source, learned, grown=is_new and len(parts) > 1, edited=edited))
            self._parts = {part.name: part for part in parts} | self._parts
        in_given_order = sorted(self._parts.values(), key=lambda part: (sources.index(part.source), part.start))
        self._parts = {part.name: part for part in in_given_order}

    def __len__(self) -> int:
        return sum(part.stop - part.start for part in self._parts.values())

    @property
    def done(self) -> int:
        return sum(self._offsets.get(name, 0) for name in self._parts)

    def run(self) -> Iterator[Report]:
        """Learn what is left, with a report for each commit. The lists are fresh when it ends."""
        while True:
            try:
                yield from self._engine.learn(self._batches())
                return
            except OffsetsMoved:  # another load has the same file, or Redis has lost its last writes
                self._offsets = self._settled_offsets()

    def _batches(self) -> Iterator[Batch]:
        parts, further = list(self._parts.values()), further_offsets(self._engine.store)
        for part in parts:
            for offset in further.get(part.name, ()):  # what only some shards have goes first
                yield from self._merged([part], [_first(self._rest_of(part), offset - self._offsets.get(part.name, 0))])
        yield from self._merged(parts, list(map(self._rest_of, parts)))

    def _rest_of(self, part: Part) -> Iterator[Rows]:
        return part.source.spool.by_time(part.start, part.stop, self._offsets.get(part.name, 0))

    def _merged(self, parts: Sequence[Part], streams: Sequence[Iterator[Rows]]) -> Iterator[Batch]:
        offsets = self._offsets
        log = Log([part.source for part in parts], streams)
        while log.next_time < math.inf:
            batch = self._engine.batch()
            for index, count in log.fill(batch).items():
                part = parts[index]
                span = Span(offsets.get(part.name), offsets.get(part.name, 0) + count)
                offsets[part.name] = span.stop
                if part.counted:
                    batch.spans[part.name] = span
            yield batch

    def _settled_offsets(self) -> dict[str, int]:
        before: Mapping[str, int] | None = None
        while (offsets := stored_offsets(self._engine.store, self._parts)) != before:
            before = offsets
            time.sleep(TAKEOVER_PAUSE)
        return offsets


def _first(pages: Iterator[Rows], count: int) -> Iterator[Rows]:
    while count > 0 and (page := next(pages, None)):
        yield page[:count]
        count -= len(page)


def _parts_of(source: Source, family: str, known: Iterable[str]) -> tuple[list[Part], bool]:
    """The parts that earlier loads made of the file's beginning, then the rest; and whether there is any rest."""

    def mark(rows: int) -> str:
        return f"{rows}.{source.digest(rows)}"

    follows = {until: after for after, until in (name.removeprefix(family).split(":") for name in known)}
    ends = sorted(set(map(_rows_before, follows)), reverse=True)
    parts, until = [], mark(len(source))
    is_new = until not in follows
    while until != BEGINNING:
        earlier = (mark(rows) for rows in ends if rows < _rows_before(until))
        after = follows.get(until) or next((each for each in earlier if each in follows), BEGINNING)
        parts.append(Part(source, family, after, until))
        until = after
    return parts, is_new


def _rows_before(mark: str) -> int:
    return int(mark.partition(".")[0])
