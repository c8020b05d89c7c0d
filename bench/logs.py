"""What the measurements need to know of a log: a CSV file in time order, with the columns user,item,kind,rating,ts."""

import random
from dataclasses import dataclass
from math import ceil, floor
from pathlib import Path
from typing import Any, Self

import duckdb

from stream_recs.errors import BadInput

COLUMNS = {"user": "text", "item": "text", "kind": "text", "rating": "double", "ts": "double"}
SAMPLE = 20_000


@dataclass(frozen=True)
class Log:
    path: Path
    name: str
    events: int
    rated: bool
    scale: tuple[int, int]
    first_ts: float
    last_ts: float

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            header = duckdb.read_csv(str(path), header=True, all_varchar=True).columns
            if header != list(COLUMNS):
                raise BadInput(f"{path} must have the columns {','.join(COLUMNS)}")
            ((events, lowest, highest, first_ts, last_ts),) = _query(
                path, "select count(*), min(rating), max(rating), min(ts), max(ts) from log"
            )
        except duckdb.Error as error:
            raise BadInput(f"cannot read {path}: {str(error).splitlines()[0]}") from None
        if last_ts is None:
            raise BadInput(f"{path} has no events with a time")
        scale = min(floor(lowest or 0), 0), max(ceil(highest or 0), 5)
        return cls(path, path.name.partition(".")[0], events, highest is not None, scale, first_ts, last_ts)

    def by_activity(self, column: str) -> list[tuple[str, int]]:
        """The users or the items, each with its number of events, fewest first."""
        return _query(self.path, f'select "{column}", count(*) from log group by 1 order by 2, 1')

    def draw_users(self, count: int) -> list[str]:
        return [user for user, _ in random.Random(0).choices(self.by_activity("user"), k=count)]

    def purchases(self) -> list[dict[str, Any]]:
        rows = _query(self.path, """select "user", item, ts from log where kind = 'purchase'""")
        return [{"user": user, "item": item, "kind": "purchase", "ts": ts} for user, item, ts in rows]

    def latest(self) -> list[dict[str, Any]]:
        """The last events, to be sent again as live traffic. All take the last time, so the clock does not jump."""
        rows = _query(self.path, f"from log offset {max(self.events - SAMPLE, 0)}")
        events = (dict(zip(COLUMNS, row, strict=True)) | {"ts": self.last_ts} for row in rows)
        return [{field: value for field, value in event.items() if value is not None} for event in events]


def _query(path: Path, sql: str) -> list[Any]:
    log = "with log as (from read_csv($path, header = true, columns = $columns))"
    return duckdb.execute(f"{log} {sql}", {"path": str(path), "columns": COLUMNS}).fetchall()
