"""Parquet, read by DuckDB. Its cells are spelled as text, so that they mean what they would in CSV."""

import sys
from collections.abc import Iterator
from itertools import chain
from typing import Any

from stream_recs.errors import BadInput
from stream_recs.ingest.files.columns import Columns, Layout, match_table
from stream_recs.ingest.files.rows import Rows
from stream_recs.ingest.files.tables import Table

CHUNK_ROWS = 2048  # DuckDB reads this many at once, however long they are
MAX_CHUNK_BYTES = 64 << 20  # more than that many good events can hold
CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
    "memory_limit": "512MiB",
    "temp_directory": "",  # or it would spill into the working folder
}


def read_parquet(descriptor: int, columns: Columns) -> Iterator[Rows]:
    if sys.platform == "win32":
        raise BadInput("Parquet cannot be read on Windows: save it as CSV, or use WSL 2")
    import duckdb  # slow to import, and no other format needs it

    # By its descriptor, since DuckDB would take the user's name for a pattern or a URL.
    path = f"/dev/fd/{descriptor}"
    table = f"read_parquet('{path}', hive_partitioning = false)"
    with duckdb.connect(config=CONFIG) as database:
        try:
            described = database.execute(f"DESCRIBE FROM {table}").fetchall()
            layout = match_table([column[0] for column in described], columns)
            cells = [_as_text(place, described[place][1]) for place in layout.places.values()]
            _refuse_long_rows(database, table, cells)
            database.execute(f"SELECT {', '.join(cells)} FROM {table}")
            rows = chain.from_iterable(iter(lambda: database.fetchmany(CHUNK_ROWS), []))
            selected = Layout({name: place for place, name in enumerate(layout.places)}, layout.kind)
            yield from Table(selected, columns.time_format, len(cells), None).read_records(enumerate(rows, 1))
        except duckdb.OutOfMemoryException:
            raise BadInput(f"its values are too long to read in {CONFIG['memory_limit']}: save it as CSV") from None
        except duckdb.Error as error:
            reason = str(error).splitlines()[0].replace(f"'{path}'", "").replace(f'"{path}"', "")
            raise BadInput(f"unreadable Parquet: {' '.join(reason.split())}") from None


def _refuse_long_rows(database: Any, table: str, cells: list[str]) -> None:
    """DuckDB's memory limit does not count the results that it hands over."""
    size = " + ".join(f"strlen({cell})" for cell in cells)
    (row,) = database.execute(
        f"""WITH sizes AS (SELECT row_number() OVER () AS row, {size} AS size FROM {table})
        SELECT min(longest) FROM (
            SELECT arg_max(row, size) AS longest FROM sizes
            GROUP BY row // {CHUNK_ROWS} HAVING sum(size) > {MAX_CHUNK_BYTES}
        )"""
    ).fetchone()
    if row:
        raise BadInput(
            f"its values are too long, as in row {row}: {CHUNK_ROWS:,} rows may hold {MAX_CHUNK_BYTES >> 20} MiB"
        )


def _as_text(place: int, sql_type: str) -> str:
    """SQL for a column as CSV would spell it."""
    value = f"to_json(#{place + 1})::VARCHAR" if sql_type.endswith("]") else f"#{place + 1}::VARCHAR"
    if sql_type in ("FLOAT", "DOUBLE"):  # pandas stores whole ids as floats once one is missing
        value = rf"regexp_replace({value}, '\.0$', '')"
    return f"coalesce({value}, '')"
