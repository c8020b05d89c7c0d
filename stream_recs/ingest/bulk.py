"""Adds many plain interactions to a batch as columns, which takes half the time of adding them one by one.

Both functions leave the batch as single adds would. If too few are plain they add nothing, and return False.
"""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

from stream_recs.ingest.batch import Batch
from stream_recs.ingest.messages import parse_json
from stream_recs.ingest.validators import INTERACTION_FIELDS

MIN_RECORDS = 32
MAX_OTHERS = 0.1  # of the records. Each one that is no plain interaction breaks the columns in two
MAX_PLAIN_BYTES = 2000  # of a message, so that the bad ones among many cannot take much memory

_PLAIN_FIELDS = frozenset(INTERACTION_FIELDS)


def add_messages(batch: Batch, messages: Sequence[Any], origins: Sequence[object], sent: Sequence[float]) -> bool:
    """As `Batch.add_json` for each."""
    if len(messages) < MIN_RECORDS or None in messages or max(map(len, messages)) > MAX_PLAIN_BYTES:
        return False
    try:
        first = parse_json(messages[0])
        if batch.reader.mapping or type(first) is not dict or not _is_plain(first):
            return False
        records = list(map(parse_json, messages))
    except ValueError:
        return False
    return add_records(batch, records, lambda k: batch.add(records[k], origins[k], sent[k]), sent)


def add_records(
    batch: Batch, records: Sequence[Any], add_one: Callable[[int], object], sent: Sequence[float] | None = None
) -> bool:
    """`add_one` is called in its turn with the index of each record that is no good, plain interaction."""
    if len(records) < MIN_RECORDS or batch.reader.mapping or set(map(type, records)) != {dict}:
        return False
    names = set().union(*records)
    if not names <= _PLAIN_FIELDS or "value" in names:
        are_plain = list(map(_is_plain, records))
        if are_plain.count(False) > MAX_OTHERS * len(records):
            return False
        records = [record if is_plain else {} for record, is_plain in zip(records, are_plain, strict=True)]
    absent = [None] * len(records)
    columns = {
        name: list(map(dict.get, records, repeat(name))) if name in names else absent for name in INTERACTION_FIELDS
    }
    batch.add_columns(columns, add_one, sent)
    return True


def _is_plain(record: dict[str, Any]) -> bool:
    """With no kind, a `value` may be a rating."""
    return _PLAIN_FIELDS.issuperset(record) and ("value" not in record or record.get("kind") is not None)
