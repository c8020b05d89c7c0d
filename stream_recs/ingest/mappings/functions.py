"""The functions that a mapping's paths have besides JMESPath's own. All but `digest` give null for null."""

import base64
import hashlib
from collections.abc import Callable
from typing import Any

import msgspec
from pydantic_core import from_json

_to_sorted_json = msgspec.json.Encoder(order="sorted", enc_hook=str).encode


def multiply(left: Any, right: Any) -> float | None:
    """Numbers may be given as text. The product is rounded, so that binary fractions do not show in a price.

    >>> multiply("19.99", 3)
    59.97
    """
    return None if left in (None, "") or right in (None, "") else round(float(left) * float(right), 9)


def divide(left: Any, right: Any) -> float | None:
    return None if left in (None, "") or right in (None, "") else float(left) / float(right)


def digest(value: Any) -> str:
    """An id for a message that has none."""
    return hashlib.blake2b(_to_sorted_json(value), digest_size=12).hexdigest()


def parse_json(text: Any) -> Any:
    """Anything but text is taken to be parsed already."""
    if not isinstance(text, str):
        return text
    return from_json(text) if text else None


def decode_base64(text: Any) -> str | None:
    """Either alphabet is read, with or without padding."""
    return None if text is None else base64.urlsafe_b64decode(text + "==").decode()


FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (multiply, divide, digest, parse_json, decode_base64)
}
