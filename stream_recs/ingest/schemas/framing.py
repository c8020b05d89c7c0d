"""Confluent's wire format: a zero byte, the schema's id in four bytes, and the payload."""

import re

PAYLOAD_STARTS = 5
MAX_ID = 2**31 - 1  # ids are signed, and positive

# Such a message has no frame, but its first bytes may look like one.
HEADER_HINT = "a schema id in the record's header __value_schema_id is not read: have the producer prefix it"


def is_framed(message: bytes) -> bool:
    return len(message) >= PAYLOAD_STARTS and message[0] == 0


def is_binary(message: bytes) -> bool:
    """Whether it starts as Avro and Protobuf do: not as JSON, and with a small length or tag among its bytes."""
    return re.match(rb"(?![{\[]\s*[\"{]).{0,63}[\x00-\x08\x0b\x0c\x0e-\x1f]", message, re.DOTALL) is not None


def split(message: bytes) -> tuple[int, bytes]:
    """A framed message's schema id and payload."""
    return int.from_bytes(message[1:PAYLOAD_STARTS]), message[PAYLOAD_STARTS:]
