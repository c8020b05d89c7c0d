"""Turns messages and objects into a batch of valid events, setting the bad ones aside.

An event's model checks its form. A batch checks what depends on the namespace or the clock: its kind, its rating's
scale and its time.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator, core_schema, from_json, to_json

from stream_recs.errors import explain
from stream_recs.ingest.events import Event
from stream_recs.ingest.kinds import CUSTOM_KIND, KINDS, kind_name, kinds_under
from stream_recs.settings import Settings
from stream_recs.store.dead_letters import Reject
from stream_recs.store.offsets import Span

MAX_MESSAGE_BYTES = 1 << 20
MAX_MESSAGE_EVENTS = 10_000
MAX_AHEAD = 86_400  # seconds
MAX_BATCH_EVENTS = 2000
MAX_REJECTED_BYTES = 4 << 20  # in one batch; a good event is small, but a bad one is kept as it came

INTERACTION_FIELDS = tuple(Event.model_fields)
_INVALID: Any = object()  # stands in a column for a value that its field does not accept


def _fields_validator(model: type[BaseModel]) -> Callable[[Any], Any]:
    """Validates as the model does, but returns a tuple whose first item is its fields, which takes 30% less time."""
    schema: Any = model.__pydantic_core_schema__
    if schema["type"] != "model":  # it has a validator that needs the instance
        return lambda given: (vars(model.model_validate(given)),)
    return SchemaValidator(schema["schema"], schema.get("config")).validate_python


# By kind, with None for a custom one. A batch keeps only the fields of an interaction, so `add` makes no model of it.
_KINDS = KINDS | {None: CUSTOM_KIND}
_TO_MODEL = {name: kind.model.__pydantic_validator__.validate_python for name, kind in _KINDS.items()}
_TO_ADD = _TO_MODEL | {name: _fields_validator(kind.model) for name, kind in _KINDS.items() if kind.is_interaction}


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
        self._rating_min, self._rating_max = settings.rating_min, settings.rating_max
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
    def room(self) -> int:
        """How many more events it should take."""
        return self._capacity - self._size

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
            if type(body) is list and len(body) > MAX_MESSAGE_EVENTS:
                raise ValueError(f"a message may hold at most {MAX_MESSAGE_EVENTS} events")
        except ValueError as error:
            self.reject(f"unreadable message: {error}", origin, message)
            return
        if type(body) is list:
            for index, raw in enumerate(body):
                self.add(raw, f"{origin}[{index}]", sent)
        else:
            self.add(body, origin, sent)

    def add(self, raw: object, origin: object, sent: float | None = None) -> None:
        """Add a mapping or an event's model."""
        try:
            kind, event, fields, ts = self._check(raw, sent, _TO_ADD)
        except ValueError as error:
            reason = explain(error) if isinstance(error, ValidationError) else str(error)
            self.reject(reason, origin, _as_json(raw))
            return
        place = self._size
        if type(event) is tuple:
            columns = self.interactions
            columns.places.append(place)
            columns.users.append(fields["user"])
            columns.items.append(fields["item"])
            columns.kinds.append(kind)
            columns.ratings.append(fields["rating"])
            columns.times.append(ts)
        else:
            self.instructions.append(Instruction(place, event, ts))
        if fields["id"] is not None:
            self.event_ids[place] = fields["id"]
        self._size = place + 1

    def add_columns(self, columns: Mapping[str, Sequence[Any]], add_one: Callable[[int], None]) -> None:
        """Add many events from a column for each of `INTERACTION_FIELDS`, in which None is a field left out.

        Good interactions are added in bulk. For any other row, `add_one` is called in its turn with the row's index,
        and must `add` or `reject` it. The batch ends up as if every row had gone that way.
        """
        valid = {name: _column_validator(name)(columns[name]) for name in INTERACTION_FIELDS}
        valid["kind"] = list(map(cache(self._interaction_kind), valid["kind"], valid["rating"]))
        try:
            all_past = max(valid["ts"], default=0) <= self._now
        except TypeError:  # a time is missing or invalid
            all_past = False
        if not all_past:
            valid["ts"] = list(map(self._time_or_invalid, valid["ts"]))
        others = {k for column in valid.values() if _INVALID in column for k, v in enumerate(column) if v is _INVALID}

        start, count = 0, len(valid["user"])
        for stop in sorted(others):
            self._extend(valid, start, stop)
            add_one(stop)
            start = stop + 1
        self._extend(valid, start, count)

    def _interaction_kind(self, kind: Any, rating: Any) -> Any:
        """The kind of a row with these two fields, if `check` takes them as an interaction and changes neither."""
        try:
            name, event, _ = self.check({"user": "any", "item": "any", "kind": kind, "rating": rating})
        except ValueError:
            return _INVALID
        return name if isinstance(event, Event) and event.rating == rating else _INVALID

    def _time_or_invalid(self, ts: Any) -> Any:
        try:
            return ts if ts is _INVALID else self._time(ts, None)
        except ValueError:
            return _INVALID

    def _extend(self, valid: Mapping[str, list[Any]], start: int, stop: int) -> None:
        if start == stop:
            return
        columns, places = self.interactions, range(self._size, self._size + stop - start)
        columns.places += places
        columns.users += valid["user"][start:stop]
        columns.items += valid["item"][start:stop]
        columns.kinds += valid["kind"][start:stop]
        columns.ratings += valid["rating"][start:stop]
        columns.times += valid["ts"][start:stop]
        if any(ids := valid["id"][start:stop]):
            self.event_ids.update((place, id_) for place, id_ in zip(places, ids, strict=True) if id_ is not None)
        self._size = places.stop

    def reject(self, reason: str, origin: object, payload: bytes) -> None:
        self.rejects.append(Reject(self._size, reason, str(origin), payload))
        self._size, self._rejected_bytes = self._size + 1, self._rejected_bytes + len(payload)

    def check(self, raw: object, sent: float | None = None) -> tuple[str, Any, float]:
        """An event's kind, its model and its time. It raises `ValueError` if the event is bad, and adds nothing."""
        kind, event, _, ts = self._check(raw, sent, _TO_MODEL)
        return kind, event, ts

    def _check(self, raw: object, sent: float | None, validators: Mapping[Any, Any]) -> tuple[str, Any, Any, float]:
        given = raw if type(raw) is dict else _fields_of(raw)
        if type(kind := given.get("kind")) is not str:
            kind = kind_name(given)
        if kind not in self.kinds:
            raise ValueError(f"kind: {kind[:40]!r} is not one of {', '.join(sorted(self.kinds))}")
        event = (validators.get(kind) or validators[None])(given)

        fields = event[0] if type(event) is tuple else event.__dict__
        rating, ts = fields.get("rating"), fields["ts"]
        if rating is not None and not self._rating_min <= rating <= self._rating_max:
            scale = f"{self._rating_min:g} to {self._rating_max:g}"
            raise ValueError(f"rating: {rating:g} is outside {scale} (rating_min and rating_max)")
        return kind, event, fields, ts if ts is not None and ts <= self._now else self._time(ts, sent)

    def _time(self, ts: float | None, sent: float | None) -> float:
        if ts is None:
            ts = self._now if sent is None else sent
        if ts > self._now:
            self._now = time.time()
            if ts > self._now + MAX_AHEAD:
                raise ValueError("ts: more than a day in the future")
            ts = min(ts, self._now)
        return ts


@cache
def _column_validator(name: str) -> Callable[[Sequence[Any]], list[Any]]:
    """Validates a column by the type of its field in `Event`. A bad value becomes `_INVALID`."""
    schema = TypeAdapter(Event.model_fields[name].rebuild_annotation()).core_schema
    lenient = core_schema.with_default_schema(schema, default=_INVALID, on_error="default")
    return SchemaValidator(core_schema.list_schema(lenient)).validate_python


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
