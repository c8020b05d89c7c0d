"""Makes events of a message: splits a batch, and gives each message to the first case that fits it."""

from collections.abc import Collection

from stream_recs.ingest.mappings.cases import MAX_EVENTS, Case, Incomplete, Json, Source, is_true
from stream_recs.ingest.mappings.coverage import PARENT, fields_read, unread

BATCH_INDEX = "batch_index"
_OWN_IDS = ("user", "user_id", "item", "item_id")


class MessageMapping:
    def __init__(self, cases: list[Case], batch: Source | None, kinds: Collection[str]) -> None:
        self._cases, self._batch = cases, batch
        self._read = fields_read(cases, batch)
        self._top_fields = {path[0] for path in self._read}
        self._own_kinds = {"forget"} if "kind" in self._top_fields else set(kinds)

    def events(self, message: Json) -> list[Json] | None:
        """None if the message is not of this mapping's shape, and none if it is of no interest.

        It raises `ValueError` if no event can be made. If only some cannot, they are returned incomplete.
        """
        if "kind" in message and self._is_plain_event(message):
            return None
        if self._batch and isinstance(entries := self._batch.find(message), list):
            return self._batch_events(entries, message)
        return self._single_events(message)

    def ignored(self, message: Json) -> list[str]:
        """The dotted paths in a message that the mapping does not read."""
        return unread(message, self._read)

    def _is_plain_event(self, message: Json) -> bool:
        """Whether it states one of our kinds, which the mapping would overlook, beside an id under our name."""
        is_own_kind = isinstance(message["kind"], str) and message["kind"] in self._own_kinds
        return is_own_kind and any(isinstance(message.get(name), str | int) for name in _OWN_IDS)

    def _single_events(self, scope: Json) -> list[Json] | None:
        for case in self._cases:
            if is_true(case.when.find(scope)) if case.when else self._reads_any_of(scope):
                return case.events(scope)
        return None

    def _reads_any_of(self, scope: Json) -> bool:
        return PARENT in scope or "*" in self._top_fields or not self._top_fields.isdisjoint(scope)

    def _batch_events(self, entries: list[object], message: Json) -> list[Json]:
        events, failures = list[Json](), list[ValueError]()
        for index, entry in enumerate(entries):
            try:
                events += self._entry_events(entry, index, message)
            except ValueError as failure:
                failures.append(failure)
                events.append((failure if isinstance(failure, Incomplete) else Incomplete(str(failure), {})).event)
            if max(len(events), index + 1) > MAX_EVENTS:
                raise ValueError(f"batch: a message may hold at most {MAX_EVENTS} events")
        if failures and len(failures) == len(events):
            raise failures[0]
        return events

    def _entry_events(self, entry: object, index: int, message: Json) -> list[Json]:
        if not isinstance(entry, dict):
            raise ValueError(f"batch: entry {index} is not a JSON object")
        if "kind" in entry and self._is_plain_event(entry):
            return [entry]
        if (events := self._single_events(entry | {PARENT: message, BATCH_INDEX: index})) is None:
            raise ValueError(f"batch: entry {index} fits no `when` of the mapping")
        return events
