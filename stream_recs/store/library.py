"""The Lua library of lookups: the files of lua/ in order, with the constants that it shares with Python.

Lua allows a chunk only 200 locals at a time. So numbers are put in place of their names, and each file is a block.
"""

import json
import re
from importlib.resources import files

import redis

from stream_recs.store import layout, limits

VERSION = 9  # raise it with every change to the library, since only a newer one replaces what a server has

_DECLARATION = re.compile(r"^local (?P<function>function )?(?P<names>\w+(?:, \w+)*)(?P<equals> =)?", re.MULTILINE)


def installed_version(server: redis.Redis, on_cluster: bool) -> int:
    """0 if the server has no library, or one that was copied there from the other kind of server."""
    try:
        return int(server.fcall_ro("recs_version", 0, int(on_cluster)))
    except redis.ResponseError as error:
        if "not found" not in str(error):
            raise
        return 0


def install(server: redis.Redis, on_cluster: bool) -> bool:
    """Load the library unless the server has it, or a newer one, and say whether it had to."""
    if installed_version(server, on_cluster) >= VERSION:
        return False
    server.function_load(source(on_cluster), replace=True)
    return True


def source(on_cluster: bool) -> str:
    parts = sorted((files(__package__) / "lua").iterdir(), key=lambda part: part.name)
    texts, constants = [part.read_text(encoding="utf-8") for part in parts], _constants(on_cluster)
    text = "\n".join(_scoped(own, "".join(texts[k + 1 :])) for k, own in enumerate(texts))
    numbers = {name: f"({value})" for name, value in constants.items() if isinstance(value, int | float)}
    others = (f"local {name} = {_as_lua(value)}" for name, value in constants.items() if name not in numbers)
    text = re.sub(r"\b[A-Z_]+\b", lambda name: numbers.get(name[0], name[0]), text)
    return "\n".join(["#!lua name=stream_recs", *others, text])


def _scoped(text: str, later: str) -> str:
    r"""A file as a block, which keeps to itself the locals that no later file names.

    >>> print(_scoped("local A = 1\nlocal function f() return A end", "f()"))
    local f
    do
    local A = 1
    function f() return A end
    end
    """
    used_later, shared = set(re.findall(r"(?<![.\w])\w+", re.sub(r"--.*", "", later))), list[str]()

    def share(declaration: re.Match[str]) -> str:
        names = declaration["names"].split(", ")
        if used_later.isdisjoint(names):
            return declaration[0]
        shared.extend(names)
        return declaration[0].removeprefix("local ") if declaration["function"] or declaration["equals"] else ""

    body = _DECLARATION.sub(share, text)
    return "\n".join([f"local {', '.join(shared)}" if shared else "", "do", body, "end"])


def _constants(on_cluster: bool) -> dict[str, object]:
    # These load NumPy, which a lookup does not need.
    from stream_recs.models import activity, audiences, flags, records
    from stream_recs.store import list_format

    numbers = {
        name: value
        for module in (list_format, limits, flags, activity)
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float)
    }
    keys = vars(layout.Keys("")).items()
    # By the length of the history, up to that from which it makes no difference: mid-visit, then returning.
    audience_names = [
        [audiences.AUDIENCES[audiences.audience_of(length, is_visiting)] for is_visiting in (True, False)]
        for length in range(1, audiences.REGULAR_FROM + 1)
    ]
    return numbers | {
        "VERSION": VERSION,
        "FORMAT": layout.FORMAT,
        "KEY": {name: key.removeprefix(":read") for name, key in keys if key.startswith(":read:")},
        "ON_CLUSTER": int(on_cluster),
        "SHARD_TAG": layout.SHARD_TAG,
        "VISIT_GAP": audiences.VISIT_GAP,
        "TRIAL_SPACING": audiences.TRIAL_SPACING,
        "HOURS": records.HOURS,
        "DAYS_BY_THE_HOUR": records.DAYS_BY_THE_HOUR,
        "SELLER_WINDOWS": list(list_format.SELLER_WINDOWS),
        "AUDIENCES": audience_names,
        "STRANGER": audiences.AUDIENCES[audiences.STRANGER],
    }


def _as_lua(value: object) -> str:
    """
    >>> print(_as_lua({"sizes": [1, 2], "name": "a"}))
    {sizes = {1, 2}, name = "a"}
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_as_lua(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(_as_lua, value)) + "}"
    return json.dumps(value)
