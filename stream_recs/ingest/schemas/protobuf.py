"""Protobuf payloads as JSON values, with the fields' names as the schema has them. A field that is not set is left out.

The library's `MessageToDict` would drop an enum's first value, such as a kind, and is several times slower.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import Any

from fastavro import schemaless_reader
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import Error as JsonError
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from stream_recs.ingest.schemas import logical_types as logical
from stream_recs.ingest.schemas import protoc
from stream_recs.ingest.schemas.registry import Schema

MAX_NESTING = 32  # of message types within each other; protoc allows no more
NO_VALUE = re.compile(r"(.*_)?(UNSPECIFIED|UNKNOWN|UNSET|UNDEFINED|INVALID|NONE)(_.*)?", re.IGNORECASE)

Convert = Callable[[Any], Any]

WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String")
WELL_KNOWN: dict[str, Convert] = {
    **{f"google.protobuf.{name}Value": lambda wrapper: wrapper.value for name in WRAPPERS},
    **{f"google.protobuf.{name}": MessageToDict for name in ("Struct", "Value", "ListValue")},
    "google.protobuf.BytesValue": lambda wrapper: logical.text_of(wrapper.value),
    "google.protobuf.Timestamp": lambda at: logical.iso_time(1, at.seconds + at.nanos / 1e9) if at.seconds else None,
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "google.type.Date": lambda date: f"{date.year:04}-{date.month:02}-{date.day:02}" if date.year else None,
    "google.type.Money": lambda money: money.units + money.nanos / 1e9,
    "google.type.Decimal": lambda number: number.value or None,
    "confluent.type.Decimal": lambda number: logical.decimal(number.value, number.scale),
}


class ProtobufReader:
    def __init__(self, schema: Schema) -> None:
        self._file = protoc.compiled(schema)
        self._counts_map_entries = protoc.serialized(schema.text) is not None
        self._classes: dict[tuple[int, ...], Any] = {}  # by message indexes
        self._types: dict[Any, tuple[dict[str, str], dict[Any, tuple[str, Convert | None]]]] = {}

    def __call__(self, payload: bytes) -> Any:
        indexes, body = _split(payload)
        if indexes not in self._classes:
            self._classes[indexes] = GetMessageClass(self._type_at(indexes))
        try:
            return self._fields(self._classes[indexes].FromString(body))
        except (DecodeError, JsonError) as error:
            raise ValueError(str(error)) from None

    def _type_at(self, indexes: Sequence[int]) -> Any:
        """A map field makes a nested type, which has an index in a descriptor but none in a schema's text."""
        types: Sequence[Any] = list(self._file.message_types_by_name.values())
        for index in indexes:
            declared = [each for each in types if self._counts_map_entries or not each.GetOptions().map_entry]
            if not 0 <= index < len(types):
                raise ValueError(f"it has no message at the indexes {list(indexes)}")
            found = (declared if index < len(declared) else types)[index]
            types = found.nested_types
        return found

    def _fields(self, message: Any) -> dict[str, Any]:
        if (descriptor := message.DESCRIPTOR) not in self._types:
            converters = {field: (field.name, self._converter(field)) for field in descriptor.fields}
            self._types[descriptor] = _implied_enums(descriptor), converters
        implied, converters = self._types[descriptor]
        fields: dict[str, Any] = implied.copy()
        for field, value in message.ListFields():
            name, convert = converters.get(field, (None, None))  # an extension is left out
            if name and (value := convert(value) if convert else value) is not None:
                fields[name] = value
        return fields

    def _converter(self, field: Any) -> Convert | None:
        """None if the field's value needs no converting."""
        if field.message_type and field.message_type.GetOptions().map_entry:
            each = self._converter(field.message_type.fields_by_name["value"]) or (lambda value: value)
            return lambda entries: {str(key): each(value) for key, value in entries.items()}
        convert: Convert | None = None
        if field.message_type:
            convert = WELL_KNOWN.get(field.message_type.full_name, self._fields)
        elif field.enum_type:
            convert = partial(_name_of, _enum_names(field.enum_type))
        elif field.type == FieldDescriptor.TYPE_BYTES:
            convert = logical.text_of
        if field.is_repeated:
            return (lambda values: list(map(convert, values))) if convert else list
        return convert


def _split(payload: bytes) -> tuple[tuple[int, ...], bytes]:
    """The path to the message's type in its schema, and the message. The path is a count and indexes, in zigzag."""
    if payload[:1] == b"\0":  # short for the first type
        return (0,), payload[1:]
    stream = BytesIO(payload)
    read: Callable[[], Any] = partial(schemaless_reader, stream, "int")  # Avro writes integers in the same way
    with suppress(EOFError, IndexError, ValueError, OverflowError):
        if 0 < (count := read()) <= MAX_NESTING:
            return tuple(read() for _ in range(count)), stream.read()
    raise ValueError("it does not start with message indexes")


def _enum_names(enum: Any) -> dict[int, str | None]:
    """By number, without the prefix that Protobuf's style guide asks for: EVENT_TYPE_VIEW of EventType is VIEW."""
    prefix = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", enum.name).upper() + "_"
    names: dict[int, str | None] = {value.number: value.name.removeprefix(prefix) for value in reversed(enum.values)}
    return names | {0: None} if NO_VALUE.fullmatch(names.get(0) or "") else names


def _name_of(names: dict[int, str | None], number: int) -> str | int | None:
    return names.get(number, number)


def _implied_enums(descriptor: Any) -> dict[str, str]:
    """A plain proto3 field is not sent when it is 0. For an enum that is a real value, unless its name says not."""
    plain = [field for field in descriptor.fields if field.enum_type and not (field.has_presence or field.is_repeated)]
    return {field.name: name for field in plain if (name := _enum_names(field.enum_type).get(0))}
