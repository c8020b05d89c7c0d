"""Turns impressions and interactions into the records of users' logs."""

from collections.abc import Mapping

import numpy as np

from stream_recs.ingest.batch import Batch, Impressions, Interactions
from stream_recs.models.activity import DAY, ITEMS_PER_SHOWING, NO_VALUE, NOT_SHOWN, SHOWING, VALUE_UNIT, checksums
from stream_recs.models.arrays import Array, indexed, ranges, starts_of
from stream_recs.store.activity import LINES, Log
from stream_recs.store.guests import PLACES

Senders = Mapping[int, str]  # the merged guests who sent some events, by their places


def exact_times(events: Interactions | Impressions, batch: Batch) -> Array:
    """Undated events of one batch share a time of arrival. The smallest steps of a float put them in order.

    An event that has come from another shard has the place that it had there in the low bits of its own.
    """
    times = np.array(events.times)
    if batch.undated:
        times += np.isin(times, list(batch.undated)) * np.spacing(times) * np.remainder(events.places, PLACES)
    return times


def as_headers(events: Impressions, senders: Senders, batch: Batch) -> Array:
    """A SHOWING without its items for each impression."""
    records = np.zeros(len(events), SHOWING)
    records["ts"], records["sender"] = exact_times(events, batch), _senders(events, senders)
    names, which = indexed(events.placements)
    records["placement"] = checksums(names).take(which)
    return records


def days_and_placements(showings: Array) -> Array:
    """One number for each, whose `divmod` by 2**32 is its day and its placement."""
    pairs: Array = (showings["ts"] // DAY).astype(np.int64) << 32 | showings["placement"]
    return pairs


def as_showings(headers: Array, items: Array, lengths: Array) -> tuple[Array, Array]:
    """The SHOWINGs of impressions whose items, end to end, have these checksums, and how many each one takes."""
    sizes = -(-lengths // ITEMS_PER_SHOWING)
    padded = np.zeros(sizes.sum() * ITEMS_PER_SHOWING, np.uint32)
    padded[ranges(starts_of(sizes)[:-1] * ITEMS_PER_SHOWING, lengths)] = items
    records = headers.repeat(sizes)
    records["items"] = padded.reshape(-1, ITEMS_PER_SHOWING)
    return records, sizes


def as_actions(log: Log, events: Interactions, senders: Senders, batch: Batch) -> Array:
    """CLICKs or LINEs, not yet credited."""
    records = np.zeros(len(events), log.record)
    records["ts"], records["sender"] = exact_times(events, batch), _senders(events, senders)
    records["item"], records["shown_at"] = checksums(events.items), NOT_SHOWN
    if log is LINES:
        values = np.array(list(map(batch.values.get, events.places)), float)
        records["is_refund"] = [batch.kinds[kind].purchases < 0 for kind in events.kinds]
        records["value"] = np.where(np.isnan(values), NO_VALUE * records["is_refund"], np.rint(values * VALUE_UNIT))
    return records


def _senders(events: Interactions | Impressions, senders: Senders) -> Array:
    return checksums(list(map(senders.get, events.places, events.users, strict=True)) if senders else events.users)
