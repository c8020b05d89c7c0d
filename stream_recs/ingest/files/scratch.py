"""Storage for the rows that have been read: in memory while they are few, and then in the temporary folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stream_recs.errors import Unavailable

IN_MEMORY = 32 << 20  # bytes


class Scratch:
    """Bytes that are only ever appended. The files of a command share one, so its bounds hold for any number."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115

    def append(self, data: bytes) -> int:
        """Returns where they start."""
        with _explained():
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()
        return start

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)

    def fileno(self) -> int:
        """Moves the bytes to the temporary folder, for a library or a process that needs a real file."""
        with _explained():
            self._file.rollover()
            self._file.flush()
        return self._file.fileno()

    def close(self) -> None:
        with suppress(OSError):  # after a failed write, closing tries that write again
            self._file.close()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if tempfile.tempdir is None:
            cause = f"none can be written, not even {os.environ.get('TMPDIR') or '/tmp'}"
        else:
            cause = f"writing to {tempfile.tempdir} failed ({error.strerror})"
        raise Unavailable(f"this input needs a temporary folder, and {cause}: set TMPDIR to one with room") from None
