import shutil
from typing import NamedTuple

import pytest

from stream_recs import Recommender
from stream_recs.shop import Shop
from stream_recs.store.server import throwaway_server
from tests.examples.running import add_read_only_user
from tests.web.conftest import browser, page, running, serve  # noqa: F401


class Site(NamedTuple):
    recs: Recommender
    front_end_url: str  # of Redis, for the read-only user
    api_url: str


@pytest.fixture(scope="module")
def site(need, redis_url):
    """The made-up shop as the README loads it, with the HTTP API."""
    need(shutil.which("redis-cli"), "redis-cli")
    with throwaway_server() as url, Recommender(url) as recs:
        recs.learn(Shop().log(100_000))
        while recs.engine.refresh():  # so that no list changes between two reads
            pass
        with running("serve", redis_url=url) as served:
            yield Site(recs, add_read_only_user(url), served.url)
