"""Turns messages and records into a batch of valid events, setting the bad ones aside.

It takes them one at a time. bulk.py adds many at once, with the same result.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic_core import to_json

from stream_recs.ingest.accepted import Identity, Impressions, Instruction, Interactions, identity_of
from stream_recs.ingest.checker import Checker, reason_for
from stream_recs.ingest.events import DEFAULT_PLACEMENT
from stream_recs.ingest.fields.plans import FIELDS, NEED_NO_READING
from stream_recs.ingest.kinds import IMPRESSION
from stream_recs.ingest.mappings.cases import IncompleteEvent
from stream_recs.ingest.messages import read_message
from stream_recs.ingest.records import Json, RecordReader
from stream_recs.ingest.validators import TO_FIELDS
from stream_recs.settings import Settings
from stream_recs.store.dead_letters import Reject
from stream_recs.store.offsets import Span

__all__ = ["Batch", "Identity", "Impressions", "Instruction", "Interactions", "Report"]

MAX_MESSAGE_BYTES = 1 << 20
MAX_MESSAGE_EVENTS = 10_000
MAX_BATCH_EVENTS = 2000
MAX_REJECTED_BYTES = 4 << 20  # in one batch; a good event is small, but a bad one is kept as it came


@dataclass
class Report:
    """What became of some events.

    Duplicates, whatever is skipped on purpose, and old events of a forgotten user or a deleted item are `ignored`.
    """

    accepted: int
    rejects: list[Reject]
    ignored: list[int]

    @property
    def rejected(self) -> int:
        return len(self.rejects)


class Batch(Checker):
    """The events of one commit. An `origin` is anything whose `str` says where an event came from."""

    def __init__(
        self, settings: Settings, capacity: int = MAX_BATCH_EVENTS, current: Callable[[], Settings] | None = None
    ) -> None:
        super().__init__(settings, current)
        self.reader, self._capacity = RecordReader(settings), capacity
        self._is_mapped = bool(self.reader.mapping)
        self.interactions = Interactions()
        self.instructions: list[Instruction] = []
        self.identities: dict[int, Identity] = {}  # by place, of the events that have an id, except impressions
        self.impressions = Impressions()
        self.impression_identities: dict[int, Identity] = {}
        self.values: dict[int, float] = {}  # by place, of the purchases and refunds that have one; never negative
        self.skipped: list[int] = []  # places
        self.rejects: list[Reject] = []
        self.spans: dict[str, Span] = {}
        self._size = self._rejected_bytes = 0

        # With several shards, what a part of a batch must know of the other parts.
        self.before_deletion: set[int] = set()  # the places of interactions whose items the hub has deleted since
        self.tombstones: dict[str, float] = {}  # of the accounts that its merges name
        self.forgotten: set[str] = set()  # the users whom the shards' parts forget
        self.is_read_again = False  # whether some shard had the batch already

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
        """Add a message that holds one record or an array of them. `sent` is the time of its arrival.

        It may also be in a schema registry's framing. If that raises `RegistryUnavailable`, nothing has been added.
        """
        try:
            if len(message) > MAX_MESSAGE_BYTES:
                raise ValueError(f"a message may have at most {MAX_MESSAGE_BYTES} bytes")
            body = read_message(message, self.settings, self.now)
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

    def add(self, record: object, origin: object, sent: float | None = None) -> list[Json]:
        """Add the events of a record, and return the good ones in our own form. The record takes at least one place."""
        if type(record) is dict and not self._is_mapped:
            own_names = NEED_NO_READING if record.get("kind") is None else FIELDS
            if own_names.issuperset(record):
                return self.add_event(record, origin, sent)
        try:
            events = self.reader.events(record)
        except ValueError as error:
            self.reject(str(error), origin, _as_json(record))
            return []
        if not events:
            self._skip()
            return []
        if events[0] is record and "item" in events[0]:
            return self.add_event(events[0], origin, sent)
        first_reject, good = len(self.rejects), []
        for event in events:
            good += self.add_event(event, origin, sent)
        if len(self.rejects) == first_reject + len(events):  # then one dead letter keeps the record as it came
            self._size, reason = self.rejects[first_reject][:2]
            del self.rejects[first_reject:]
            self.reject(self.reader.with_advice(reason, record), origin, _as_json(record))
        return good

    def add_event(self, event: Json, origin: object, sent: float | None = None) -> list[Json]:
        """As `add`, for one event whose fields have their own names."""
        kind = stated = event.get("kind")
        named = event
        try:
            if type(kind) is not str or kind not in self.kind_names.own or "value" in event or "quantity" in event:
                if (kind := self.kind_names.of(event)) is None:
                    self._skip()
                    return []
                named = event if kind == stated else {**event, "kind": kind}
            model, fields, ts = self._validate(named, sent, TO_FIELDS)
        except ValueError as error:
            reason = event.reason if isinstance(event, IncompleteEvent) else reason_for(error)
            self.reject(reason, origin, _as_json(event))
            return []
        place = self._size
        if kind == IMPRESSION:
            shown, user, items = self.impressions, fields["user"], fields["items"]
            shown.places.append(place)
            shown.users.append(user)
            shown.items.append(items)
            shown.placements.append(placement := fields["placement"] or DEFAULT_PLACEMENT)
            shown.times.append(ts)
            if fields["id"] is not None:
                self.impression_identities[place] = fields["id"], fields["ts"], (user, items, placement)
        elif model is fields:  # an interaction, whose validator gives a dict
            columns, user, item, rating = self.interactions, fields["user"], fields["item"], fields["rating"]
            columns.places.append(place)
            columns.users.append(user)
            columns.items.append(item)
            columns.kinds.append(kind)
            columns.ratings.append(rating)
            columns.times.append(ts)
            if (value := fields.get("value")) is not None:
                self.values[place] = value
            if fields["id"] is not None:
                amounts = value, fields.get("quantity")
                self.identities[place] = identity_of(fields["id"], fields["ts"], kind, user, item, rating, *amounts)
        else:
            self.instructions.append(Instruction(place, model, ts))
            if fields["id"] is not None:
                self.identities[place] = model.id, None, model.model_dump(exclude_unset=True)
        self._size = place + 1
        return [named]

    def take_places(self, count: int) -> range:
        """The places of the next events, for a caller that adds those to the tables itself."""
        self._size += count
        return range(self._size - count, self._size)

    def reject(self, reason: str, origin: object, payload: bytes) -> None:
        self.rejects.append(Reject(self._size, reason, str(origin), payload))
        self._size, self._rejected_bytes = self._size + 1, self._rejected_bytes + len(payload)

    def _skip(self) -> None:
        self.skipped.append(self._size)
        self._size += 1


def _as_json(raw: object) -> bytes:
    try:
        return to_json(raw, fallback=repr)
    except ValueError:
        return ascii(raw).encode()
