"""The rule for a shard's key, as docs/clients.md and the storefront apply it on a cluster."""

import json
import sys

import pytest
import redis

from stream_recs import Recommender
from stream_recs.shop import Shop
from tests.core.test_docs import examples
from tests.examples.running import run
from tests.examples.test_storefront import PAGES, installed, serving  # noqa: F401
from tests.shards.servers import RedisCluster

SHARDS = 8


@pytest.fixture(scope="module")
def cluster(installed, redis_url, tmp_path_factory):  # noqa: F811
    """It has the made-up shop, and the read-only user."""
    with RedisCluster(tmp_path_factory.mktemp("cluster"), replicas=False) as cluster:
        with Recommender(cluster.url, shards=SHARDS) as recs:
            recs.learn([*Shop().log(3000), {"user": "zoë", "item": "sku-001"}])
        for node in cluster.nodes:
            run("sh", "read-only-user.sh", "-h", "127.0.0.1", "-p", str(node.port), PASSWORD="secret", CLUSTER="yes")
        cluster.front_end_url = cluster.url.replace("//", "//front-end:secret@")
        yield cluster


@pytest.mark.parametrize("language", ["js", "python"])
def test_the_manuals_examples(cluster, installed, language):  # noqa: F811
    _, start, rest = examples("clients.md", language).partition("import" if language == "js" else "from")
    program = (start + rest).replace("redis://127.0.0.1:7001", cluster.url)
    command = ["node", "--input-type=module", "-e"] if language == "js" else [sys.executable, "-c"]
    reply = run(*command, program, cwd=installed)
    with Recommender(cluster.url) as recs:
        assert reply.strip().encode() == recs.recommend_json("zoë", 10, None)
    assert any(entry.get("because") == "sku-001" for entry in json.loads(reply)["items"])


def test_the_storefront(cluster, installed):  # noqa: F811
    with serving(installed, REDIS_URL=cluster.front_end_url, CLUSTER="yes", SHARDS=str(SHARDS)) as http:
        for number in range(1, 9):
            http.post("/sign-in", params={"user": f"visitor-{number}"})
            assert all('class="card"' in http.get(path).raise_for_status().text for path in PAGES)


def test_the_read_only_user_gets_no_answer_from_half_a_slot(cluster):
    with redis.RedisCluster.from_url(cluster.front_end_url) as client:
        expected = client.fcall_ro("recs_trending", 1, "recs", 10)
        with cluster.moving("recs"), pytest.raises(redis.exceptions.ClusterError, match="TTL exhausted"):
            client.fcall_ro("recs_trending", 1, "recs", 10)
        assert client.fcall_ro("recs_trending", 1, "recs", 10) == expected
