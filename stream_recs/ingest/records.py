"""The one step from a record to events, which Kafka, HTTP, Python and files share.

A record is what a sender wrote: a message, a posted object, a dict or a line of JSON. It is taken out of its envelope.
Then either the mapping makes events of it, or its fields are given their own names.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from stream_recs.ingest.fields.plans import FIELDS, ignored_names, with_own_names
from stream_recs.ingest.kinds import kinds_under
from stream_recs.ingest.mappings import read_mapping
from stream_recs.ingest.schemas.connect import unwrapped
from stream_recs.settings import Settings

Json = dict[str, Any]


class RecordReader:
    def __init__(self, settings: Settings, own_names: Callable[[Json], Json] = with_own_names) -> None:
        self._own_names = own_names
        self.mapping = read_mapping(settings.mapping, settings) if settings.mapping else None
        self._kinds = kinds_under(settings)

    def events(self, record: object) -> list[Json]:
        """A record's events, not yet validated. It has none if it is of no interest. May raise `ValueError`."""
        if type(record) is not dict:
            if isinstance(record, BaseModel):
                return [
                    self._own_names({"kind": getattr(record, "kind", None)} | record.model_dump(exclude_unset=True))
                ]
            if not isinstance(record, Mapping):
                raise ValueError("an event must be a JSON object")
            record = dict(record)
        if (fields := unwrapped(record)) is None:
            return []
        if self.mapping and not self._is_ours(fields) and (events := self.mapping.events(fields)) is not None:
            return events
        return [self._own_names(fields)]

    def ignored(self, record: object, unmapped: Callable[[Json], list[str]] = ignored_names) -> list[str]:
        """The names or paths in a record that `events` does not read. A record that is skipped or bad has none."""
        with suppress(ValueError):
            if type(record) is dict and (fields := unwrapped(record)) is not None:
                if self.mapping and not self._is_ours(fields) and (events := self.mapping.events(fields)) is not None:
                    return self.mapping.ignored(fields) if events else []
                return unmapped(fields)
        return []

    def _is_ours(self, fields: Json) -> bool:
        """An event in our own form bypasses the mapping, so that a `forget` or a catalogue can share its topics."""
        if type(kind := fields.get("kind")) is not str or kind not in self._kinds or not FIELDS.issuperset(fields):
            return False
        return not any(isinstance(fields.get(name), dict | list) for name in ("user", "item"))
