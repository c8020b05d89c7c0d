"""What one commit changes about items: new numbers, metadata, attributes, users, and removals. It does no I/O."""

import math
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from stream_recs.engine.registry import Registry
from stream_recs.ingest.attributes import within_limits
from stream_recs.models.arrays import Array
from stream_recs.store.attributes import GROUP, Attributes
from stream_recs.store.catalogue import Item, Metadata
from stream_recs.store.journal import ITEM_CHANGE


class PendingItems:
    def __init__(self, registry: Registry, stored_attributes: Mapping[int, Attributes]) -> None:
        self._registry, self.stored_attributes = registry, stored_attributes
        self.attributes: dict[int, Attributes] = {}  # those that change
        self.new_names: list[str] = []  # in the order of their numbers
        self.added: dict[str, int] = {}  # those of them that have not been deleted again
        self.catalogued: dict[int, tuple[Item, Metadata]] = {}
        self.listed_at: dict[int, float] = {}  # those of them that were not catalogued before, or not visible
        self.removed: list[Item] = []
        self.idle: list[int] = []  # the items that lose their rows in the models, which the removed ones do too
        self.deleted_at: dict[str, float] = {}
        self._changes = [np.zeros(0, ITEM_CHANGE)]  # in which `users` is a difference

    def numbers(self, names: Sequence[str]) -> list[int]:
        """Each item's number. New items are given the next ones."""
        numbers: list[Any] = list(map(self._registry.numbers.get, names))
        if self.deleted_at:
            numbers = [None if name in self.deleted_at else number for name, number in zip(names, numbers, strict=True)]
        if None in numbers:
            for k in [k for k, number in enumerate(numbers) if number is None]:
                if names[k] not in self.added:
                    self.added[names[k]] = len(self._registry.names) + len(self.new_names)
                    self.new_names.append(names[k])
                numbers[k] = self.added[names[k]]
        return numbers

    def known_numbers(self, names: Sequence[str]) -> Array:
        """Each item's number, or -1 if it has none."""
        numbers = np.fromiter(map(self._registry.numbers.get, names, repeat(-1)), np.int32, len(names))
        if self.added or self.deleted_at:
            for k in [k for k, name in enumerate(names) if name in self.added or name in self.deleted_at]:
                numbers[k] = self.added.get(names[k], -1)
        return numbers

    @property
    def any_removed(self) -> bool:
        """Whether any item has ever been removed."""
        return bool(self.removed) or len(self._registry.numbers) < len(self._registry.names)

    def exist(self, items: Array) -> Array:
        is_known = items < len(self._registry.names)
        exist: Array = ~is_known
        exist[is_known] = self._registry.exists[items[is_known]]
        return exist & ~np.isin(items, self.idle) if self.removed else exist

    @property
    def deleted(self) -> list[int]:
        """The items that this commit deletes. The others that it removes were idle, and so have no ratings."""
        return [item.number for item in self.removed if item.name in self.deleted_at]

    @property
    def any_deleted(self) -> bool:
        return bool(self.deleted_at or self._registry.deleted_at)

    def deletion_time(self, name: str) -> float:
        """When the item was last deleted, or -1."""
        return self.deleted_at.get(name, self._registry.deleted_at.get(name, -1))

    def update(self, name: str, fields: Mapping[str, Any], ts: float, is_dated: bool) -> None:
        """An event that is not dated shares its time of arrival with others, and counts as listed just before them."""
        item, current = self._find(name)
        self.catalogued[item.number] = item, (new := current.updated(fields, ts))
        if not (item.stored and item.stored.is_visible) and new.is_visible:
            self.listed_at.setdefault(item.number, ts if is_dated else math.nextafter(ts, 0))

    def is_catalogued(self, name: str) -> bool:
        item, _ = self._find(name)
        return item.stored is not None or item.number in self.catalogued

    def update_attributes(self, name: str, fields: Mapping[str, Any], ts: float) -> None:
        """`fields` has an event's `group`, its `attributes` or both. Past the limits, it raises `ValueError`."""
        item, _ = self._find(name)
        new = self._attributes_of(item.number)
        if "group" in fields:
            new = new.updated({GROUP: fields["group"]}, ts)
        if "attributes" in fields:
            new = new.cleared(ts) if fields["attributes"] is None else new.updated(fields["attributes"], ts)
            within_limits({name: value for name, value in new.values.items() if name != GROUP})
        self.attributes[item.number] = new

    def _attributes_of(self, item: int) -> Attributes:
        return self.attributes.get(item) or self.stored_attributes.get(item, Attributes())

    def delete(self, name: str, ts: float) -> bool:
        """Remove an item, unless a later event has catalogued it. Returns whether the deletion stands."""
        if name in self.added or (name in self._registry.numbers and name not in self.deleted_at):
            item, current = self._find(name)
            times = (*current.set_at.values(), *self._attributes_of(item.number).set_at.values())
            if any(set_at > ts for set_at in times):
                return False
            self.attributes[item.number] = Attributes()
            self.added.pop(name, None)
            self.catalogued.pop(item.number, None)
            self.listed_at.pop(item.number, None)
            self.removed.append(item)
            self.idle.append(item.number)
        self.deleted_at[name] = ts
        return True

    def _find(self, name: str) -> tuple[Item, Metadata]:
        """An item, and its metadata with this commit's changes so far."""
        number = self.added.get(name) or self.numbers([name])[0]
        stored = self._registry.metadata.get(number)
        return self.catalogued.get(number) or (Item(number, name, stored), stored or Metadata())

    def count_users(self, items: Array, change: Array | int, is_active: bool, is_lasting: Array | bool) -> None:
        changes = np.empty(len(items), ITEM_CHANGE)
        changes["item"], changes["users"] = items, change
        changes["is_active"], changes["is_lasting"] = is_active, is_lasting
        self._changes.append(changes)

    def expire(self, idle: Array, limit: int) -> None:
        """Of these idle items, take up to `limit` that this commit has left alone. Catalogued ones are not removed."""
        registry = self._registry
        changed = np.concatenate([*(changes["item"] for changes in self._changes), [*self.catalogued, *self.idle]])
        expired = np.setdiff1d(idle, changed)[:limit].tolist()
        self.idle += expired
        self.removed += [Item(k, registry.names[k] or "", None) for k in expired if k not in registry.metadata]

    def changes(self) -> Array:
        """An ITEM_CHANGE for each item that the commit concerns, with the difference that it makes to its users."""
        described = [number for number, (item, new) in self.catalogued.items() if new.differs_from(item.stored)]
        others = np.array([*described, *(item.number for item in self.removed)], np.int32)
        self.count_users(others, 0, is_active=False, is_lasting=False)
        return summed(np.frombuffer(b"".join(self._changes), ITEM_CHANGE))

    def any_boosted(self) -> bool:
        """Whether any item has a boost after this commit."""
        changed = {*self.catalogued, *(item.number for item in self.removed)}
        kept = len(self._registry.boosted) - len(changed & self._registry.boosted)
        return kept > 0 or any(new.is_boosted for _, new in self.catalogued.values())


def summed(changes: Array) -> Array:
    """One ITEM_CHANGE for each item, in the order of their numbers."""
    numbers, which = np.unique(changes["item"], return_inverse=True)
    sums = np.zeros(len(numbers), ITEM_CHANGE)
    sums["item"] = numbers
    for field in ("users", "is_active", "is_lasting"):
        sums[field] = np.bincount(which, changes[field], len(numbers))
    return sums


def as_totals(changes: Array, registry: Registry, removed: Sequence[int]) -> Array:
    """Summed changes, with each item's new number of users in place of the difference."""
    totals, is_known = changes.copy(), changes["item"] < len(registry.names)
    totals["users"][is_known] += registry.status["users"][changes["item"][is_known]]
    totals["users"][np.searchsorted(changes["item"], removed)] = 0
    return totals
