"""Reads a namespace's totals, its most popular items, and what the blend has learned."""

import json
from typing import Any

from stream_recs.models.audiences import AUDIENCES
from stream_recs.store.connection import Store
from stream_recs.store.head import current_head, read_head


def totals(store: Store) -> tuple[int, int, int, int]:
    """The numbers of accepted interactions, rejected events, users, and items that have users."""
    with store.explained():
        events, users = map(sum, zip(*map(_events_and_users, store.shards), strict=True))
        return events, current_head(store).rejected, users, store.redis.zcard(store.keys.popular)


def _events_and_users(shard: Store) -> tuple[int, int]:
    keys, pipeline = shard.keys, shard.redis.pipeline(transaction=False)
    head, profiles, blank = pipeline.hgetall(keys.head).hlen(keys.profiles).scard(keys.blank_profiles).execute()
    return read_head(head).events, profiles - blank


def clock(store: Store) -> float:
    """The stream's time, as lookups know it."""
    with store.explained():
        return float(store.redis.hget(store.keys.now, "clock") or 0)


def most_popular(store: Store, start: int, count: int) -> list[tuple[bytes, float]]:
    """A page of items' codes with their numbers of distinct users, highest first."""
    with store.explained():
        page: list[tuple[bytes, float]] = store.redis.zrevrange(store.keys.popular, start, start + count - 1, True)
    return page


def blend(store: Store) -> dict[str, Any]:
    """For each audience, the weight of each signal and how its latest predictions fared."""
    with store.explained():
        in_format_1, *each = store.redis.hmget(store.keys.now, "blend", *map(blend_field, AUDIENCES))
    reports = {audience: json.loads(report) for audience, report in zip(AUDIENCES, each, strict=True) if report}
    return reports or dict(json.loads(in_format_1 or b"{}"))


def blend_field(audience: str) -> str:
    return f"{audience} blend"


def signal_families(store: Store) -> dict[str, list[str]]:
    """The names of the blend's signals, by family."""
    with store.explained():
        return dict(json.loads(store.redis.hget(store.keys.now, "families") or b"{}"))
