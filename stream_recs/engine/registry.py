"""The exact facts that a commit is computed from: the clock, the items, the catalogue and recent event ids."""

import heapq
from collections import OrderedDict, deque
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np
from numpy.lib.recfunctions import require_fields

from stream_recs.engine.clock import QUORUM, Clock
from stream_recs.models.arrays import Array, grown
from stream_recs.store.catalogue import Metadata
from stream_recs.store.journal import ITEM_CHANGE, JournalEntry

ID_WINDOW = 1_000_000  # event ids that are remembered, and as many again of impressions
DELETIONS_WINDOW = 100_000  # deleted items that are remembered

# `active_at` is the stream's age at the item's last interaction. It `can_expire` once that is too long ago.
STATUS = np.dtype([("users", "<i4"), ("active_at", "<f8"), ("can_expire", "?"), ("is_lasting", "?")])


class _Saved(msgspec.Struct):
    commit: int
    token: str
    clock: float
    age: float
    names: list[str | None]
    metadata: dict[int, Metadata]
    deleted_at: dict[str, float] = {}
    settled: float = 0.0
    ahead: tuple[float, ...] = ()
    support: int | None = None
    borrowed: float = 0.0


def _clock_of(stored: JournalEntry | _Saved) -> Clock:
    if stored.support is None:  # format 1 stored only the time and the age
        return Clock(stored.clock, stored.age, stored.clock, (), QUORUM if stored.clock else 0)
    return Clock(stored.clock, stored.age, stored.settled, stored.ahead, stored.support, stored.borrowed)


class IdWindow:
    """The keys of the latest events that had an id."""

    def __init__(self) -> None:
        self.keys: set[int] = set()
        self._in_order: deque[int] = deque()

    def add(self, keys: Array) -> None:
        self.keys.update(new := keys.tolist())
        self._in_order.extend(new)
        while len(self._in_order) > ID_WINDOW:
            self.keys.discard(self._in_order.popleft())

    def as_array(self) -> Array:
        return np.array(self._in_order, np.int64)


class Registry:
    def __init__(self) -> None:
        self.commit, self.token, self.clock = 0, "", Clock()
        self.names: list[str | None] = []  # by number; None once removed, since numbers are not given out again
        self.numbers: dict[str, int] = {}
        self.exists = np.zeros(0, bool)  # [number]
        self.status = np.zeros(0, STATUS)  # [number]
        self.metadata: dict[int, Metadata] = {}
        self.boosted: set[int] = set()
        self.expiries: list[tuple[float, int]] = []  # a heap of `expires` and items, some no longer true
        self.deleted_at = OrderedDict[str, float]()
        self.last_idle_count = 0  # the items that the last commit found idle
        self.event_ids = IdWindow()
        self.impression_ids = IdWindow()  # apart, since they would soon push out all the others

    def apply(self, entry: JournalEntry) -> None:
        self.commit, self.token, self.clock = self.commit + 1, entry.token, _clock_of(entry)
        self._add_names(entry.names)
        self._add_metadata(entry.metadata)
        self.add_ids(entry)

        items, status = np.frombuffer(entry.items, ITEM_CHANGE), self.status
        active = items["item"][items["is_active"]]
        status["users"][items["item"]] = items["users"]
        status["is_lasting"][items["item"]] |= items["is_lasting"]
        status["active_at"][active], status["can_expire"][active] = entry.age, ~status["is_lasting"][active]
        status["can_expire"][entry.idle] = False
        if entry.gathers or not entry.pearson:
            self.last_idle_count = len(entry.idle)
        self._remove(entry.removed)
        self._add_deletions(entry.deleted_at)

    def add_ids(self, entry: JournalEntry) -> None:
        self.event_ids.add(np.frombuffer(entry.event_ids, np.int64))
        self.impression_ids.add(np.frombuffer(entry.impression_ids, np.int64))

    def sizes(self) -> bytes:
        return np.array([len(self.names), len(self.numbers), len(self.metadata)], "<i8").tobytes()

    def idle_since(self, age: float) -> Array:
        return np.flatnonzero(self.status["can_expire"] & (self.status["active_at"] < age))

    def _add_names(self, names: list[str] | list[str | None]) -> None:
        first = len(self.names)
        self.numbers |= {name: number for number, name in enumerate(names, first) if name is not None}
        self.names += names
        if len(self.names) > len(self.status):
            self.status = grown(self.status, len(self.names) * 5 // 4)
        if len(self.names) > len(self.exists):
            self.exists = grown(self.exists, len(self.status))
        self.exists[first : len(self.names)] = [name is not None for name in names]

    def _add_metadata(self, changed: Mapping[int, Metadata]) -> None:
        for item, new in changed.items():
            if new.expires is not None and (item not in self.metadata or self.metadata[item].expires != new.expires):
                heapq.heappush(self.expiries, (new.expires, item))
            self.metadata[item] = new
            (self.boosted.add if new.is_boosted else self.boosted.discard)(item)

    def _remove(self, items: Iterable[int]) -> None:
        for item in items:
            name, self.names[item], self.exists[item] = self.names[item] or "", None, False
            if self.numbers.get(name) == item:  # or else the same commit has brought it back under a new number
                del self.numbers[name]
            self.metadata.pop(item, None)
            self.boosted.discard(item)

    def _add_deletions(self, deleted_at: Mapping[str, float]) -> None:
        for name, ts in deleted_at.items():
            self.deleted_at[name] = ts
            self.deleted_at.move_to_end(name)
        while len(self.deleted_at) > DELETIONS_WINDOW:
            self.deleted_at.popitem(last=False)

    def arrays(self) -> dict[str, Array]:
        clock, deleted_at = self.clock, dict(self.deleted_at)
        saved = _Saved(self.commit, self.token, clock.now, clock.age, self.names, self.metadata, deleted_at)
        saved.settled, saved.ahead, saved.support, saved.borrowed = clock[2:]
        return {
            "registry.fields": np.frombuffer(msgspec.msgpack.encode(saved), np.uint8),
            "registry.status": self.status,
            "registry.event_ids": self.event_ids.as_array(),
            "registry.impression_ids": self.impression_ids.as_array(),
        }

    def restore(self, arrays: Mapping[str, Array]) -> None:
        saved = msgspec.msgpack.decode(arrays["registry.fields"].data, type=_Saved)
        self.commit, self.token, self.clock = saved.commit, saved.token, _clock_of(saved)
        self.status = require_fields(arrays["registry.status"], STATUS)  # a new field starts as zeros
        self._add_names(saved.names)
        self._add_metadata(saved.metadata)
        self._add_deletions(saved.deleted_at)
        self.event_ids.add(arrays["registry.event_ids"])
        self.impression_ids.add(arrays.get("registry.impression_ids", np.zeros(0, np.int64)))
