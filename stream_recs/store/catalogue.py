"""What lookups know of items: codes, cards, boosts, users, and the shelves that deep filters search."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import msgspec

from stream_recs.store import encoding
from stream_recs.store.connection import Store
from stream_recs.store.layout import UNTOUCHED
from stream_recs.store.transaction import Transaction


class Listing(msgspec.Struct, array_like=True, gc=False):
    """An item's catalogue entry. `set_at` holds the time of the event that set each field."""

    title: str | None = None
    tags: list[str] | None = None
    hidden: bool | None = None
    expires: float | None = None
    boost: float | None = None
    set_at: dict[str, float] = {}

    @property
    def boosted(self) -> bool:
        return self.boost not in (None, 1)

    @property
    def visible(self) -> bool:
        return not self.hidden and (self.expires is None or self.expires > time.time())

    def updated(self, fields: Mapping[str, Any], ts: float) -> Self:
        newer = {name: value for name, value in fields.items() if ts >= self.set_at.get(name, 0)}
        return msgspec.structs.replace(self, **newer, set_at=self.set_at | dict.fromkeys(newer, ts))


def item_numbers(store: Store, names: Sequence[str]) -> list[int | None]:
    return [code and encoding.item_of(code) for code in store.fields(store.keys.codes, names)]


def name_items(turn: Transaction, numbers: Mapping[str, int]) -> None:
    codes = encoding.codes(list(numbers.values()))
    turn.write_pairs("HSET", turn.keys.codes, zip(numbers, codes, strict=True))
    turn.write_pairs("HSET", turn.keys.cards, zip(codes, map(encoding.card, numbers), strict=True))


def count_users(turn: Transaction, items: Sequence[int], users: Sequence[int]) -> None:
    counts = list(zip(users, encoding.codes(items), strict=True))
    turn.write_pairs("ZADD", turn.keys.popular, (pair for pair in counts if pair[0] > 0))
    turn.write_all("ZREM", turn.keys.popular, (code for count, code in counts if count <= 0))


def list_items(turn: Transaction, changes: Sequence[tuple[int, str, Listing | None, Listing]]) -> None:
    """Write changed entries, each given as its item's number and id, the old entry and the new."""
    keys, now = turn.keys, time.time()
    cards, boosts = {}, {}
    added, removed = defaultdict[str, list[object]](list), defaultdict[str, list[object]](list)
    for code, (_, name, old, new) in zip(encoding.codes([change[0] for change in changes]), changes, strict=True):
        cards[code] = encoding.card(name, new.title, 0 if new.hidden else new.expires, new.tags or ())
        boosts[code] = new.boost if new.boosted else None
        shelves = _shelves(turn, new) if new.visible else set()
        for key in shelves:
            added[key].extend((UNTOUCHED + now, code))
        for key in _shelves(turn, old) - shelves:
            removed[key].append(code)
    turn.write_pairs("HSET", keys.cards, cards.items())
    turn.write_pairs("HSET", keys.boosts, (pair for pair in boosts.items() if pair[1] is not None))
    turn.write_all("HDEL", keys.boosts, (code for code, boost in boosts.items() if boost is None))
    for key, codes in removed.items():
        turn.write("ZREM", key, *codes)
    for key, pairs in added.items():
        turn.write("ZADD", key, "NX", *pairs)
    if any(new.tags for *_, new in changes):
        turn.write("HSET", keys.now, "newest", now)


def shelve(turn: Transaction, items: Iterable[tuple[bytes, float, Listing | None]]) -> None:
    """Give items that have users their rank on each of their shelves."""
    ranked = defaultdict[str, list[object]](list)
    for code, rank, listing in items:
        for key in _shelves(turn, listing) if listing is None or listing.visible else ():
            ranked[key].extend((rank, code))
    for key, pairs in ranked.items():
        turn.write("ZADD", key, *pairs)


def unshelve(turn: Transaction, items: Mapping[int, Listing | None]) -> None:
    removed = defaultdict[str, list[bytes]](list)
    for code, listing in zip(encoding.codes(list(items)), items.values(), strict=True):
        for key in _shelves(turn, listing):
            removed[key].append(code)
    for key, codes in removed.items():
        turn.write("ZREM", key, *codes)


def retire(turn: Transaction, numbers: Mapping[str, int]) -> None:
    """Remove every trace of items that are not in the catalogue."""
    keys, codes = turn.keys, encoding.codes(list(numbers.values()))
    turn.write_all("HDEL", keys.codes, numbers)
    for command, key in (("HDEL", keys.cards), ("HDEL", keys.similar), ("ZREM", keys.popular), ("ZREM", keys.shelf)):
        turn.write_all(command, key, codes)


def _shelves(turn: Transaction, listing: Listing | None) -> set[str]:
    return {turn.keys.shelf, *(turn.keys.tag + tag for tag in (listing and listing.tags) or ())}
