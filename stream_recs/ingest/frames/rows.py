"""Dicts that were made of a frame's rows. They are live events, in which NaN is an error and `7.0` is no id."""

import math
from collections.abc import Mapping

from stream_recs.ingest.files.cells import NULL_TYPES
from stream_recs.store.dead_letters import Reject

ADVICE = "; if this is a row of a data frame, give `learn` the frame, which reads its nulls and float ids"


def with_advice(reject: Reject, record: object) -> Reject:
    values = record.items() if isinstance(record, Mapping) else ()
    is_row = any(value is not None and _is_from_a_frame(name, value) for name, value in values)
    return reject._replace(reason=reject.reason + ADVICE) if is_row else reject


def _is_from_a_frame(name: object, value: object) -> bool:
    if isinstance(value, float):
        return math.isnan(value) or (value.is_integer() and str(name).lower().startswith(("user", "item")))
    return type(value).__name__ in NULL_TYPES
