"""Calls the Lua lookups, which hold the one copy of the rules, with Python's values."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any

from pydantic import TypeAdapter, ValidationError

from stream_recs.errors import BadInput, explain
from stream_recs.ingest.events import Id
from stream_recs.serving.results import Entry, read_reply
from stream_recs.store import reports
from stream_recs.store.connection import Store

MAX_RESULTS = 200
ID_LISTS = ("exclude", "tags", "all_tags", "not_tags")

Options = Mapping[str, Any]
Scored = tuple[bytes, float, int]  # an item's code, its score and its support

_validate_id = TypeAdapter(Id).validate_python


def as_id(value: object) -> str:
    try:
        return _validate_id(value)
    except ValidationError as error:
        raise BadInput(f"an id {explain(error)}") from None


def as_count(value: object) -> int:
    if not isinstance(value, int) or value < 0:
        raise BadInput("n and offset must be whole numbers from 0")
    return value


class Lookups:
    def __init__(self, store: Store) -> None:
        self.store = store

    def for_user(self, user: object, n: int, options: Options) -> bytes:
        return self.store.lookup("recs_for_user", as_id(user), *_tail(n, options))

    def for_items(self, items: Sequence[object], n: int, options: Options) -> bytes:
        return self.store.lookup("recs_for_items", json.dumps(_ids("items", items)), *_tail(n, options))

    def similar(self, item: object, n: int, options: Options) -> bytes:
        return self.store.lookup("recs_similar", as_id(item), *_tail(n, options))

    def trending(self, n: int, options: Options) -> bytes:
        return self.store.lookup("recs_trending", *_tail(n, options))

    def for_list(self, model: str, packed: bytes, n: int, options: Options) -> bytes:
        return self.store.lookup("recs_for_list", model, packed, *_tail(n, options))

    def sift(self, ranked: Iterable[Scored], source: str, n: int, options: Options) -> list[Entry]:
        """The first `n` of an exact ranking that the rules allow. It is not boosted, filled up or limited in length."""
        rules, n, offset = {**options, "offset": None}, as_count(n), as_count(options.get("offset") or 0)
        entries, rest = list[Entry](), iter(ranked)
        while True:
            page = list(islice(rest, min(2 * (offset + n) + 10, MAX_RESULTS)))
            codes = b"".join(code for code, _, _ in page)
            for kept in read_reply(self.store.lookup("recs_sift", codes, *_tail(len(page), rules))).items:
                _, score, support = page[int(kept.score)]
                entries.append(Entry(kept.item, score, source, title=kept.title, support=support))
            if not page or len(entries) >= offset + n:
                return entries[offset : offset + n]

    def by_users(self) -> Iterator[Scored]:
        for start in count(0, MAX_RESULTS):
            page = reports.most_popular(self.store, start, MAX_RESULTS)
            if not page:
                return
            yield from ((code, users, 0) for code, users in page)


def _ids(name: str, values: Any) -> list[str]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise BadInput(f"{name} must be a list")
    return list(map(as_id, values))


def _tail(n: int, options: Options) -> tuple[str] | tuple[str, str]:
    """The arguments that every lookup ends with. Ids become text, since Lua's JSON corrupts large integers."""
    if not options:
        return (str(n),)
    given = {name: value for name, value in options.items() if value is not None}
    given |= {name: _ids(name, given[name]) for name in ID_LISTS if name in given}
    if "user" in given:
        given["user"] = as_id(given["user"])
    return str(n), json.dumps(given, default=repr)
