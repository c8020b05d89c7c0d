"""Mappings, which say where each field is in other people's messages."""

from typing import Any

from stream_recs.errors import BadInput


class MessageMapping:
    def events(self, message: dict[str, Any]) -> list[dict[str, Any]] | None:
        """None if the message is not of this mapping's shape, and none if it is of no interest."""
        return None


def read_mapping(name: str) -> MessageMapping:
    raise BadInput("bad setting: mapping: there are none yet")
