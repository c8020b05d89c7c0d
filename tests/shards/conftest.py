import pytest

from stream_recs.store.server import find_server
from tests.shards.servers import RedisCluster


@pytest.fixture(scope="session")
def redis_cluster(need, tmp_path_factory):
    """Three primaries with a replica each, for the whole run. Keep to your `namespace`, and leave it settled."""
    need(find_server(), "redis-server or valkey-server")
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
