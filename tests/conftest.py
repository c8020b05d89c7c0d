"""Stores for the tests. With REQUIRE_SERVERS set, a missing server fails a test instead of skipping it."""

import os
import uuid
from pathlib import Path

import pytest

from stream_recs import Recommender
from stream_recs.store.server import find_server, throwaway_server

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True, scope="session")
def _no_outside_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("STREAM_RECS_")]:
            patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def need():
    """`need(found, "what")` skips the test, or fails it in CI, unless a program was found."""

    def check(found, what):
        if not found:
            (pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip)(f"needs {what}")
        return found

    return check


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public logs are not beside this checkout")
    return SHARED_DATA


@pytest.fixture(scope="session")
def redis_url(need):
    """One real server for the whole run. Keep to your `namespace`."""
    need(find_server(), "redis-server or valkey-server")
    with throwaway_server() as url:
        yield url


@pytest.fixture
def namespace():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture(params=["fakeredis", "redis"])
def open_recs(request, namespace, monkeypatch):
    """Opens recommenders on each kind of store, closing them afterwards. Each is empty unless told a namespace."""
    if request.param == "fakeredis":
        monkeypatch.setattr("stream_recs.store.server.find_server", lambda: None)
    url = request.getfixturevalue("redis_url") if request.param == "redis" else None
    opened = []

    def open_one(**settings):
        opened.append(Recommender(**{"redis_url": url, "namespace": f"{namespace}-{len(opened)}"} | settings))
        return opened[-1]

    yield open_one
    for recs in opened:
        recs.close()


@pytest.fixture
def recs(open_recs):
    return open_recs()
