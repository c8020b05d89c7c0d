"""Namespaces of format 1, which the release of that format writes itself."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
import redis

from stream_recs.models.ensemble import Ensemble
from stream_recs.store.server import find_server, throwaway_server
from tests.core import release_1

from .traffic import EARLY, FILE, ITEMS, LATER, RECENT, SETTINGS, USERS


class Scene(NamedTuple):
    name: str
    keys: dict  # as DUMP gives them
    file: Path  # half of which is loaded
    before: dict  # the old release's answers,
    refreshed: dict  # those after it has made the lists that were due,
    later: dict  # and those after it has loaded the rest of the file and learned LATER


@pytest.fixture(scope="package")
def old(need):
    need(find_server(), "redis-server or valkey-server")
    with release_1.OldProcess(release_1.unpacked(need)) as process:
        yield process


@pytest.fixture(scope="package")
def scenes(old, tmp_path_factory):
    """`scenes(name)` has the old release write a namespace, on a server that the new one never touches."""
    file = tmp_path_factory.mktemp("log") / "ratings.jsonl"
    file.write_text("".join(f"{json.dumps(event)}\n" for event in FILE))

    @cache
    def scene(name):
        with throwaway_server() as url, redis.Redis.from_url(url) as client:
            writer = old.open(url, **SETTINGS)
            for events in EARLY:
                writer.learn(events)
            if name == "a snapshot and a journal":
                writer.save_snapshot()
            writer.commit(RECENT)
            if name != "a journal":
                writer.begin_compaction()
            writer.load(str(file), len(FILE) // 2)
            if name == "a snapshot":
                writer.save_snapshot()
            keys, before = {key: client.dump(key) for key in client.scan_iter()}, writer.answers(USERS, ITEMS)
            writer.learn([])
            refreshed = writer.answers(USERS, ITEMS)
            writer.load(str(file))
            writer.learn(LATER)
            return Scene(name, keys, file, before, refreshed, writer.answers(USERS, ITEMS))

    return scene


@pytest.fixture
def scene(request, scenes, old, server):
    """An old namespace on `server`, with the old lookup functions."""
    scene = scenes(getattr(request, "param", "a snapshot and a journal"))
    for key, dump in scene.keys.items():
        server.client.restore(key, 0, dump)
    old.open(server.url)
    return scene


@pytest.fixture
def without_descriptions(monkeypatch):
    """Format 1 made no use of titles and tags. Writers that make none either should learn the same weights."""
    monkeypatch.setattr(Ensemble, "describe", lambda *_: None)
