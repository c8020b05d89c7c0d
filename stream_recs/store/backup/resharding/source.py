"""Reads from a dump what a change of shards must know beforehand, and refuses a dump that does not allow one.

The heads, the journals and the snapshot go into a throwaway Redis, where the item models load as they would anywhere.
"""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from stream_recs.errors import Incompatible
from stream_recs.models.arrays import Array
from stream_recs.settings import Settings
from stream_recs.store import fatigue
from stream_recs.store.backup import values
from stream_recs.store.backup.file import HOW_TO_FINISH, Reader
from stream_recs.store.backup.resharding.table import RULES, Move, attribute_of
from stream_recs.store.connection import Store
from stream_recs.store.fatigue import Fatigue
from stream_recs.store.head import Head, current_heads
from stream_recs.store.journal import Position
from stream_recs.store.layout import FORMAT
from stream_recs.store.snapshots import Snapshot


class Models(NamedTuple):
    """The item models, once they have learned all that any journal holds."""

    snapshot: Snapshot
    position: Position  # in the hub's journal
    clock: float
    exists: Array  # [item]
    users: Array  # [item] how many it has


class Source(NamedTuple):
    models: Models
    heads: list[Head]  # of each part
    shared: dict[bytes, bytes]  # the hub's `read:now`
    fatigue: list[Fatigue]  # of the shards that have had impressions
    has_ratings: bool


def read_source(dump: Reader, load_models: Callable[[Store], Models]) -> Source:
    header, has_ratings = dump.header, False
    refusal = f"the number of shards in {dump.path} cannot be changed from {header.shards}"
    if header.unfinished:
        raise Incompatible(
            f"{refusal}, because {header.unfinished}. In the namespace that was dumped, or in a restore of it with "
            f"--shards {header.shards}, {HOW_TO_FINISH}"
        )
    if header.format < FORMAT:
        raise Incompatible(
            f"{refusal}, because it holds format {header.format}. Restore it as it is, run a worker or `serve` for a "
            "few seconds to upgrade it, and dump again"
        )
    # No setting of the environment's may conflict with the dump's.
    with closing(Store(Settings.model_construct(shards=header.shards))) as scratch, scratch.explained():
        parts = scratch.parts
        for page in dump.pages():
            if not (attribute := attribute_of(page.key)):
                raise Incompatible(
                    f"{refusal}, because this release does not know its key {page.key.decode(errors='replace')!a}: "
                    "upgrade stream-recs, or delete that key and dump again"
                )
            has_ratings |= attribute in ("raters", "rating_totals")
            if RULES[attribute] is Move.READ_FIRST:
                for command in values.commands_for(page, values.key_of(page.key, parts[page.part].keys)):
                    scratch.redis.execute_command(*command)
        scratch.adopt_settings()
        shared, learned = scratch.redis.hgetall(scratch.keys.now), map(fatigue.learned, scratch.shards)
        return Source(load_models(scratch), current_heads(scratch), shared, list(filter(None, learned)), has_ratings)
