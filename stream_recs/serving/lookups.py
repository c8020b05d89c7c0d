"""Calls the Lua lookups from Python. The rules that filter and fill a list exist only in Lua."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any

import msgspec
from pydantic import TypeAdapter, ValidationError

from stream_recs.errors import BadInput, explain
from stream_recs.ingest.events import Id
from stream_recs.serving.options import check_keywords, encode_options
from stream_recs.serving.pages import Page
from stream_recs.serving.results import Entry, Reply, Served, read_reply
from stream_recs.store import reports
from stream_recs.store.connection import Store
from stream_recs.store.limits import MAX_COUNTED, MAX_RESULTS

Keywords = Mapping[str, Any]  # lookup options that are not validated yet
Scored = tuple[bytes, float, int]  # an item's code, its score and its support

_validate_id = TypeAdapter(Id).validate_python


def as_id(value: object) -> str:
    try:
        return _validate_id(value)
    except ValidationError as error:
        raise BadInput(f"an id {explain(error)}") from None


def as_ids(values: object) -> list[str]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise BadInput("items must be a list")
    return list(map(as_id, values))


def as_count(value: object) -> int:
    if not isinstance(value, int) or value < 0:
        raise BadInput("n must be a whole number from 0")
    return value


class Lookups:
    """A method that returns bytes returns the JSON of a `Reply`."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def for_user(self, user: object, n: int, options: Keywords) -> bytes:
        user = as_id(user)
        return self.store.lookup("recs_for_user", user, *_tail(n, options), user=user)

    def for_items(self, items: Sequence[object], n: int, options: Keywords) -> bytes:
        return self.store.lookup(
            "recs_for_items", msgspec.json.encode(as_ids(items)), *_tail(n, options), user=_user_in(options)
        )

    def similar(self, item: object, n: int, options: Keywords) -> bytes:
        return self.store.lookup("recs_similar", as_id(item), *_tail(n, options), user=_user_in(options))

    def trending(self, n: int, options: Keywords) -> bytes:
        return self.store.lookup("recs_trending", *_tail(n, options), user=_user_in(options))

    def for_list(self, user: object, model: str, packed: bytes, n: int, options: Keywords) -> bytes:
        """As `for_user`, with a list that was computed on demand in place of the cached one."""
        encoded, user = encode_options(check_keywords(options)), as_id(user)
        return self.store.lookup("recs_for_list", model, packed, n, encoded, user, user=user)

    def page(self, user: object, shelves: object, placement: object = None) -> bytes:
        """This returns the JSON of a `PageReply`."""
        page = Page.check({"user": user, "placement": placement, "shelves": shelves})
        return self.store.lookup(*page.lookup(), user=page.first_user())

    def popular(self, n: int, options: Keywords) -> list[Entry]:
        checked = _for_exact_scores(options)
        if checked.get("offset", 0) + as_count(n) <= MAX_RESULTS:
            reply = self.store.lookup("recs_popular", n, encode_options(checked), user=_user_in(options))
            return read_reply(reply).items
        return self.sift(self._by_users(), "popular", n, options)

    def sift(
        self, ranked: Iterable[Scored], source: str, n: int, options: Keywords, like: str | None = None
    ) -> list[Entry]:
        """The first `n` items of an exact ranking that pass the options, with no boost, fallback or limit on `n`.

        The variants of the item `like` are left out.
        """
        with self.store.explained():
            (own_code,) = self.store.fields(self.store.keys.codes, [like]) if like else [None]
        checked = _for_exact_scores(options)
        offset = checked.pop("offset", 0)
        end, filters = offset + as_count(n), encode_options(checked)
        entries, given, rest = list[Entry](), deque[bytes](maxlen=MAX_COUNTED), iter(ranked)
        while page := list(islice(rest, min(2 * end + 10, MAX_RESULTS))):
            codes = b"".join(code for code, _, _ in page)
            arguments = (codes, len(page), filters, b"".join(given), own_code or b"")
            reply = self.store.lookup("recs_sift", *arguments, user=_user_in(options))
            for kept in read_reply(reply).items:
                code, score, support = page[int(kept.score)]  # recs_sift gives an item's index in `codes` as its score
                entries.append(msgspec.structs.replace(kept, score=score, source=source, support=support))
                given.append(code)
            if len(entries) >= end:
                break
        return entries[offset:end]

    def _by_users(self) -> Iterator[Scored]:
        """Every item that has users, ranked by their number."""
        for start in count(0, MAX_RESULTS):
            page = reports.most_popular(self.store, start, MAX_RESULTS)
            if not page:
                return
            yield from ((code, users, 0) for code, users in page)

    def as_reply(self, entries: list[Entry]) -> bytes:
        """Entries that were computed on demand, in the form that Redis replies in."""
        assignment = (entries.experiment, entries.arm) if isinstance(entries, Served) else (None, None)
        return msgspec.json.encode(Reply(entries, read_reply(self.trending(0, {})).as_of, *assignment))


def _for_exact_scores(options: Keywords) -> dict[str, Any]:
    checked = check_keywords(options)
    if checked.get("novelty"):
        raise BadInput("novelty: `popular`, and `similar` with a `metric`, give exact scores and take no discount")
    return checked


def _user_in(options: Keywords) -> str | None:
    """The user whose shard must serve a lookup with these options."""
    return None if options.get("user") is None else as_id(options["user"])


def _tail(n: int, options: Keywords) -> tuple[str] | tuple[str, bytes]:
    """The arguments that every lookup ends with. A lookup with no options skips pydantic."""
    return (str(n), encode_options(check_keywords(options))) if options else (str(n),)
