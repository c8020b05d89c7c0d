"""Keeps pages' rows on disk, and gives them back with each field's values from all shards together.

It holds each row once, though a scan may have met it twice.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter

from stream_recs.errors import Unavailable
from stream_recs.store.backup.values import KeyType, Page


class Spool:
    """For hashes, sorted sets and sets. A member counts as a field, and its score or nothing as its value."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.types: dict[bytes, KeyType] = {}  # of the keys that it has
        database.execute("CREATE TABLE rows (key, field, part, value, UNIQUE (key, field, part) ON CONFLICT IGNORE)")

    def add(self, page: Page) -> None:
        self.types[page.key] = page.type
        rows = ((page.key, field, page.part, b"".join(value)) for field, *value in page.rows)
        self._database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", rows)

    def fields(self, key: bytes) -> Iterator[tuple[bytes, dict[int, bytes]]]:
        """Each field, with its values by the index of their part."""
        rows = self._database.execute("SELECT field, part, value FROM rows WHERE key = ? ORDER BY field, part", [key])
        for field, own in groupby(rows, itemgetter(0)):
            yield field, {part: value for _, part, value in own}

    def values(self, key: bytes, field: bytes) -> dict[int, bytes]:
        query = "SELECT part, value FROM rows WHERE key = ? AND field = ? ORDER BY part"
        return dict(self._database.execute(query, [key, field]))


@contextmanager
def temporary_spool() -> Iterator[Spool]:
    """It also explains the errors of other temporary files that the block writes."""
    try:
        with closing(sqlite3.connect("")) as database:  # with no name it is temporary
            yield Spool(database)
    except (sqlite3.OperationalError, OSError) as error:
        raise Unavailable(
            f"cannot write the temporary files for changing the number of shards ({error}): "
            "set TMPDIR to a folder with room, and run the restore again"
        ) from None
