"""Reads UTF-8 text a line or a block of lines at a time, and keeps count of the lines."""

import io
from collections import deque
from typing import IO

from stream_recs.errors import BadInput
from stream_recs.ingest.batch import MAX_MESSAGE_BYTES
from stream_recs.ingest.files.rows import PAGE_BYTES

MAX_LINE = MAX_MESSAGE_BYTES
HEAD_LINES = 50


class Text:
    """`head` holds the first lines, to tell the format by. They are still read afterwards."""

    def __init__(self, file: IO[bytes]) -> None:
        # Bytes that are not UTF-8 are refused after decoding, when their line is known.
        self._file = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")
        self.next_line = 1  # its number
        self.head = deque[str]()
        while len(self.head) < HEAD_LINES and (line := self._read(0, len(self.head) + 1)):
            self.head.append(line)

    def line(self) -> str:
        return self.block(0)

    def block(self, size: int = PAGE_BYTES) -> str:
        """Whole lines, up to the first that ends after `size` characters. It is empty at the end of the file."""
        block = "" if self.head else self._read(size, self.next_line)
        while self.head and len(block) <= size:
            block += self.head.popleft()
        self.next_line += block.count("\n")
        return block

    def _read(self, size: int, first_line: int) -> str:
        block = self._file.read(size)
        last_starts = block.rfind("\n") + 1
        block += self._file.readline(MAX_LINE)
        try:
            block.encode()
        except UnicodeEncodeError as error:
            line = first_line + block.count("\n", 0, error.start)
            raise BadInput(f"line {line} is not UTF-8 text: save the file as CSV in UTF-8") from None
        if len(block) - last_starts >= MAX_LINE:
            line = first_line + block.count("\n", 0, last_starts)
            raise BadInput(f"line {line} is too long: the limit is {MAX_LINE:,} characters")
        return block


def lines_of(block: str) -> list[str]:
    """With their ends. `str.splitlines` would also split at characters that an id may hold."""
    return io.StringIO(block).readlines()
