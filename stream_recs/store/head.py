"""The head of a hub or a shard: where its history stands. Every commit changes it."""

from collections.abc import Mapping

import msgspec

from stream_recs.store.connection import Store

# The fields whose names in Redis differ from those here.
_STORED_NAMES = {
    "token": "entry",
    "compactions": "folds",
    "compacting": "folding",
    "compacted_below": "folded_below",
}
FORMAT_1_TOKEN = "token"


class Head(msgspec.Struct, rename=_STORED_NAMES):
    format: int = 1  # that the last writer stored
    commit: int = 0  # the number of the last journal entry,
    token: str = ""  # and its random name, since a Redis that lost its last second gives numbers out again
    receipt: str = ""  # of the last commit, with or without a journal entry
    events: int = 0
    rejected: int = 0
    lacks_scale: int = 0  # 1 while the saved settings have no rating scale
    experiments: int = 0  # that are stored, running or stopped,
    experiments_started: int = 0  # and that there have ever been

    snapshot: int = 0  # the commit that the snapshot was taken at
    snapshot_format: int = 1
    snapshot_bytes: int = 0
    journal_bytes: int = 0  # since the snapshot
    fingerprint: str = ""  # of one writer's copy of the item models, for the others to compare with theirs

    trending: int = 0  # the commit that the hot lists reflect
    similar: int = 0  # the same for the cached neighbours,
    similar_begun: int = 0  # and the latest commit from which any of them have been written
    in_bitmaps: int = 0  # the first item that the bitmaps may lack, since format 1 had none

    # These are used only with several shards.
    copies: int = 0  # the number of the last of the hub's records that this part has,
    copies_token: str = ""  # and its random name
    hub_commit: int = 0  # in a shard, the hub's `commit` and `token` as of that record
    hub_token: str = ""
    catalogued_at: int = 0  # the hub's last commit that changed the catalogue or removed an item
    gathered: int = 0  # the shards' interactions that the hub has gathered
    training_share: float = 1.0  # of the interactions
    rate_clock: float = 0.0  # the clock and `gathered` when that was last set
    rate_gathered: int = 0
    snapshot_shards: str = ""  # as JSON, the position of each shard's journal in the snapshot
    next_snapshot: str = ""  # as JSON, one that waits to take that one's place

    co_rated: int = 0  # roughly how many pairs are in the stored rows of co-rating sums
    logged_records: int = 0  # what the log of co-ratings holds for them
    logged_pairs: int = 0
    logged_bytes: int = 0
    compactions: int = 0  # how often the log has been compacted into the rows
    compacting: int = 0  # how many of its records are being compacted now,
    compacted_below: int = 0  # and the first item whose row still lacks them

    @property
    def history(self) -> int:
        """How many interactions the whole namespace has had, as far as this part knows."""
        return max(self.events, self.gathered)


def read_head(fields: Mapping[bytes, bytes]) -> Head:
    named = {name.decode(): value.decode() for name, value in fields.items()}
    head = msgspec.convert(named, Head, strict=False)
    head.token = named.get(FORMAT_1_TOKEN, head.token)
    return head


def changed_fields(before: Head, after: Head) -> set[tuple[str, float | str]]:
    return msgspec.to_builtins(after).items() - msgspec.to_builtins(before).items()  # type: ignore[no-any-return]


def current_head(store: Store) -> Head:
    return read_head(store.redis.hgetall(store.keys.head))


def current_heads(store: Store) -> list[Head]:
    """That of each part."""
    return list(map(current_head, store.parts))
