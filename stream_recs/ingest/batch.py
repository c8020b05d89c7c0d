"""Turns messages and objects into a batch of valid events, setting the bad ones aside.

An event's model checks its form. A batch checks what depends on the namespace or the clock: its kind, its rating's
scale and its time.
"""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from stream_recs.errors import explain
from stream_recs.ingest.events import Event
from stream_recs.ingest.kinds import AnyEvent, kind_name, kinds_under
from stream_recs.settings import Settings
from stream_recs.store.dead_letters import Reject
from stream_recs.store.offsets import Span

MAX_MESSAGE_BYTES = 1 << 20
MAX_MESSAGE_EVENTS = 10_000
MAX_AHEAD = 86_400  # seconds
MAX_BATCH_EVENTS = 2000
MAX_REJECTED_BYTES = 4 << 20  # in one batch; a good event is small, but a bad one is kept as it came

_validate = TypeAdapter(AnyEvent).validator.validate_python


@dataclass
class Report:
    """What became of some events. Duplicates, and old events of a forgotten user or a deleted item, are `ignored`."""

    accepted: int
    rejects: list[Reject]
    ignored: list[int]

    @property
    def rejected(self) -> int:
        return len(self.rejects)


@dataclass
class Interactions:
    """What users did with items, in the order of arrival, with a list for each field."""

    places: list[int] = field(default_factory=list)  # among all the events given to the batch, good or bad
    users: list[str] = field(default_factory=list)
    items: list[str] = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)
    ratings: list[float | None] = field(default_factory=list)
    times: list[float] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, part: slice) -> Self:
        return type(self)(*(column[part] for column in vars(self).values()))

    def without(self, places: Iterable[int]) -> Self:
        if not (dropped := set(places)):
            return self
        kept = [k for k, place in enumerate(self.places) if place not in dropped]
        return type(self)(*([column[k] for k in kept] for column in vars(self).values()))


class Instruction(NamedTuple):
    """An event that is no interaction, such as a merge or a change to the catalogue."""

    place: int
    event: Any  # of its kind's model
    ts: float


class Batch:
    """The events of one commit. An `origin` is anything whose `str` says where an event came from."""

    def __init__(self, settings: Settings, capacity: int = MAX_BATCH_EVENTS) -> None:
        self.settings, self.kinds, self._capacity = settings, kinds_under(settings), capacity
        self.interactions = Interactions()
        self.instructions: list[Instruction] = []
        self.event_ids: dict[int, str] = {}  # by place, of the events that have one
        self.rejects: list[Reject] = []
        self.spans: dict[str, Span] = {}
        self._size = self._rejected_bytes = 0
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

    def add(self, raw: object, origin: object, sent: float | None = None) -> None:
        """Add a mapping or an event's model."""
        try:
            kind, event, ts = self.check(raw, sent)
        except ValueError as error:
            reason = explain(error, skip=1) if isinstance(error, ValidationError) else str(error)
            self.reject(reason, origin, _as_json(raw))
            return
        if isinstance(event, Event):
            columns = self.interactions
            columns.places.append(self._size)
            columns.users.append(event.user)
            columns.items.append(event.item)
            columns.kinds.append(kind)
            columns.ratings.append(event.rating)
            columns.times.append(ts)
        else:
            self.instructions.append(Instruction(self._size, event, ts))
        if event.id is not None:
            self.event_ids[self._size] = event.id
        self._size += 1

    def reject(self, reason: str, origin: object, payload: bytes) -> None:
        self.rejects.append(Reject(self._size, reason, str(origin), payload))
        self._size, self._rejected_bytes = self._size + 1, self._rejected_bytes + len(payload)

    def check(self, raw: object, sent: float | None = None) -> tuple[str, Any, float]:
        """An event's kind, its model and its time. It raises `ValueError` if the event is bad, and adds nothing."""
        fields = raw if type(raw) is dict else _fields_of(raw)
        kind = kind_name(fields)
        if kind not in self.kinds:
            raise ValueError(f"kind: {kind[:40]!r} is not one of {', '.join(sorted(self.kinds))}")
        event = _validate(fields)

        rating = event.rating if isinstance(event, Event) else None
        if rating is not None and not self.settings.rating_min <= rating <= self.settings.rating_max:
            scale = f"{self.settings.rating_min:g} to {self.settings.rating_max:g}"
            raise ValueError(f"rating: {rating:g} is outside {scale} (rating_min and rating_max)")

        ts = event.ts
        if ts is None:
            ts = self._now if sent is None else sent
        if ts > self._now:
            self._now = time.time()
            if ts > self._now + MAX_AHEAD:
                raise ValueError("ts: more than a day in the future")
            ts = min(ts, self._now)
        return kind, event, ts


def _fields_of(raw: object) -> Mapping[str, Any]:
    if isinstance(raw, BaseModel):
        return {"kind": getattr(raw, "kind", None)} | raw.model_dump(exclude_unset=True)
    if isinstance(raw, Mapping):
        return raw
    raise ValueError("an event must be a JSON object")


def _as_json(raw: object) -> bytes:
    try:
        return to_json(raw, fallback=repr)
    except ValueError:
        return ascii(raw).encode()
