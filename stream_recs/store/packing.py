"""Turns commands into Redis's protocol.

redis-py's own packer takes longer over a commit than Redis takes to run it, so this calls hiredis directly.
"""

from collections.abc import Iterable
from typing import Any

import hiredis

NUMBERS = (int, float)


def pack(command: Iterable[Any]) -> bytes:
    """Numbers become text here, because hiredis 3.5 crashes if a Ctrl-C arrives while it converts one."""
    arguments: Any = tuple([repr(argument) if type(argument) in NUMBERS else argument for argument in command])
    packed: bytes = hiredis.pack_command(arguments)
    return packed


class Packer:
    """The same for redis-py's connections."""

    @staticmethod
    def pack(name: str, *arguments: Any) -> list[bytes]:
        return [pack((*name.split(), *arguments))]
