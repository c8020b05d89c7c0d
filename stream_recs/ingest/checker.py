"""Checks what depends on the namespace or the clock: an event's kind, its rating's scale and its time.

The event's model checks the form of its fields.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from stream_recs.errors import explain
from stream_recs.ingest.kind_names import KindNames
from stream_recs.ingest.kinds import kinds_under
from stream_recs.ingest.records import Json
from stream_recs.ingest.validators import TO_MODEL
from stream_recs.settings import Settings

MAX_AHEAD = 86_400  # seconds after its arrival that an event may be dated
TOO_EARLY = "ts: more than a day in the future"
KAFKA_PRECISION = 0.001  # seconds; a record's time is rounded down to this


class Checked(NamedTuple):
    kind: str
    event: Any  # of its kind's model
    ts: float


class Checker:
    """`sent` is the time of an event's arrival, where that is known."""

    def __init__(self, settings: Settings, current: Callable[[], Settings] | None = None) -> None:
        """`current` is asked for the scale when the first rating comes, since a namespace may be given one late."""
        self.settings, self.kinds = settings, kinds_under(settings)
        self.kind_names = KindNames(self.kinds, settings.kind_aliases)
        self._current = current or (lambda: settings)
        self.scale: tuple[float, float] | None = None  # that ratings were checked by
        self.undated: set[float] = set()  # the times given to events that had neither a `ts` nor a time of sending
        self.now = time.time()  # read again only when a time lies beyond it

    def check(self, event: Json, sent: float | None = None) -> Checked | None:
        """None if the event is to be skipped. It raises `ValueError` if the event is bad."""
        if (kind := self.kind_names.of(event)) is None:
            return None
        model, _, ts = self._validate(event | {"kind": kind}, sent, TO_MODEL)
        return Checked(kind, model, ts)

    def _validate(self, event: Json, sent: float | None, validators: Mapping[Any, Any]) -> tuple[Any, Any, float]:
        """What the kind's validator returns, its fields, and its time."""
        model = (validators.get(event["kind"]) or validators[None])(event)
        fields = model if type(model) is dict else model.__dict__
        rating, ts = fields.get("rating"), fields["ts"]
        if rating is not None:
            low, high = self.scale = self.scale or self._current().scale
            if not low <= rating <= high:
                raise ValueError(f"rating: {rating:g} is outside {low:g} to {high:g} (rating_min and rating_max)")
        is_past = ts is not None and ts <= self.now and (sent is None or ts <= sent)
        return model, fields, ts if is_past else self.time_of(ts, sent)

    def time_of(self, ts: float | None, sent: float | None) -> float:
        """An event is no later than its arrival, so that a backlog gives what the live stream would have given."""
        if (ts or 0) > self.now or (sent or 0) > self.now:
            self.now = time.time()
        arrival = self.now if sent is None else min(sent, self.now)
        if ts is None:
            if sent is None:
                self.undated.add(arrival)
            return arrival
        if ts > arrival + MAX_AHEAD:
            raise ValueError(TOO_EARLY + ("" if sent is None else " when it was sent"))
        return ts if ts < min(arrival + KAFKA_PRECISION, self.now) else arrival


def reason_for(error: ValueError) -> str:
    """Why an event is bad, on one line."""
    return explain(error) if isinstance(error, ValidationError) else str(error)
