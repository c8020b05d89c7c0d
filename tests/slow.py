"""Which tests `make test` leaves to `make test-slow`, so that it stays quick. Each is marked `slow`.

A test that no rule here fits may also be given that mark in its own file.
"""

from stream_recs.store.server import find_server

# These start Kafka, a cluster, a browser or a machine of their own.
FIXTURES = {"new_broker", "mock_broker", "any_stack", "redis_cluster", "browser", "unshare"}

# Starts of tests' ids, after `tests/`.
LONG = (
    "bench/",
    "examples/test_recipes.py",
    "examples/test_storefront.py",
    "examples/test_shard_keys.py",
    "packaging/test_compose.py",
    "packaging/test_install.py::test_the_demo",
    "core/migration/",
    "core/test_filters.py",
    "core/test_long_histories.py",
    "evaluate/test_tasks.py",
    "files/test_bounds.py",
    "files/test_loading.py::test_killed",
    "shards/test_cluster.py",
    "shards/test_moving_slots.py",
    "web/test_idle_connections.py",
    "web/test_up.py",
    "web/test_http_events.py::test_a_server_that_cannot_get_its_turn",
    "web/test_http_events.py::test_the_server_outlasts",
)
# And those that stay in regardless, so that a worker and fakeredis are each run.
KEPT = (
    "kafka/test_worker.py::test_known_answers_come_out_through_kafka[mock]",
    "core/test_known_answers.py",
)


def is_slow(test):
    name = test.nodeid.removeprefix("tests/")
    if name.startswith(KEPT):
        return False
    if name.startswith(LONG) or not FIXTURES.isdisjoint(getattr(test, "fixturenames", ())):
        return True
    # Each of these has a twin that stays in: on a real Redis, and on a stand-in for the registry.
    parameters = test.callspec.params if hasattr(test, "callspec") else {}
    return bool(parameters.get("open_recs") == "fakeredis" and find_server()) or parameters.get("url") == "apicurio"
