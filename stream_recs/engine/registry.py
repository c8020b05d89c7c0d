"""The exact facts that a commit is drafted from: the clocks, the items, the catalogue and recent event ids."""

import heapq
from collections import deque
from collections.abc import Iterator

import msgspec
import numpy as np

from stream_recs.engine.entry import ITEM, Entry
from stream_recs.models.arrays import Array, grown
from stream_recs.store.catalogue import Listing

ID_WINDOW = 1_000_000

# `active_at` is the stream's age at the item's last event. `fading` if it is to go once that is too long ago.
STANDING = np.dtype([("users", "<i4"), ("active_at", "<f8"), ("fading", "?"), ("lasting", "?")])

_Saved = tuple[int, str, float, float, list[str | None], dict[int, Listing]]


class Registry:
    def __init__(self) -> None:
        self.commit, self.token = 0, ""
        self.clock = 0.0  # the latest interaction's time
        self.age = 0.0  # the seconds that the clock has run, with long silences cut short
        self.names: list[str | None] = []  # by number; None once retired, since numbers are not used again
        self.numbers: dict[str, int] = {}
        self.standing = np.zeros(0, STANDING)
        self.listings: dict[int, Listing] = {}
        self.boosts: dict[int, float] = {}
        self.expiries: list[tuple[float, int]] = []  # a heap of times and items, some no longer true
        self.event_ids: set[int] = set()
        self._ids_in_order: deque[int] = deque()

    def apply(self, entry: Entry) -> None:
        self.commit, self.token, self.clock, self.age = self.commit + 1, entry.token, entry.clock, entry.age
        self._name(entry.names)
        self._list(entry.listings)
        self._remember(np.frombuffer(entry.event_ids, np.int64))

        items, standing = np.frombuffer(entry.items, ITEM), self.standing
        active = items["item"][items["active"]]
        standing["users"][items["item"]] = items["users"]
        standing["lasting"][items["item"]] |= items["lasting"]
        standing["active_at"][active], standing["fading"][active] = self.age, ~standing["lasting"][active]
        standing["fading"][entry.idle] = False
        for item in entry.gone:
            del self.numbers[self.names[item] or ""]
            self.names[item] = None

    def sizes(self) -> bytes:
        return np.array([len(self.names), len(self.numbers), len(self.listings), len(self.event_ids)], "<i8").tobytes()

    def idle_since(self, age: float) -> Array:
        return np.flatnonzero(self.standing["fading"] & (self.standing["active_at"] < age))

    def _name(self, names: list[str] | list[str | None]) -> None:
        self.numbers |= {name: number for number, name in enumerate(names, len(self.names)) if name is not None}
        self.names += names
        if len(self.names) > len(self.standing):
            self.standing = grown(self.standing, len(self.names) * 5 // 4)

    def _list(self, listings: dict[int, Listing]) -> None:
        for item, listing in listings.items():
            if listing.expires is not None and (
                item not in self.listings or self.listings[item].expires != listing.expires
            ):
                heapq.heappush(self.expiries, (listing.expires, item))
            self.listings[item] = listing
            self.boosts.pop(item, None)
            if listing.boosted:
                self.boosts[item] = listing.boost or 0

    def _remember(self, event_ids: Array) -> None:
        self.event_ids.update(ids := event_ids.tolist())
        self._ids_in_order.extend(ids)
        while len(self._ids_in_order) > ID_WINDOW:
            self.event_ids.remove(self._ids_in_order.popleft())

    def arrays(self) -> list[Array]:
        saved: _Saved = self.commit, self.token, self.clock, self.age, self.names, self.listings
        return [
            np.frombuffer(msgspec.msgpack.encode(saved), np.uint8),
            self.standing,
            np.array(self._ids_in_order, np.int64),
        ]

    def restore(self, buffers: Iterator[memoryview]) -> None:
        self.commit, self.token, self.clock, self.age, names, listings = msgspec.msgpack.decode(
            next(buffers), type=_Saved
        )
        self.standing = np.frombuffer(next(buffers), STANDING).copy()
        self._name(names)
        self._list(listings)
        self._remember(np.frombuffer(next(buffers), np.int64))
