"""A file, read whole and checked before any of it is used."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from typing import Self

from stream_recs.errors import BadInput
from stream_recs.ingest.batch import Batch
from stream_recs.ingest.bulk import add_columns
from stream_recs.ingest.checker import Checker
from stream_recs.ingest.files.catalogues.attributes import Attributes
from stream_recs.ingest.files.catalogues.products import as_items
from stream_recs.ingest.files.columns import Columns
from stream_recs.ingest.files.corrections import FOOTER_ROWS, Corrections
from stream_recs.ingest.files.digest import Digest
from stream_recs.ingest.files.formats import STANDARD_INPUT, read_rows
from stream_recs.ingest.files.kinds_survey import KindsSurvey
from stream_recs.ingest.files.rows import FILE, Rows
from stream_recs.ingest.files.scratch import Scratch
from stream_recs.ingest.files.spool import Spool
from stream_recs.ingest.files.survey import Survey
from stream_recs.ingest.kinds import IMPRESSION
from stream_recs.ingest.records import MAPPING_ADVICE
from stream_recs.ingest.spellings import PLACEHOLDERS
from stream_recs.ingest.validators import COLUMN_FIELDS
from stream_recs.settings import Settings

# What to do about a rejected row, by how its reason starts.
ADVICE = {
    "ts: must": "for another spelling pass --time-format",
    "expires: must": "for another spelling pass --time-format",
    "value: must": "to leave it out pass --columns value=",
    "quantity: must": "to leave it out pass --columns quantity=",
    "attributes:": "to take no attributes pass --columns attributes=",
}


class Source:
    """A context manager. Entering it reads the file, or `-` for standard input, and raises `BadInput` if it is unfit.

    A bad row does not make a file unfit: it is passed on, to become a dead letter.
    Files that are open together should share a `scratch`.
    """

    placeholders = PLACEHOLDERS  # the ids that stand for none

    def __init__(
        self,
        path: str | os.PathLike[str],
        settings: Settings,
        columns: Columns | None = None,
        scratch: Scratch | None = None,
    ) -> None:
        self.path, self.settings, self.columns = os.fspath(path), settings, replace(columns or Columns())
        self.name = "standard input" if self.path == STANDARD_INPUT else printable(self.path)
        self._owned = ExitStack()
        self.spool, self.survey = Spool(scratch or self._owned.enter_context(closing(Scratch()))), Survey()
        self._corrections, self._kinds = Corrections(self.placeholders, self.columns.unrated), KindsSurvey()
        self.attributes = Attributes(self.columns)

    def __enter__(self) -> Self:
        with self._owned:
            try:
                self._read()
            except BadInput as error:
                raise BadInput(f"{self.name}: {error}") from None
            self._owned = self._owned.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._owned.close()

    def __len__(self) -> int:
        return len(self.spool)

    @property
    def read_as(self) -> dict[str, str]:
        """The column or key of each field that was found."""
        return self.columns.found.read_as

    @property
    def ignored(self) -> list[str]:
        """The columns or keys that are not read."""
        return [*self.columns.found.ignored, *self.attributes.left_out]

    @property
    def skipped_kinds(self) -> dict[str, int]:
        """How many rows there are of each kind that `kind_aliases` skips."""
        return self._kinds.skipped

    @property
    def impression_kinds(self) -> dict[str, int]:
        """How many rows there are of each kind that stands for an impression."""
        return self._kinds.counts_of(IMPRESSION)

    def corrected(self, pages: Iterator[Rows]) -> Iterator[Rows]:
        """What pages from the spool mean."""
        return self.attributes.typed(map(self._corrections.apply, pages) if self._corrections.are_needed else pages)

    def in_file_order(self) -> Iterator[Rows]:
        return self.corrected(self.spool.between(0, len(self)))

    def by_time(self) -> Iterator[Rows]:
        """Pages of all the rows, in stable time order."""
        return self.corrected(self.spool.by_time(0, len(self)))

    def digest(self, rows: int) -> str:
        """Names the first `rows` rows, whatever comes after them.

        A catalogue's name is never stored, but must tell it from another that has the same items and other prices.
        """
        if self.survey.is_catalogue:
            return f"{self._digest}{self.spool.checksum:08x}"
        if rows == len(self):
            return self._digest
        digest = Digest()
        for page in self.spool.between(0, rows):
            digest.add(page)
        return str(digest)

    def origin(self, line: int) -> str:
        return f"{self.name} line {line}"

    def notes(self) -> list[str]:
        notes = self.survey.notes(self.settings, self.read_as.get("ts", ""))
        for field, text in self._corrections.found.items():
            notes.append(f"{text!r} as the {field} is a placeholder, and is read as an empty cell")
        if skipped := self.columns.found.skipped:
            notes.append(f"the mapping skips {skipped:,} of its messages")
        return [f"{self.name}: {note}" for note in notes + self.attributes.notes()]

    def _pages(self) -> Iterator[Rows]:
        return read_rows(self.path, self.columns, self.settings)

    def _pages_of_events(self) -> Iterator[Rows]:
        """Whether it is a shop system's export is known once the first page has been read."""
        pages = self._pages()
        pages = chain(list(islice(pages, 1)), pages)
        if export := self.columns.found.export:
            return as_items(export, pages, self.columns.fields.keys(), self.attributes.is_asked_for)
        return pages

    def _read(self) -> None:
        digest, checker = Digest(), Checker(self.settings)
        for page in self._pages_of_events():
            self.spool.append(page)
            digest.add(page)
            self.survey.add(corrected := self._corrections.apply(page))
            self._kinds.add(corrected, checker)
            self.attributes.add(page)
        self._digest = str(digest)
        self.attributes.refuse_absent()
        for page in self.spool.between(max(len(self) - FOOTER_ROWS, 1), len(self)):
            self._corrections.find_totals(page)
        if self._may_need_a_mapping:  # which matters more than the names of its kinds
            self._refuse_if_no_row_is_good()
        self._kinds.refuse_unknown()
        self.survey.refuse_other_scale(self.settings)
        if not self.columns.time_format:
            self.survey.refuse_dates_as_numbers()
        self._refuse_if_no_row_is_good()
        self._kinds.refuse_rejected(self.columns.found)

    @property
    def _may_need_a_mapping(self) -> bool:
        return bool(self.columns.found.names) and "item" not in self.read_as and not self.settings.mapping

    def _refuse_if_no_row_is_good(self) -> None:
        complaint = "the mapping skips all its messages" if self.columns.found.skipped else "it has no rows"
        for number, page in enumerate(self.in_file_order()):
            batch = Batch(self.settings)
            add_rows(batch, page, [self])
            if len(batch.rejects) < len(page):
                return
            if not number:
                _, reason, _, payload = batch.rejects[0]
                complaint = f"no row could be read. Line {page.lines[0]}: {described(reason, payload)}"
        raise BadInput(f"{complaint}. No line has an item: {MAPPING_ADVICE}" if self._may_need_a_mapping else complaint)


def add_rows(batch: Batch, rows: Rows, sources: Sequence[Source]) -> None:
    """Add rows of one source, or of several if they have the column `FILE`."""
    add_columns(batch, {name: rows.field(name) for name in COLUMN_FIELDS}, row_adder(batch, rows, sources))


def row_adder(batch: Batch, rows: Rows, sources: Sequence[Source]) -> Callable[[int], None]:
    """A function that adds one of the same rows, given its index."""
    files, events = rows.column(FILE), cache(rows.events)

    def add_one(k: int) -> None:
        event, origin = events()[k], sources[files[k] or 0].origin(rows.lines[k])
        if isinstance(event, dict):
            batch.add_event(event, origin)
        else:
            batch.reject(event.reason, origin, event.text.encode())

    return add_one


def described(reason: str, payload: bytes) -> str:
    """A reject on one line of a terminal."""
    text = payload.decode(errors="replace")
    advice = next((f"; {advice}" for start, advice in ADVICE.items() if reason.startswith(start)), "")
    return printable(f"{reason}{advice}" + (f" - {text[:160]}" if text else ""))


def printable(text: str) -> str:
    """Escape control characters, so that text from a file cannot send commands to the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
