"""Watches the columns of a table that are not read, for a value that would change a row's meaning."""

from collections.abc import Mapping, Sequence

from stream_recs.ingest.fields.doubts import Doubt, Suspect
from stream_recs.ingest.fields.plans import AMOUNTS, Plan
from stream_recs.ingest.files.columns import extra
from stream_recs.ingest.files.rows import Rows

FEW_VALUES = 30  # a column with more is free text or ids, in which a word may be a kind's by chance
DECISIVE = ("kind", "rating", *AMOUNTS)  # the fields that decide a row's kind


class Watch:
    def __init__(self, plan: Plan) -> None:
        self._suspects = [(extra(place), suspect) for place, suspect in plan.suspects]

    def check(self, rows: Rows, cells: Mapping[str, Sequence[str]]) -> None:
        """It raises `BadInput` for the first such value."""
        for column, suspect in list(self._suspects):
            values = list(dict.fromkeys(cells[column]))
            is_varied = len(values) > FEW_VALUES
            if is_varied and (suspect.is_guess or suspect.field == "ts"):  # its first values speak for the rest
                self._suspects.remove((column, suspect))
                values = values[:FEW_VALUES]
            said = {cell: meaning for cell in values if cell.strip() and (meaning := suspect.says(cell.strip()))}
            if len(said) > (len(values) // 2 if is_varied and suspect.is_guess else 0):
                _refuse_if_it_matters(suspect, said, cells[column], rows)


def _refuse_if_it_matters(suspect: Suspect, said: Mapping[str, object], cells: Sequence[str], rows: Rows) -> None:
    cases = list(zip(cells, *map(rows.column, DECISIVE), strict=True))
    for case in dict.fromkeys(cases):
        cell, *values = case
        if cell in said and suspect.matters(said[cell], dict(zip(DECISIVE, values, strict=True))):
            raise Doubt(suspect, cell.strip()).in_a_file(rows.lines[cases.index(case)])
