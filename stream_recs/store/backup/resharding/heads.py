"""Starts the history of a namespace with a new number of shards: from one snapshot, and with empty journals."""

import json
from itertools import batched
from statistics import fmean

import numpy as np

from stream_recs.store import catalogue, fatigue, snapshots
from stream_recs.store.backup.claim import MAX_ROWS, Claim
from stream_recs.store.backup.resharding.source import Models, Source
from stream_recs.store.backup.resharding.table import NAMES
from stream_recs.store.backup.values import Page
from stream_recs.store.connection import HUB
from stream_recs.store.copies import SHARED_FIELDS, set_fields
from stream_recs.store.fatigue import Fatigue
from stream_recs.store.head import Head, changed_fields
from stream_recs.store.layout import FORMAT

# The fields of the old hub's head that are still true of the new one,
KEPT_FIELDS = ("format", "lacks_scale", "experiments", "experiments_started", "in_bitmaps")
# and of every part, since each gets the hub's lists.
LISTS_FIELDS = ("trending", "similar", "similar_begun")


def write(source: Source, parts: list[Claim]) -> None:
    hub, shards, events = parts[HUB], parts[1:] or parts, sum(head.events for head in source.heads)
    set_fields(hub.head, source.heads[HUB], KEPT_FIELDS)
    hub.head.rejected = sum(head.rejected for head in source.heads)
    _write_snapshot(hub, source.models)
    if len(shards) > 1:
        hub.head.gathered = hub.head.rate_gathered = events
        hub.head.rate_clock, hub.head.catalogued_at = source.models.clock, hub.head.commit
        for shard in shards:
            set_fields(shard.head, hub.head, SHARED_FIELDS)
            shard.head.hub_commit, shard.head.hub_token = source.models.position
    for number, shard in enumerate(shards):  # nothing says whose the interactions were, and only their sum is shown
        shard.head.events = (events + number) // len(shards)

    shared = Page(NAMES["now"], "hash", is_first=True, rows=list(_shared_values(source, len(shards)).items()))
    for part in parts:
        _write_numbers_of_users(part, source.models)
        part.add(shared)
        if part in shards and source.fatigue:
            fatigue.write(part, _pooled(source.fatigue))
        set_fields(part.head, source.heads[HUB], LISTS_FIELDS)
        part.write_pairs("HSET", part.keys.head, changed_fields(Head(), part.head))


def _write_snapshot(hub: Claim, models: Models) -> None:
    hub.head.commit, hub.head.token = models.position
    hub.head.snapshot, hub.head.snapshot_format = hub.head.commit, FORMAT
    for chunk, size in map(snapshots.compressed, snapshots.chunks(models.snapshot)):
        hub.add(Page(NAMES["snapshot"], "list", is_first=False, rows=[(chunk,)]))
        hub.head.snapshot_bytes += size


def _write_numbers_of_users(part: Claim, models: Models) -> None:
    for items in batched(np.flatnonzero(models.users * models.exists).tolist(), MAX_ROWS, strict=False):
        catalogue.set_users(part, items, models.users[list(items)].tolist())
        part.finish()


def _shared_values(source: Source, shards: int) -> dict[bytes, bytes]:
    """As `upgrading.save_settings` stores them, with no number for one shard. Fatigue is each shard's own."""
    number = {"shards": shards} if shards > 1 else {}
    settings = {name: value for name, value in json.loads(source.shared[b"settings"]).items() if name != "shards"}
    left_out = {name.encode() for name in ("shards", fatigue.FIELD, fatigue.BRIEF_FIELD)}
    values = {name: value for name, value in source.shared.items() if name not in left_out}
    values[b"settings"] = json.dumps(settings | number).encode()
    return values | {name.encode(): b"%d" % value for name, value in number.items()}


def _pooled(learned: list[Fatigue]) -> Fatigue:
    """Every new shard starts from the mean of what the old ones had learned."""
    showings, answers = np.mean([(each.showings, each.answers) for each in learned], axis=0).tolist()
    periods = sorted({period for each in learned for period in each.periods}, reverse=True)[:2]
    strength, shown_at = round(fmean(each.strength for each in learned), 3), max(each.shown_at for each in learned)
    return Fatigue(strength, shown_at, showings, answers, periods)
