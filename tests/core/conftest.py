import pytest

from stream_recs.store.server import find_server
from tests.kafka.servers import RedisServer


@pytest.fixture(params=["together", "apart"])
def learn(request, recs):
    """Learns events as one batch, or as a batch each."""
    return recs.learn if request.param == "together" else lambda events: [recs.learn([event]) for event in events]


@pytest.fixture
def server(need, tmp_path):
    """A Redis that the test may break or reconfigure."""
    need(find_server(), "redis-server or valkey-server")
    with RedisServer(tmp_path / "redis") as server:
        yield server
