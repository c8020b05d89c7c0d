"""Groups rows into pages that are bounded both in rows and in bytes."""

from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import msgspec

PAGE_ROWS, PAGE_BYTES = 250, 64 << 10

T = TypeVar("T")
encode = msgspec.json.Encoder().encode


class Page(NamedTuple, Generic[T]):
    rows: list[T]
    encoded: list[bytes]  # each as JSON

    @property
    def json(self) -> bytes:
        return b"[%b]" % b",".join(self.encoded)


def pages(rows: Iterable[T], max_rows: int = PAGE_ROWS, max_bytes: int = PAGE_BYTES) -> Iterator[Page[T]]:
    """A page ends at every multiple of `max_rows`, and also with the row that takes it to `max_bytes`.

    >>> [page.json for page in pages([1, 222222, 3, 4, 5], max_rows=3, max_bytes=5)]
    [b'[1,222222]', b'[3]', b'[4,5]']
    """
    page: list[T] = []
    encoded: list[bytes] = []
    size = 0
    for count, row in enumerate(rows, 1):
        page.append(row)
        encoded.append(json := encode(row))
        size += len(json)
        if size >= max_bytes or count % max_rows == 0:
            yield Page(page, encoded)
            page, encoded, size = [], [], 0
    if page:
        yield Page(page, encoded)
