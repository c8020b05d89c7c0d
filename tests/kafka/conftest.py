"""`stack` is on Apache Kafka and Redis. `any_stack` is on those, and also on librdkafka's mock broker and fakeredis."""

import threading
from contextlib import ExitStack, suppress

import pytest
from fakeredis import TcpFakeServer

from scripts import kafka
from stream_recs.store.server import find_server
from tests.kafka.chaos import LONG, SETTINGS, Chaos, generated_log, real_log
from tests.kafka.servers import RedisServer
from tests.kafka.stack import Stack

collect_ignore = [] if LONG else ["test_chaos_cluster.py", "test_chaos_mixed.py"]


@pytest.fixture
def mock_stack(mock_broker, namespace, tmp_path):
    with TcpFakeServer(("127.0.0.1", 0)) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"redis://127.0.0.1:{server.server_address[1]}/0"
        with Stack(tmp_path, kafka=mock_broker, redis_url=url, namespace=namespace) as stack:
            yield stack
        server.shutdown()


@pytest.fixture(params=["mock_stack", "stack"], ids=["mock", "real"])
def any_stack(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def chaos_log(request):
    if LONG:
        with suppress(pytest.skip.Exception):
            return list(real_log(request.getfixturevalue("shared_data") / "movietweetings.csv.gz"))
    return list(generated_log())


@pytest.fixture
def own_redis(need, tmp_path):
    need(find_server(), "redis-server or valkey-server")
    with RedisServer(tmp_path / "redis") as redis:
        yield redis


@pytest.fixture
def cluster(new_broker):
    """Three brokers for one test alone, so it may leave them in any state."""
    with kafka.Cluster() as cluster:
        yield cluster


@pytest.fixture
def chaos_on(own_redis, namespace, tmp_path, chaos_log):
    with ExitStack() as cleanup:

        def chaos_on(address):
            settings = {"kafka": address, "redis_url": own_redis.url, "namespace": namespace} | SETTINGS
            chaos = Chaos(cleanup.enter_context(Stack(tmp_path, **settings)), own_redis, chaos_log)
            cleanup.callback(chaos.stop)
            return chaos

        yield chaos_on


@pytest.fixture
def chaos(broker, chaos_on):
    return chaos_on(broker.address)


@pytest.fixture
def cluster_chaos(cluster, chaos_on):
    return chaos_on(cluster.address)
