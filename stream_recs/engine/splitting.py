"""Splits a batch among the hub and the shards of a namespace. Each event keeps its place in the whole batch."""

from collections.abc import Iterable, Sequence
from copy import copy
from itertools import batched, repeat
from typing import NamedTuple

import numpy as np

from stream_recs.ingest.batch import MAX_BATCH_EVENTS, Batch, Impressions, Instruction, Interactions
from stream_recs.ingest.events import ForgetEvent, ItemEvent
from stream_recs.store.layout import shard_number


class Split(NamedTuple):
    """In the order of their commits."""

    catalogue: list[Batch]  # for the hub. They move no offsets, and do no harm twice
    shards: list[Batch]
    last: Batch  # for the hub: the rejects, and the events of items that are deleted after their interactions


def split(batch: Batch, shards: int) -> Split:
    deleted_last, before_deletion = _deletions(batch)
    catalogue, last = list[Instruction](), list[Instruction]()
    of_users: list[list[Instruction]] = [[] for _ in range(shards)]
    for instruction in batch.instructions:
        if not isinstance(event := instruction.event, ItemEvent):
            of_users[shard_number(event.user, shards)].append(instruction)
        else:
            (last if event.item in deleted_last else catalogue).append(instruction)

    each = zip(of_users, _by_shard(batch.interactions, shards), _by_shard(batch.impressions, shards), strict=True)
    parts = Split(
        [part_of(batch, some) for some in batched(catalogue, MAX_BATCH_EVENTS, strict=False)],
        [part_of(batch, *own) for own in each],
        part_of(batch, last),
    )
    for part in (*parts.shards, parts.last):
        part.spans, part.before_deletion = batch.spans, before_deletion
    parts.last.rejects, parts.last.skipped = batch.rejects, batch.skipped
    # A shard's parcel says so too, but another writer may deliver that before these rejects are stored.
    parts.last.forgotten = {event.user for _, event, _ in batch.instructions if isinstance(event, ForgetEvent)}
    return parts


def part_of(
    batch: Batch,
    instructions: Iterable[Instruction] = (),
    interactions: Interactions | None = None,
    impressions: Impressions | None = None,
) -> Batch:
    """A batch with only these of its events, and no spans."""
    part = copy(batch)
    part.instructions, part.rejects, part.skipped, part.spans = list(instructions), [], [], {}
    part.interactions, part.impressions = interactions or Interactions(), impressions or Impressions()
    own = places_in(part) if batch.identities or batch.impression_identities else []
    part.identities, part.impression_identities = (
        {place: identities[place] for place in own if place in identities}
        for identities in (batch.identities, batch.impression_identities)
    )
    return part


def places_in(batch: Batch) -> list[int]:
    """Those of all its events, good or bad, in order."""
    others = [place for place, *_ in batch.instructions] + [place for place, *_ in batch.rejects]
    return sorted([*batch.interactions.places, *batch.impressions.places, *batch.skipped, *others])


def _deletions(batch: Batch) -> tuple[set[str], set[int]]:
    """The items that the batch deletes after all its interactions with them, and the places of some interactions.

    An item that has interactions after its deletion too must be deleted before any of them reach the shards. The places
    are those of the interactions that came before such a deletion.
    """
    deleted_at = {event.item: place for place, event, _ in batch.instructions if getattr(event, "deleted", False)}
    interactions = zip(batch.interactions.items, batch.interactions.places, strict=True) if deleted_at else ()
    of_deleted = [(item, place) for item, place in interactions if item in deleted_at]
    deleted_last = {item for item, place in dict(of_deleted).items() if place < deleted_at[item]}
    return deleted_last, {place for item, place in of_deleted if place < deleted_at[item] and item not in deleted_last}


def _by_shard[Events: (Interactions, Impressions)](events: Events, shards: int) -> Sequence[Events]:
    numbers = np.fromiter(map(shard_number, events.users, repeat(shards)), np.int64, len(events))
    return [
        type(events)(*(list(map(column.__getitem__, rows)) for column in vars(events).values()))
        for rows in (np.flatnonzero(numbers == number).tolist() for number in range(shards))
    ]
