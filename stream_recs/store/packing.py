"""Turns commands into Redis's protocol.

redis-py's own packer takes longer over a commit than Redis takes to run it, so this calls hiredis directly.
"""

from typing import Any

import hiredis

NUMBERS = frozenset({int, float})


def pack(command: tuple[Any, ...]) -> bytes:
    """Numbers become text here, because hiredis 3.5 crashes if a Ctrl-C arrives while it converts one."""
    if not NUMBERS.isdisjoint(map(type, command)):
        command = tuple([repr(argument) if type(argument) in NUMBERS else argument for argument in command])
    packed: bytes = hiredis.pack_command(command)
    return packed


class Packer:
    """The same for redis-py's connections."""

    @staticmethod
    def pack(name: str, *arguments: Any) -> list[bytes]:
        return [pack((*name.split(), *arguments))]
