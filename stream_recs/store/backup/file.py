"""The file of a dump. In order, it holds:

1. The line `stream-recs dump 1`, whose number is the version of this layout. It is 2 if there are several shards.
2. A line of JSON: the `Header`.
3. One Zstandard frame of pages, each a 4-byte big-endian length and a `Page` in MessagePack. Length 0 ends them.
4. The SHA-256 of all that comes before it.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

import msgspec
import zstandard

from stream_recs.errors import BadInput, Incompatible
from stream_recs.settings import MAX_SHARDS
from stream_recs.store.backup.values import Page
from stream_recs.store.connection import HUB
from stream_recs.store.layout import FORMAT
from stream_recs.store.replacing import replacing

MAGIC, VERSION = b"stream-recs dump ", 2
HOW_TO_FINISH = (  # what a `Header` says is unfinished
    "run the workers until they have caught up, or `load` to its end, or else `serve` without Kafka for a few "
    "seconds; then stop them, and dump again"
)
MAX_LINE = 1 << 16
DIGEST_BYTES = hashlib.sha256().digest_size


class Header(msgspec.Struct, omit_defaults=True):
    namespace: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
    format: int  # of the stored data
    release: str
    created: str  # ISO 8601
    commit: int
    events: int
    shards: Annotated[int, msgspec.Meta(ge=1, le=MAX_SHARDS)] = 1
    unfinished: str = ""  # work that some shards had done and others had not. Their number then cannot be changed


@contextmanager
def creating(path: Path) -> Iterator[IO[bytes]]:
    """A private file to `write` to. On success it gets its checksum and replaces `path`; on failure it is removed."""
    with replacing(path) as file:
        if path.exists() and not _is_dump_or_empty(path):
            raise BadInput(f"{path} exists and is not a dump, so it is not replaced: name another file")
        yield file
        digest = _digest(file, file.seek(0, os.SEEK_END))
        file.seek(0, os.SEEK_END)
        file.write(digest)


def write(file: IO[bytes], header: Header, pages: Iterable[Page]) -> None:
    """Replace what the file holds. Writers wait meanwhile, so it compresses lightly, and in another thread."""
    file.seek(0)
    file.truncate()
    version = VERSION if header.shards > 1 else 1  # a release without shards can still restore a dump of one
    file.write(b"%s%d\n%s\n" % (MAGIC, version, msgspec.json.encode(header)))
    compressor = zstandard.ZstdCompressor(level=1, threads=1).compressobj()
    for record in map(msgspec.msgpack.encode, pages):
        file.write(compressor.compress(len(record).to_bytes(4) + record))
    file.write(compressor.compress(bytes(4)) + compressor.flush())


class Reader:
    """A dump that has been read to its end once, and found whole."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path, self._file = path, file
        first_line = file.readline(MAX_LINE)
        if not (version := re.fullmatch(MAGIC + rb"(\d{1,9})\n", first_line)):
            raise BadInput(f"{path} is not a file that `stream-recs dump` wrote")
        if int(version[1]) > VERSION:
            raise Incompatible(f"{path} was written by a newer release: upgrade stream-recs")
        self.verify()
        with self._reading():
            file.seek(len(first_line))
            self.header = msgspec.json.decode(file.readline(MAX_LINE), type=Header)
        if self.header.format > FORMAT:
            raise Incompatible(
                f"{path} holds format {self.header.format} from stream-recs {self.header.release}, and this release "
                f"reads formats up to {FORMAT}: upgrade stream-recs"
            )
        self._pages_start = file.tell()
        last_part = self.header.shards if self.header.shards > 1 else HUB
        if not all(HUB <= page.part <= last_part for page in self.pages()):  # it also finds any that cannot be decoded
            raise self._damaged()

    def verify(self) -> None:
        with self._reading():
            length = self._file.seek(0, os.SEEK_END) - DIGEST_BYTES
            if _digest(self._file, length) != self._file.read():
                raise self._damaged()

    def pages(self) -> Iterator[Page]:
        decode = msgspec.msgpack.Decoder(Page).decode
        with self._reading():
            self._file.seek(self._pages_start)
            records = zstandard.ZstdDecompressor().stream_reader(self._file, closefd=False)
            while (length := records.read(4)) != bytes(4):
                yield decode(records.read(int.from_bytes(length)))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except msgspec.DecodeError, zstandard.ZstdError:
            raise self._damaged() from None
        except OSError as error:
            raise BadInput(f"cannot read {self.path}: {error.strerror}") from None

    def _damaged(self) -> BadInput:
        return BadInput(f"{self.path} is cut short or damaged: copy it again, or use another dump")


@contextmanager
def opened(path: Path) -> Iterator[Reader]:
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} is not a regular file")
        file = path.open("rb")
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    with file:
        yield Reader(path, file)


def _digest(file: IO[bytes], length: int) -> bytes:
    """The SHA-256 of the file's first `length` bytes. It leaves the position just after them."""
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, length, 1 << 20):
        digest.update(file.read(min(1 << 20, length - start)))
    return digest.digest()


def _is_dump_or_empty(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) in (MAGIC, b"")
