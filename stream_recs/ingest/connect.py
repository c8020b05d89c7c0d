"""Kafka Connect's envelope."""

from typing import Any


def unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    return record
