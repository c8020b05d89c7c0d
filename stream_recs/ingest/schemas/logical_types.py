"""The logical types of Avro, Protobuf, Kafka Connect and Debezium, as the JSON values that an event's fields take.

A time becomes ISO 8601, since a number would leave its unit to be guessed.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any

EPOCH = datetime(1970, 1, 1)
MAX_DECIMAL_BYTES, MAX_SCALE = 100, 300  # within a float's range, and quick to compute


def iso_time(per_second: float, count: float) -> str:
    """The time at `count` units after the epoch. A database's "infinity" becomes the last time that can be written.

    >>> iso_time(1e3, 1601868660250), iso_time(1e6, 2**63 - 1)
    ('2020-10-05T03:31:00.250000Z', '9999-12-31T23:59:59Z')
    """
    try:
        return f"{(EPOCH + timedelta(0, count / per_second)).isoformat()}Z"
    except OverflowError:
        return "9999-12-31T23:59:59Z" if count > 0 else "0001-01-01T00:00:00Z"


def iso_date(days: int) -> str:
    return iso_time(1, days * 86_400)[:10]


def decimal(unscaled: bytes, scale: int) -> int | float:
    """A whole number stays exact, since it may be an id.

    >>> decimal((1250).to_bytes(2), 2), decimal((700).to_bytes(2), 2)
    (12.5, 7)
    """
    if len(unscaled) > MAX_DECIMAL_BYTES or abs(scale) > MAX_SCALE:
        raise ValueError("a decimal is too large")
    number: int = int.from_bytes(unscaled, signed=True) * 10 ** max(-scale, 0)
    divisor: int = 10 ** max(scale, 0)
    return number / divisor if number % divisor else number // divisor


def text_of(data: bytes) -> str:
    r"""Bytes as the text that they spell, or else in hexadecimal.

    >>> text_of(b"sku-7"), text_of(b"\x00\xff")
    ('sku-7', '00ff')
    """
    with suppress(UnicodeDecodeError):
        if (text := data.decode()).isprintable():
            return text
    return data.hex()


def without_nulls(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A schema makes its writer send every field, so null stands for one left out. It must not clear a stored value."""
    return {name: value for name, value in fields.items() if value is not None}


# By the logical type's name. Each takes an integer.
AVRO_TIMES: dict[str, Callable[[int], str]] = {
    "date": iso_date,
    "timestamp-millis": partial(iso_time, 1e3),
    "timestamp-micros": partial(iso_time, 1e6),
    "timestamp-nanos": partial(iso_time, 1e9),
}
CONNECT_TIMES = {
    "org.apache.kafka.connect.data.Date": iso_date,
    "org.apache.kafka.connect.data.Timestamp": AVRO_TIMES["timestamp-millis"],
    "io.debezium.time.Date": iso_date,
    "io.debezium.time.Timestamp": AVRO_TIMES["timestamp-millis"],
    "io.debezium.time.MicroTimestamp": AVRO_TIMES["timestamp-micros"],
    "io.debezium.time.NanoTimestamp": AVRO_TIMES["timestamp-nanos"],
}
CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_SCALE_DECIMAL = "io.debezium.data.VariableScaleDecimal"  # a record of `scale` and `value`
