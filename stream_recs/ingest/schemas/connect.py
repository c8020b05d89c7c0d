"""Kafka Connect's envelope, {"schema": …, "payload": …}, which its JsonConverter writes by default."""

from base64 import b64decode
from collections.abc import Callable
from typing import Any

from pydantic_core import from_json

from stream_recs.ingest.schemas import logical_types as logical

Json = dict[str, Any]
Readers = dict[str | None, Callable[[Any, Json], Any]]


def unwrapped(record: Json) -> Json | None:
    """The payload of an envelope, None for a null one, and any other record as it is. May raise `ValueError`."""
    if "payload" not in record or not _is_envelope(record):
        return record
    if (payload := record["payload"]) is None:
        return None
    try:
        # A connector that reads lines or queues passes their JSON on as a string.
        payload = from_json(payload) if type(payload) is str else _value(payload, record["schema"] or {})
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"the payload of a Kafka Connect envelope is unreadable: {error}") from None
    if type(payload) is not dict:
        raise ValueError("the payload of a Kafka Connect envelope must be a JSON object")
    return payload


def _is_envelope(record: Json) -> bool:
    return record.keys() == {"schema", "payload"} and isinstance(record["schema"], dict | None)


def _value(value: Any, schema: Json) -> Any:
    read = _BY_NAME.get(schema.get("name")) or _BY_TYPE.get(schema.get("type"))
    return read(value, schema) if read and value is not None else value


def _struct(fields: Json, schema: Json) -> Json:
    schemas = {field["field"]: field for field in schema.get("fields", ())}
    return {name: _value(value, schemas.get(name, {})) for name, value in logical.without_nulls(fields).items()}


def _map(entries: Json | list[Any], schema: Json) -> Json:
    """It is a list of pairs unless its keys are strings."""
    return {str(key): _value(value, schema["values"]) for key, value in dict(entries).items()}


def _array(values: list[Any], schema: Json) -> list[Any]:
    if type(values) is not list:
        raise ValueError("an array is expected")
    return [_value(value, schema["items"]) for value in values]


def _decimal(value: Any, schema: Json) -> Any:
    """With `decimal.format=NUMERIC` it is a number already."""
    return logical.decimal(b64decode(value), int(schema["parameters"]["scale"])) if type(value) is str else value


def _time(value: Any, schema: Json) -> Any:
    return logical.CONNECT_TIMES[schema["name"]](value) if type(value) is int else value


_BY_NAME: Readers = {
    **dict.fromkeys(logical.CONNECT_TIMES, _time),
    logical.CONNECT_DECIMAL: _decimal,
    logical.VARIABLE_SCALE_DECIMAL: lambda value, _: logical.decimal(b64decode(value["value"]), value["scale"]),
}
_BY_TYPE: Readers = {
    "struct": _struct,
    "map": _map,
    "array": _array,
    "bytes": lambda value, _: logical.text_of(b64decode(value)),
}
