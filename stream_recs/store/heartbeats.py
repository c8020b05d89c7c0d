"""How each running writer is doing, for `status` and the dashboard."""

import json
import time
from typing import Any

from stream_recs.store.connection import Store

SILENT_AFTER = 15


def beat(store: Store, writer: str, **figures: float) -> None:
    with store.explained():
        store.redis.hset(store.keys.heartbeats, writer, json.dumps(figures | {"at": time.time()}))
        if silent := _all(store).keys() - current(store).keys():
            store.redis.hdel(store.keys.heartbeats, *silent)


def current(store: Store) -> dict[str, dict[str, Any]]:
    with store.explained():
        return {
            writer: figures for writer, figures in _all(store).items() if figures["at"] > time.time() - SILENT_AFTER
        }


def _all(store: Store) -> dict[str, dict[str, Any]]:
    return {writer.decode(): json.loads(text) for writer, text in store.redis.hgetall(store.keys.heartbeats).items()}
