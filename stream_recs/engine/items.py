"""What one commit changes about items: new names, catalogue entries, numbers of users, and retirement."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_recs.engine.entry import ITEM, Entry
from stream_recs.engine.registry import Registry
from stream_recs.ingest.events import ItemEvent
from stream_recs.models.arrays import Array
from stream_recs.store import catalogue, encoding
from stream_recs.store.catalogue import Listing
from stream_recs.store.transaction import Transaction

LISTING_FIELDS = {"title", "tags", "hidden", "expires", "boost"}


class Items:
    def __init__(self, registry: Registry, entry: Entry) -> None:
        self._registry, self._entry = registry, entry
        self._new: dict[str, int] = {}
        self._listed: dict[int, str] = {}
        self._changes = [np.zeros(0, ITEM)]  # their `users` are differences

    def numbers(self, names: Sequence[str]) -> list[int]:
        """Each item's number, giving the next ones to new items."""
        numbers: list[Any] = list(map(self._registry.numbers.get, names))
        if None in numbers:
            first, new = len(self._registry.names), self._new
            for k in [k for k, number in enumerate(numbers) if number is None]:
                numbers[k] = new.setdefault(names[k], first + len(new))
        return numbers

    def alive(self, items: Array) -> Array:
        names = self._registry.names
        return np.array([item >= len(names) or names[item] is not None for item in items.tolist()], bool)

    def update(self, name: str, event: ItemEvent, ts: float) -> None:
        (item,), listings = self.numbers([name]), self._entry.listings
        current = listings.get(item) or self._registry.listings.get(item) or Listing()
        listings[item] = current.updated(event.model_dump(include=LISTING_FIELDS, exclude_unset=True), ts)
        self._listed[item] = name

    def count(self, items: Array, users: Array | int, active: bool = False, lasting: Array | bool = False) -> None:
        change = np.empty(len(items), ITEM)
        change["item"], change["users"], change["active"], change["lasting"] = items, users, active, lasting
        self._changes.append(change)

    def write(self, turn: Transaction, idle: Array) -> Array:
        """Queue the changes, retiring those of `idle` that had none. Returns an ITEM for each changed one, in order."""
        self.count(np.array(list(self._listed), np.int32), 0)
        items = self._totals()
        self._entry.names = list(self._new)
        catalogue.name_items(turn, self._new)
        catalogue.count_users(turn, items["item"].tolist(), items["users"].tolist())
        if self._listed:
            self._write_listings(turn)
        gone = np.zeros(0, ITEM) if not len(idle) else self._retire(turn, np.setdiff1d(idle, items["item"]).tolist())
        self._entry.items = items.tobytes() + gone.tobytes()
        return items

    def _totals(self) -> Array:
        changes = np.concatenate(self._changes)
        numbers, which = np.unique(changes["item"], return_inverse=True)
        items = np.zeros(len(numbers), ITEM)
        items["item"] = numbers
        for field in ("users", "active", "lasting"):
            items[field] = np.bincount(which, changes[field], len(numbers))
        known = numbers < len(self._registry.names)
        items["users"][known] += self._registry.standing["users"][numbers[known]]
        return items

    def _write_listings(self, turn: Transaction) -> None:
        old, new = self._registry.listings, self._entry.listings
        catalogue.list_items(turn, [(item, name, old.get(item), new[item]) for item, name in self._listed.items()])
        boosted = self._registry.boosts.keys() - new.keys() or any(listing.boosted for listing in new.values())
        turn.write("HSET", turn.keys.now, "boosted", int(bool(boosted)))

    def _retire(self, turn: Transaction, idle: list[int]) -> Array:
        registry = self._registry
        gone = {name: item for item in idle if item not in registry.listings and (name := registry.names[item])}
        catalogue.retire(turn, gone)
        turn.write_all("HDEL", turn.keys.similar, encoding.codes(idle))
        self._entry.idle, self._entry.gone = idle, list(gone.values())
        without_users = np.zeros(len(gone), ITEM)
        without_users["item"] = self._entry.gone
        return without_users
