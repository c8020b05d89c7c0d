from functools import partial

import pytest

from stream_recs import Recommender
from stream_recs.store.server import find_server
from tests.shards.people import SHARDS
from tests.shards.servers import RedisCluster


@pytest.fixture(scope="session")
def redis_cluster(need, tmp_path_factory):
    """Three primaries with a replica each, for the whole run. Keep to your `namespace`, and leave it settled."""
    need(find_server(), "redis-server or valkey-server")
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def open_recs(redis_url, namespace):
    """Opens recommenders on the real server. Those that are given one `name` share a namespace."""
    opened = []

    def open_one(name="a", **settings):
        defaults = {"redis_url": redis_url, "namespace": f"{namespace}-{name}"}
        opened.append(Recommender(**defaults | settings))
        return opened[-1]

    yield open_one
    for recs in opened:
        recs.close()


@pytest.fixture
def open_sharded(open_recs):
    """The same, with four shards."""
    return partial(open_recs, shards=SHARDS)
