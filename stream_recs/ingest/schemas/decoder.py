"""Decodes framed messages, asking the registry once for each schema."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from cachetools import LRUCache
from pydantic_core import from_json

from stream_recs.ingest.schemas import framing
from stream_recs.ingest.schemas.access import Access
from stream_recs.ingest.schemas.avro import AvroReader
from stream_recs.ingest.schemas.protobuf import ProtobufReader
from stream_recs.ingest.schemas.registry import NoSuchSchema, Registry, Schema
from stream_recs.ingest.schemas.unknown_ids import UnknownIds

# The cache holds 1,000 small schemas, or fewer large ones, by the length of their text.
CACHED_TEXT, SMALL_SCHEMA = 16_000_000, 16_000

Read = Callable[[bytes], Any]  # from a payload to its record; raises `ValueError`

# By the schema's type. Each raises `ValueError` for a schema that it cannot use.
READERS: dict[str, Callable[[Schema], Read]] = {
    "AVRO": AvroReader,
    "PROTOBUF": ProtobufReader,
    "JSON": lambda _schema: from_json,
}


class Compiled(NamedTuple):
    read: Read
    size: int


class Decoder:
    def __init__(self, access: Access) -> None:
        self._registry = Registry(access)
        self._compiled = LRUCache[int, Compiled](CACHED_TEXT, lambda compiled: compiled.size)
        self._unknown = UnknownIds(self._registry.ids)
        self._lock = threading.Lock()  # the caches and the readers have state

    def decode(self, message: bytes, received: float) -> Any:
        """As `read_message`, for a framed message."""
        schema_id, payload = framing.split(message)
        with self._lock:
            compiled = self._compiled.get(schema_id) or self._fetch(schema_id, received)
            try:
                return compiled.read(payload)
            except ValueError as error:
                raise ValueError(f"it cannot be read with schema {schema_id}: {error}") from None

    def _fetch(self, schema_id: int, received: float) -> Compiled:
        if not (reason := self._unknown.why_not_ask(schema_id, received)):
            try:
                self._compiled[schema_id] = compiled = _compile(self._registry.schema(schema_id))
            except NoSuchSchema as error:
                self._unknown.missing(schema_id, reason := str(error))
            else:
                self._unknown.found(schema_id)
                return compiled
        raise ValueError(f"{reason}; {framing.HEADER_HINT}")


def _compile(schema: Schema) -> Compiled:
    """A schema that cannot be used is cached too, as a reader that says why."""

    def refuse(_payload: bytes) -> NoReturn:
        raise ValueError(f"the schema is unusable: {fault}")

    try:
        if schema.type not in READERS:
            raise ValueError(f"its type is {schema.type}, not one of {', '.join(READERS)}")
        read = READERS[schema.type](schema)
    except ValueError as error:
        read, fault = refuse, str(error)[:500]
    size = len(schema.text) + sum(map(len, schema.references.values()))
    return Compiled(read, min(max(size, SMALL_SCHEMA), CACHED_TEXT))
