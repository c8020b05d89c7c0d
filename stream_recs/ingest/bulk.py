"""Adds many plain interactions and impressions to a batch as columns, in half the time of adding them one by one.

The batch ends up as single adds would leave it. `add_messages` and `add_records` add nothing, and return False, if too
few are plain.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import compress, repeat
from operator import attrgetter, le, not_
from types import NoneType
from typing import Any

import msgspec

from stream_recs.ingest.accepted import identity_of
from stream_recs.ingest.batch import MAX_MESSAGE_BYTES, MAX_REJECTED_BYTES, Batch
from stream_recs.ingest.events import DEFAULT_PLACEMENT, Event
from stream_recs.ingest.fields.plans import AMOUNTS
from stream_recs.ingest.kinds import IMPRESSION
from stream_recs.ingest.validators import COLUMN_FIELDS, INVALID, invalid_rows, valid_columns

MIN_RECORDS = 32
MAX_OTHERS = 0.1  # of the records. Each one that is not plain breaks the columns in two

_SKIPPED: Any = object()  # stands for a kind that `kind_aliases` skips
_PLAIN_FIELDS = frozenset(COLUMN_FIELDS)
_Plain = msgspec.defstruct(
    "Plain",
    [(name, list[str | int] | None if name == "items" else str | int | float | None, None) for name in COLUMN_FIELDS],
    forbid_unknown_fields=True,
    gc=False,
)
_decode_plain = msgspec.json.Decoder(_Plain).decode


def add_messages(batch: Batch, messages: Sequence[Any], origins: Sequence[object], sent: Sequence[float]) -> bool:
    """As `Batch.add_json` for each."""
    if len(messages) < MIN_RECORDS or batch.reader.mapping or not all(messages):
        return False
    sizes = list(map(len, messages))
    if max(sizes) > MAX_MESSAGE_BYTES or sum(sizes) > MAX_REJECTED_BYTES:  # all of them may be bad, and so be kept
        return False
    records, others = list[Any](), 0
    for message in messages:
        try:
            records.append(_decode_plain(message))
        except ValueError, msgspec.DecodeError:
            others += 1
            if others > MAX_OTHERS * max(len(records), MIN_RECORDS) or not message.lstrip().startswith(b"{"):
                return False  # an array may overfill the batch, and a framed message may have to wait
            records.append(_Plain())
    columns = {name: list(map(attrgetter(name), records)) for name in COLUMN_FIELDS}
    return _add_unless_in_doubt(batch, columns, lambda k: batch.add_json(messages[k], origins[k], sent[k]), sent)


def add_records(batch: Batch, records: Sequence[Any], add_one: Callable[[int], object]) -> bool:
    """`add_one` is called in its turn with the index of each record that is not both good and plain."""
    if len(records) < MIN_RECORDS or batch.reader.mapping or set(map(type, records)) != {dict}:
        return False
    names = set().union(*records)
    if not names <= _PLAIN_FIELDS:
        are_plain = list(map(_PLAIN_FIELDS.issuperset, records))
        if are_plain.count(False) > MAX_OTHERS * len(records):
            return False
        records = [record if is_plain else {} for record, is_plain in zip(records, are_plain, strict=True)]
    columns = dict.fromkeys(COLUMN_FIELDS, [None] * len(records))
    columns |= {name: list(map(dict.get, records, repeat(name))) for name in names & _PLAIN_FIELDS}
    return _add_unless_in_doubt(batch, columns, add_one, None)


def _add_unless_in_doubt(
    batch: Batch, columns: dict[str, list[Any]], add_one: Callable[[int], object], sent: Sequence[float] | None
) -> bool:
    pairs = zip(columns["kind"], columns["value"], strict=True)
    has_values = set(map(type, columns["value"])) != {NoneType}
    if has_values and any(kind is None and value is not None for kind, value in pairs):
        return False  # with no kind a value may be a rating, which `add` asks about
    add_columns(batch, columns, add_one, sent)
    return True


def add_columns(
    batch: Batch,
    columns: Mapping[str, Sequence[Any]],
    add_one: Callable[[int], object],
    sent: Sequence[float] | None = None,
) -> None:
    """Add many events from a column for each of `COLUMN_FIELDS`, in which None is a field left out.

    Good interactions and impressions are added in bulk. For any other row, `add_one` is called in its turn with the
    row's index, and must `add_event` or `reject` it.
    """
    valid, others = valid_columns(columns, partial(_kind_in_bulk, batch))
    valid["time"] = valid["ts"]
    if not _are_all_past(valid["ts"], batch.now, sent):
        valid["time"] = list(map(partial(_time_or_invalid, batch), valid["ts"], sent or repeat(None), strict=False))
        others.update(invalid_rows(valid["time"]))

    start = 0
    for stop in sorted(k for k in others if valid["kind"][k] is not _SKIPPED):
        _extend(batch, valid, start, stop)
        add_one(stop)
        start = stop + 1
    _extend(batch, valid, start, len(valid["user"]))


def _kind_in_bulk(batch: Batch, kind: Any, rating: Any) -> Any:
    """The kind of a row with these two fields, if it is an interaction or an impression and keeps its rating."""
    try:
        checked = batch.check({"user": "any", "item": "any", "kind": kind, "rating": rating})
    except ValueError:
        return INVALID
    if not checked:
        return INVALID if kind is None else _SKIPPED
    is_in_bulk = isinstance(checked.event, Event) or checked.kind == IMPRESSION
    return checked.kind if is_in_bulk and getattr(checked.event, "rating", None) == rating else INVALID


def _time_or_invalid(batch: Batch, ts: Any, sent: float | None) -> Any:
    try:
        return ts if ts is INVALID else batch.time_of(ts, sent)
    except ValueError:
        return INVALID


def _extend(batch: Batch, valid: Mapping[str, list[Any]], start: int, stop: int) -> None:
    if start == stop:
        return
    is_whole = stop - start == len(valid["user"])
    part = {name: column if is_whole else column[start:stop] for name, column in valid.items()}
    part["place"] = list(batch.take_places(stop - start))
    if batch.settings.kind_aliases and _SKIPPED in part["kind"]:
        is_kept = [kind is not _SKIPPED for kind in part["kind"]]
        batch.skipped += compress(part["place"], map(not_, is_kept))
        part = _rows_where(part, is_kept)
    if "items" in part:
        is_impression = [kind == IMPRESSION for kind in part["kind"]]
        _extend_impressions(batch, part, is_impression)
        part = _rows_where(part, list(map(not_, is_impression)))
    _extend_interactions(batch, part)


def _extend_impressions(batch: Batch, part: Mapping[str, list[Any]], is_impression: list[bool]) -> None:
    names = "place", "user", "items", "placement", "time", "id", "ts"
    rows = _rows_where({name: part[name] for name in names}, is_impression)
    placements = [placement or DEFAULT_PLACEMENT for placement in rows["placement"]]
    columns = batch.impressions
    columns.places += rows["place"]
    columns.users += rows["user"]
    columns.items += rows["items"]
    columns.placements += placements
    columns.times += rows["time"]
    if any(rows["id"]):
        contents = zip(rows["user"], rows["items"], placements, strict=True)
        placed = zip(rows["place"], zip(rows["id"], rows["ts"], contents, strict=True), strict=True)
        batch.impression_identities |= {place: identity for place, identity in placed if identity[0] is not None}


def _extend_interactions(batch: Batch, part: Mapping[str, list[Any]]) -> None:
    columns = batch.interactions
    columns.places += part["place"]
    columns.users += part["user"]
    columns.items += part["item"]
    columns.kinds += part["kind"]
    columns.ratings += part["rating"]
    columns.times += part["time"]
    if part["value"].count(None) < len(part["value"]):
        placed_values = zip(part["place"], part["value"], strict=True)
        batch.values |= {place: value for place, value in placed_values if value is not None}
    if any(part["id"]):
        rows = zip(*(part[name] for name in ("id", "ts", "kind", "user", "item", "rating", *AMOUNTS)), strict=True)
        placed = zip(part["place"], rows, strict=True)
        batch.identities |= {place: identity_of(*row) for place, row in placed if row[0] is not None}


def _rows_where(columns: Mapping[str, list[Any]], is_kept: list[bool]) -> dict[str, list[Any]]:
    return {name: list(compress(column, is_kept)) for name, column in columns.items()}


def _are_all_past(times: list[Any], now: float, sent: Sequence[float] | None) -> bool:
    try:
        return max(times, default=0) <= now and all(map(le, times, sent or (), strict=False))
    except TypeError:  # a time is missing or invalid
        return False
