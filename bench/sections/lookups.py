"""Lists of 10 for 3,000 users drawn at random, in turn with a `GET` of 100 bytes on the same redis-py connection."""

from collections.abc import Iterator

from bench.report import Row, Target
from bench.rig import Rig, Site
from bench.timing import median_seconds

LOOKUPS = 3000


def measure(rig: Rig) -> Iterator[Row]:
    for log in rig.logs:
        lookup, get = _medians(rig.drained(log)[0])
        target = Target("at most", 3, "ratio")
        yield Row("`recs_for_user`, median", log.name, 1e6 * lookup, "µs", ("`GET`", 1e6 * get), target)


def _medians(site: Site) -> list[float]:
    redis, namespace = site.recs.store.redis, site.recs.settings.namespace
    redis.set("yardstick", b"x" * 100)
    calls = [
        lambda user: redis.execute_command("FCALL_RO", "recs_for_user", 1, namespace, user, 10),
        lambda _: redis.execute_command("GET", "yardstick"),
    ]
    return median_seconds(calls, site.log.draw_users(LOOKUPS))
