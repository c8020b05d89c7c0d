"""The columns and rows of an export."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

import msgspec

from stream_recs.errors import BadInput
from stream_recs.serving.lookups import Keywords
from stream_recs.serving.options import encode_options, without_none
from stream_recs.serving.pages import Shelf
from stream_recs.serving.results import read_page
from stream_recs.store import every_user
from stream_recs.store.connection import Store

# Each with its type in Parquet. The attributes in `fields` follow them.
COLUMNS = {
    "user": "VARCHAR",
    "rank": "INTEGER",
    "item": "VARCHAR",
    "title": "VARCHAR",
    "score": "DOUBLE",
    "source": "VARCHAR",
    "because": "VARCHAR",
}


class Table:
    """Making one checks the request, so that a bad one is refused before anything is written."""

    def __init__(self, store: Store, options: Keywords) -> None:
        shelf = Shelf.check({"list": "for_you"} | without_none(options))
        if shelf.user is not None:
            raise BadInput("the option user is for lookups: an export has every user")
        self._store, self._shelves = store, msgspec.Raw(encode_options([shelf]))
        self._first_rank, self._fields = shelf.offset + 1, list(dict.fromkeys(shelf.fields))
        self.columns = _column_names(self._fields)
        self.users = self.rows = 0  # so far
        self._require_data()
        store.lookup(*self._call("anyone"), user="anyone")

    def read(self) -> Generator[list[Any]]:
        with closing(every_user.lookups(self._store, self._call)) as replies:
            for user, reply in replies:
                entries = read_page(reply).shelves[0].items
                self.users += bool(entries)
                self.rows += len(entries)
                for rank, entry in enumerate(entries, self._first_rank):
                    attributes = map((entry.attributes or {}).get, self._fields)
                    yield [user, rank, entry.item, entry.title, entry.score, entry.source, entry.because, *attributes]
        self._require_data()  # a Redis that restarted empty would have made every later user look forgotten

    def _call(self, user: str) -> every_user.Call:
        return "recs_page", msgspec.json.encode({"user": user, "shelves": self._shelves})

    def _require_data(self) -> None:
        with self._store.explained():
            if not self._store.adopt_settings():
                namespace = self._store.settings.namespace
                raise BadInput(f"namespace {namespace!r} in Redis at {self._store.address} has no data to export")


def _column_names(fields: list[str]) -> list[str]:
    """A name that is taken gets a prefix. Warehouses ignore letter case.

    >>> _column_names(["price", "Title", "Price"])[len(COLUMNS) :]
    ['price', 'attribute_Title', 'attribute_Price']
    """
    names = list(COLUMNS)
    for name in fields:
        while name.lower() in map(str.lower, names):
            name = f"attribute_{name}"
        names.append(name)
    return names
