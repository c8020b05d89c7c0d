"""Parcels as a batch, so that a shard commits them as it does events."""

from collections.abc import Iterable

from stream_recs.ingest.batch import Batch, Instruction
from stream_recs.settings import Settings
from stream_recs.store.guests import PLACES
from stream_recs.store.outbox import Parcel
from stream_recs.store.parcels import LateEvent, LateImpression, LateInteraction, decode_messages


class Delivery(Batch):
    """Late events are its interactions and impressions, under their guests' ids. The rest are its instructions."""

    def __init__(self, settings: Settings, parcels: Iterable[Parcel]) -> None:
        super().__init__(settings)
        self.late: dict[int, LateEvent] = {}  # by place
        self.closing_cycles: set[str] = set()  # the accounts whose own links must go, since they lead back to them
        self.doubtful: set[int] = set()  # the places of messages that may have been sent before
        self._first_late: dict[str, int] = {}  # the place of each guest's first
        messages = ((message, parcel) for parcel in parcels for message in decode_messages(parcel.content))
        for k, (message, parcel) in enumerate(messages):
            if isinstance(message, LateEvent):
                self._add_late(place := k * PLACES + message.arrival % PLACES, message)
            else:
                self.instructions.append(Instruction(place := k * PLACES, message, ts=0))
            if parcel.is_doubtful:
                self.doubtful.add(place)

    def has_late_events_before(self, place: int, guest: str) -> bool:
        return self._first_late.get(guest, place) < place

    def _add_late(self, place: int, event: LateEvent) -> None:
        self.late[place] = event
        self._first_late.setdefault(event.guest, place)
        if event.is_undated:
            self.undated.add(event.ts)
        if isinstance(event, LateImpression):
            self.impressions.append(place, event.guest, event.items, event.placement, event.ts)
        elif isinstance(event, LateInteraction):
            self.interactions.append(place, event.guest, event.item, event.kind, event.rating, event.ts)
            if event.value is not None:
                self.values[place] = event.value
            if event.is_before_deletion:
                self.before_deletion.add(place)
