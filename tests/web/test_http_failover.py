"""The API on a Redis under Sentinel."""

from stream_recs.store.server import find_server
from tests.kafka.servers import Sentinels, wait_until


def test_the_api_follows_sentinel_to_a_new_primary_and_keeps_what_it_acknowledged(need, serve, tmp_path):
    need(find_server(), "redis-server or valkey-server")
    with Sentinels(tmp_path) as redis:
        served = serve(redis.url)
        assert served.post([{"user": "a", "item": "x"}, {"user": "b", "item": "y"}]).status_code == 200
        assert served.items("/v1/users/a/recommendations") == ["y"]
        redis.fail_over("killed")
        wait_until(lambda: served.post({"user": "b", "item": "z", "id": 1}).status_code == 200, "it takes events")
        assert set(served.items("/v1/users/a/recommendations")) == {"y", "z"}
        assert served.http.get("/readyz").status_code == 200
        assert served.recs.stats().events == 3
