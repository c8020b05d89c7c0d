"""Keeps garbage that looks framed from costing a request for each message.

Registries count their ids upwards. So in a flood of made-up ids, only those near a real one are worth a request.
"""

import time
from collections.abc import Callable, Iterable

from cachetools import TTLCache

from stream_recs.ingest.schemas.framing import MAX_ID

REMEMBERED, REMEMBERED_FOR = 10_000, 60.0  # ids and seconds
FLOOD = 20  # missing ids among those remembered
NEAR = 50  # ids are in blocks of this many; one is near a real id of its own block or of the one before
FIRST_IDS = (1, 100_001)  # of a new registry, and of one in Confluent Cloud
RECURS = 10  # messages with the same id, which earn it a request however far off it is


class UnknownIds:
    def __init__(self, list_ids: Callable[[], Iterable[int]]) -> None:
        self._list_ids, self._listed_at = list_ids, float("-inf")
        self._real_blocks = {first // NEAR for first in FIRST_IDS}
        # By id: when the registry was asked, and its reply; and how many times it was not asked.
        self._missing: TTLCache[int, tuple[float, str]] = TTLCache(REMEMBERED, REMEMBERED_FOR)
        self._passed_over: TTLCache[int, int] = TTLCache(REMEMBERED, REMEMBERED_FOR)

    def found(self, schema_id: int) -> None:
        self._real_blocks.add(schema_id // NEAR)
        self._missing.pop(schema_id, None)

    def missing(self, schema_id: int, reply: str) -> None:
        self._missing[schema_id] = time.time(), reply

    def why_not_ask(self, schema_id: int, received: float) -> str | None:
        """A producer registers its schema before it sends, so a "no" holds for all messages received before it."""
        if schema_id > MAX_ID:
            return f"no schema registry has a schema {schema_id}"
        is_doubtful = len(self._missing) >= FLOOD and not self._is_near_a_real_id(schema_id)
        asked_at, reply = self._missing.get(schema_id, (0.0, None))
        if reply:
            return reply if asked_at >= received or is_doubtful else None
        if is_doubtful and (times := self._passed_over.pop(schema_id, 0) + 1) < RECURS:
            self._passed_over[schema_id] = times
            return f"schema {schema_id} is one of a flood of unknown ids, and far from any that the schema registry has"
        return None

    def _is_near_a_real_id(self, schema_id: int) -> bool:
        if time.monotonic() > self._listed_at + REMEMBERED_FOR:
            self._real_blocks.update(listed // NEAR for listed in self._list_ids())
            self._listed_at = time.monotonic()
        return not self._real_blocks.isdisjoint((schema_id // NEAR, schema_id // NEAR - 1))
