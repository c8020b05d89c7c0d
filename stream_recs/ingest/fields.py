"""Which field of an event each name stands for."""

from typing import Any

from stream_recs.ingest.kinds import KINDS

FIELDS = frozenset({"user_id", "item_id", "timestamp"}).union(*(kind.model.model_fields for kind in KINDS.values()))
NEED_NO_READING = FIELDS  # a record with only these keys is an event as it is


def with_own_names(record: dict[str, Any]) -> dict[str, Any]:
    return record
