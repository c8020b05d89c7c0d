"""Avro payloads as JSON values.

fastavro does not say which branch of a union it read, so values cannot be converted afterwards. Instead each type that
needs converting is given a logical type of ours, which fastavro calls as it reads.
"""

import json
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any
from uuid import UUID

import fastavro
from fastavro.read import LOGICAL_READERS

from stream_recs.ingest.schemas import logical_types as logical
from stream_recs.ingest.schemas.registry import Schema

# A null or an empty record takes no bytes, so a payload's size sets no limit to how many it holds.
MAX_VALUES = 200_000

OURS = "stream-recs"  # the logical type's name, and the key of its converter in a schema

Node = dict[str, Any]
Convert = Callable[[Any], Any]


def _read_ours(value: Any, node: Any, _reader_node: Any) -> Any:
    return node[OURS](value)


for _type in ("null", "int", "long", "bytes", "fixed", "record", "error"):
    LOGICAL_READERS[f"{_type}-{OURS}"] = _read_ours


class AvroReader:
    def __init__(self, schema: Schema) -> None:
        named: dict[str, Any] = {}
        try:
            for text in schema.references.values():
                fastavro.parse_schema(self._marked(json.loads(text)), named)
            # fastavro would parse any other type than a record again for each payload.
            root = {"name": "root", "type": self._marked(json.loads(schema.text))}
            self._schema = fastavro.parse_schema({"type": "record", "name": "_Payload", "fields": [root]}, named)
        except Exception as error:  # it has no one class for a bad schema
            raise ValueError(f"{type(error).__name__}: {error}") from None
        self._values = 0

    def __call__(self, payload: bytes) -> Any:
        self._values, stream = 0, BytesIO(payload)
        try:
            wrapper: Any = fastavro.schemaless_reader(stream, self._schema)
        except Exception as error:  # nor for bad bytes
            raise ValueError(str(error) or "it ends too soon") from None
        if stream.read(1):
            raise ValueError("it has bytes to spare")
        return wrapper["root"]

    def _marked(self, node: Any) -> Any:
        """A schema with our logical type in place of its own."""
        if isinstance(node, list):
            return [branch if branch == "null" else self._marked(branch) for branch in node]
        if isinstance(node, str):
            return self._marked({"type": node}) if node in ("null", "bytes") else node
        convert, marked = _converter(node), node | {"logicalType": None}
        marked |= {key: self._marked(node[key]) for key in ("items", "values") if key in node}
        if "fields" in node and node.get("connect.name") != logical.VARIABLE_SCALE_DECIMAL:
            # A default is for readers with another schema, and fastavro refuses some that Java accepts.
            marked["fields"] = [{"name": each["name"], "type": self._marked(each["type"])} for each in node["fields"]]
        return marked | {"logicalType": OURS, OURS: partial(self._counted, convert)} if convert else marked

    def _counted(self, convert: Convert, value: Any) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")
        return convert(value)


def _converter(node: Node) -> Convert | None:
    name, connect_name = node.get("logicalType") or "", node.get("connect.name", "")
    match node["type"]:
        case "int" | "long":
            return logical.AVRO_TIMES.get(name.removeprefix("local-")) or logical.CONNECT_TIMES.get(connect_name)
        case "bytes" | "fixed" if name == "decimal":
            return partial(logical.decimal, scale=int(node.get("scale", 0)))
        case "fixed" if name == "uuid":
            return lambda data: str(UUID(bytes=data))
        case "bytes" | "fixed":
            return logical.text_of
        case "record" if connect_name == logical.VARIABLE_SCALE_DECIMAL:
            return lambda fields: logical.decimal(fields["value"], fields["scale"])
        case "record" | "error":
            return logical.without_nulls
        case "null":
            return lambda null: null
    return None
