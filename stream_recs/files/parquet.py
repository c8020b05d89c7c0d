"""Parquet, read by DuckDB. Its cells are spelled as text, so that they mean what they would in CSV."""

import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from stream_recs.errors import BadInput
from stream_recs.files.columns import Columns, Layout, match_table
from stream_recs.files.rows import Row
from stream_recs.files.tables import table_rows


def read_parquet(path: Path, columns: Columns) -> Iterator[Row]:
    import duckdb  # slow to import, and no other format needs it

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={**offline}) as database:
        # Under a name of ours, since DuckDB would take the user's for a pattern or a URL.
        link = Path(folder, "rows.parquet")
        link.symlink_to(path.resolve())
        try:
            table, parameters = "read_parquet(?, hive_partitioning = false)", [str(link)]
            described = database.execute(f"DESCRIBE FROM {table}", parameters).fetchall()
            layout = match_table([column[0] for column in described], columns)
            wanted = ", ".join(_as_text(place, described[place][1]) for place in layout.places.values())
            database.execute(f"SELECT {wanted} FROM {table}", parameters)
            rows = chain.from_iterable(iter(lambda: database.fetchmany(2048), []))
            selected = Layout({name: place for place, name in enumerate(layout.places)}, layout.kind)
            yield from table_rows(enumerate(rows, 1), len(layout.places), None, selected, columns)
        except duckdb.Error as error:
            raise BadInput(f"unreadable Parquet: {str(error).splitlines()[0].replace(str(link), path.name)}") from None


def _as_text(place: int, sql_type: str) -> str:
    """SQL for a column as CSV would spell it."""
    value = f"to_json(#{place + 1})::VARCHAR" if sql_type.endswith("]") else f"#{place + 1}::VARCHAR"
    if sql_type in ("FLOAT", "DOUBLE"):  # pandas stores whole ids as floats once one is missing
        value = rf"regexp_replace({value}, '\.0$', '')"
    return f"coalesce({value}, '')"
