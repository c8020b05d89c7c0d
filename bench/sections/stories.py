"""A generated log of ten retention periods is posted to `serve`. Each story is catalogued before its first click, is
read for a month, and is never hidden or deleted. Levelling off is taken to mean growth of at most 15% from the fifth
period to the tenth; keeping every story would double the rows. Last, one post deletes the latest stories.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from bench import generated
from bench.report import Row, Target
from bench.rig import Rig, Site
from bench.sections.churn import LEVEL
from bench.sections.up import events_of, in_batches, post, wait_for_rest
from stream_recs import Recommender
from stream_recs.settings import Settings

EVENTS_A_PERIOD = 50_000
DELETED = 20


def measure(rig: Rig) -> Iterator[Row]:
    log = generated.churning(rig.folder / "stories.csv", 10 * EVENTS_A_PERIOD, 10 * Settings().retention_days)
    events = list(catalogued(events_of(log)))
    latest = [event["item"] for event in events if event["kind"] == "item"][-DELETED:]
    rows, megabytes = [], []
    with rig.site(log) as site, site.start("serve", port=0) as server:
        for half in (events[: len(events) // 2], events[len(events) // 2 :]):
            post(server, in_batches(half))
            wait_for_rest(site.recs)
            rows.append(_rows_in_use(site))
            megabytes.append(server.usage.memory_info().rss / 1e6)
        post(server, in_batches({"kind": "item", "item": item, "deleted": True} for item in latest))
        freed = rows[-1] - _rows_in_use(site)
    yield Row("Model rows after ten periods", log.name, rows[1], "rows", ("after five", rows[0]), LEVEL)
    yield Row("Memory after ten periods, writer", log.name, megabytes[1], "MB", ("after five", megabytes[0]), LEVEL)
    yield Row(f"Freed at once by deleting {DELETED} items", log.name, freed, "rows", target=Target("at least", DELETED))


def catalogued(events: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The same events, with a catalogue entry before each item's first."""
    seen = set()
    for event in events:
        if (item := event["item"]) not in seen:
            seen.add(item)
            tags = [f"section-{len(seen) % 12}"]
            yield {"kind": "item", "item": item, "title": f"Story {item}", "tags": tags, "ts": event["ts"]}
        yield event


def _rows_in_use(site: Site) -> int:
    with Recommender(site.recs.settings.redis_url) as recs, recs.engine.replica() as replica:
        return len(replica.models.rows)
