"""Turns messages and objects into a batch of valid events, setting the bad ones aside."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from stream_recs.events import Event, ItemEvent
from stream_recs.settings import UNWEIGHTED_KINDS, Settings, explain

MAX_MESSAGE_BYTES = 1 << 20
MAX_MESSAGE_EVENTS = 10_000
MAX_AHEAD = 86_400
MAX_BATCH_EVENTS = 2000
MAX_REJECTED_BYTES = 4 << 20  # in one batch; a good event is small, but a bad one is kept as it came

_UNRATED_KINDS = ("item", "unrate", "forget", "merge")  # to these, a rating is just another unknown field
_validator = Event.__pydantic_validator__


class Reject(NamedTuple):
    """A bad event. `place` counts from 0 over every event given to the batch, good or bad."""

    place: int
    reason: str
    origin: str
    payload: bytes


class Span(NamedTuple):
    """The stretch of a source that a batch covers. `start` is None if the source has no stored offset."""

    start: int | None
    stop: int


@dataclass
class Report:
    """What became of some events. Duplicates, and old events of a forgotten user, are `ignored`."""

    accepted: int
    rejects: list[Reject]
    ignored: list[int]

    @property
    def rejected(self) -> int:
        return len(self.rejects)


class Valid(msgspec.Struct, gc=False):
    """A good event with its defaults filled in. `user` or `item` is None where the kind needs none."""

    place: int
    kind: str
    user: Any
    item: Any
    rating: float | None
    ts: float
    id: str | None
    whole: Any  # the event itself, for the kinds that have more fields


class Batch:
    """The events of one commit. An `origin` is anything whose `str` says where an event came from."""

    def __init__(self, settings: Settings, capacity: int = MAX_BATCH_EVENTS) -> None:
        self.settings, self._capacity = settings, capacity
        self.events: list[Valid] = []
        self.rejects: list[Reject] = []
        self.spans: dict[str, Span] = {}
        self._size = self._rejected_bytes = 0
        self._kinds = {*settings.kind_weights, *UNWEIGHTED_KINDS}
        self._now = time.time()

    def __len__(self) -> int:
        return self._size

    @property
    def is_full(self) -> bool:
        """Whether it should be committed before more is added."""
        return self._size >= self._capacity or self._rejected_bytes >= MAX_REJECTED_BYTES

    def add_json(self, message: bytes, origin: object, sent: float | None = None) -> None:
        """Add a message that holds one event or an array of them. `sent` is their default time."""
        try:
            if len(message) > MAX_MESSAGE_BYTES:
                raise ValueError(f"a message may have at most {MAX_MESSAGE_BYTES} bytes")
            body = from_json(message)
            if isinstance(body, list) and len(body) > MAX_MESSAGE_EVENTS:
                raise ValueError(f"a message may hold at most {MAX_MESSAGE_EVENTS} events")
        except ValueError as error:
            self.reject(f"unreadable message: {error}", origin, message)
            return
        if isinstance(body, list):
            for index, raw in enumerate(body):
                self.add(raw, f"{origin}[{index}]", sent)
        else:
            self.add(body, origin, sent)

    def add(self, raw: Mapping[str, Any] | BaseModel | object, origin: object, sent: float | None = None) -> None:
        try:
            self.events.append(self._check(raw, sent))
            self._size += 1
        except ValueError as error:
            reason = explain(error) if isinstance(error, ValidationError) else str(error)
            self.reject(reason, origin, _as_json(raw))

    def reject(self, reason: str, origin: object, payload: bytes) -> None:
        self.rejects.append(Reject(self._size, reason, str(origin), payload))
        self._size, self._rejected_bytes = self._size + 1, self._rejected_bytes + len(payload)

    def _check(self, raw: object, sent: float | None) -> Valid:
        event = _validator.validate_python(raw)
        user, item, rating, kind = event.user, event.item, event.rating, event.kind
        if kind is None:
            kind = "click" if rating is None else "rating"
        elif kind not in self._kinds:
            raise ValueError(f"kind: {kind[:40]!r} is not one of {', '.join(sorted(self._kinds))}")

        if user is None and kind != "item":
            raise ValueError("user: required")
        if item is None and kind not in ("forget", "merge"):
            raise ValueError("item: required")
        if rating is None:
            if kind == "rating":
                raise ValueError("rating: required")
        elif not (self.settings.rating_min <= rating <= self.settings.rating_max or kind in _UNRATED_KINDS):
            scale = f"{self.settings.rating_min:g} to {self.settings.rating_max:g}"
            raise ValueError(f"rating: {rating:g} is outside {scale} (rating_min and rating_max)")

        detail = None
        if kind == "item":
            detail = ItemEvent.model_validate(raw.model_dump(exclude_unset=True) if isinstance(raw, Event) else raw)
        elif kind == "merge":
            if event.into is None:
                raise ValueError("into: required")
            detail = event

        ts = event.ts
        if ts is None:
            ts = self._now if sent is None else sent
        if ts > self._now:
            self._now = time.time()
            if ts > self._now + MAX_AHEAD:
                raise ValueError("ts: more than a day in the future")
            ts = min(ts, self._now)
        return Valid(self._size, kind, user, item, rating, ts, event.id, detail)


def _as_json(raw: object) -> bytes:
    try:
        return to_json(raw, fallback=repr)
    except ValueError:
        return ascii(raw).encode()
