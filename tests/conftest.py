"""Servers for the tests. With REQUIRE_SERVERS set, a missing server fails a test instead of skipping it.

With REQUIRE_STORE set to `valkey` or `redis`, every test fails unless that is the server which PATH leads to.
"""

import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest
import redis
from confluent_kafka import Producer

from scripts import kafka
from stream_recs import Recommender
from stream_recs.store.server import find_server, throwaway_server
from tests.kafka.stack import Stack
from tests.slow import is_slow

CACHE = Path(__file__).parents[1] / ".cache"
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses among them
def pytest_collection_modifyitems(items):
    for test in filter(is_slow, items):
        test.add_marker("slow")


@pytest.fixture(autouse=True, scope="session")
def _no_outside_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("STREAM_RECS_")]:
            patch.delenv(name)
        yield


@pytest.fixture(autouse=True, scope="session")
def _on_the_required_store():
    if required := os.environ.get("REQUIRE_STORE"):
        with throwaway_server() as url, redis.Redis.from_url(url) as client:
            assert client.info("server").get("server_name", "redis") == required


@pytest.fixture(scope="session")
def need():
    """`need(found, "what")` skips the test, or fails it in CI, unless a program was found."""

    def check(found, what):
        if not found:
            (pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip)(f"needs {what}")
        return found

    return check


@pytest.fixture(scope="session")
def valkey(need):
    return need(shutil.which("valkey-server", path=CACHE / "valkey" / "bin"), "the Valkey that .ci/run installs")


@pytest.fixture(scope="session")
def redis6(need):
    return need(shutil.which("redis-server", path=CACHE / "redis6" / "bin"), "the Redis 6 that .ci/run installs")


@pytest.fixture
def only_on_path(tmp_path_factory, monkeypatch):
    """`only_on_path(*programs)` leaves these and a shell on PATH, and none of what is installed beside them."""

    def link(*programs):
        programs = (*programs, "/bin/sh")
        folders = [tmp_path_factory.mktemp("bin") for _ in programs]
        for folder, program in zip(folders, programs, strict=True):
            (folder / Path(program).name).symlink_to(program)
        monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))

    return link


@pytest.fixture(scope="session")
def unshare(need):
    """The start of a command that runs with mounts and a network of its own, if given `--mount` or `--net`."""
    program = need(shutil.which("unshare"), "unshare")
    need(subprocess.run([program, "--mount", "--net", "true"]).returncode == 0, "root, to make namespaces")
    return program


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


class ShortLivedBroker(kafka.Broker):
    java_options = (*kafka.Broker.java_options, "-XX:TieredStopAtLevel=1")  # it starts on a third less CPU


@pytest.fixture(scope="session")
def new_broker(need):
    need(kafka.installed(), "Java and `python scripts/kafka.py install`")
    return ShortLivedBroker


@pytest.fixture(scope="session")
def broker(new_broker):
    """One Apache Kafka for the whole run. A test that stops it must start it again."""
    with new_broker({"log.cleaner.backoff.ms": 200}) as broker:
        yield broker


@pytest.fixture
def stack(broker, redis_url, namespace, tmp_path):
    with Stack(tmp_path, kafka=broker.address, redis_url=redis_url, namespace=namespace, partitions=3) as stack:
        yield stack


@pytest.fixture
def mock_broker():
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})  # the broker lives as long as this client
    (broker,) = host.list_topics(timeout=30).brokers.values()
    yield f"{broker.host}:{broker.port}"
    del host
