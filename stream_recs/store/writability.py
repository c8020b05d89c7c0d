"""Whether Redis would take a commit now. A server that is full, or has become a replica, still answers every read."""

from contextlib import suppress

import redis

from stream_recs.store.connection import Store

ROOM_FOR_A_COMMIT = 4 << 20  # bytes. With less than this free, Redis takes small commits and refuses large ones


def check_writable(store: Store) -> None:
    """Raise the error that a writer would get. Nothing is written. A check that the user may not make is skipped."""
    with store.explained():
        for part in store.servers:
            with suppress(redis.exceptions.NoPermissionError):
                part.redis.set(part.keys.never_set, "", xx=True)
            if _free_memory(part) < ROOM_FOR_A_COMMIT:
                raise redis.exceptions.OutOfMemoryError


def _free_memory(store: Store) -> float:
    """Infinite if there is no limit, if Redis makes room by evicting, or if it does not say."""
    with suppress(redis.ResponseError):
        memory = store.redis.info("memory")
        if memory.get("maxmemory") and memory.get("maxmemory_policy") == "noeviction":
            return float(memory["maxmemory"] - memory["used_memory"] + memory.get("mem_not_counted_for_evict", 0))
    return float("inf")
