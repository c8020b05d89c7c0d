import pytest

from stream_recs.store.server import find_server
from tests.kafka.servers import RedisServer


@pytest.fixture
def server(need, tmp_path):
    """A Redis that the test may break or reconfigure."""
    need(find_server(), "redis-server or valkey-server")
    with RedisServer(tmp_path / "redis") as server:
        yield server
