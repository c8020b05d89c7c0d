"""What a release stored must open in every later one. `python -m tests.core.test_format` saves the current format."""

import gzip
import json
from pathlib import Path
from unittest.mock import patch

import msgspec
import pytest

from stream_recs import Recommender
from stream_recs.shop import Shop
from stream_recs.store import layout
from stream_recs.store.head import current_head
from stream_recs.store.migrations import upgrading
from stream_recs.store.outcomes import Outcomes

from .answers import as_in_format_1
from .scenes import START, buy, click, forget, ids, listing, merge, rate, refund, show, visit

SAVED = Path(__file__).with_name("formats")


def answers(recs, users, items):
    """Only what is exact, so that the models may change."""
    return msgspec.json.encode(
        [
            recs.stats(),
            recs.popular(1000),
            [(as_in_format_1(recs.history(user)), recs.similar_users(user, metric="euclidean")) for user in users],
            [recs.similar(item, metric="euclidean") for item in items],
        ]
    )


def saved_in(version):
    return msgspec.msgpack.decode(gzip.decompress((SAVED / f"{version}.msgpack.gz").read_bytes()))


def test_the_layout_of_stored_records_changes_only_with_the_format():
    """If this fails, raise `layout.FORMAT`, convert the old records in store/migrations, and save the new format."""
    assert json.loads(json.dumps(upgrading.record_layouts())) == saved_in(layout.FORMAT)["records"]


@pytest.mark.parametrize("version", range(1, layout.FORMAT + 1))
def test_a_saved_namespace_opens_whole(redis_url, namespace, version):
    saved = saved_in(version)
    with Recommender(redis_url, namespace=namespace) as recs:
        for key, dump in saved["keys"].items():
            recs.store.redis.restore(f"{namespace}:{key}", 0, dump)
    with Recommender(redis_url, namespace=namespace) as recs:
        assert answers(recs, saved["users"], saved["items"]) == saved["answers"]
        assert (
            ids(recs.recommend(saved["users"][0], 9)) == saved["list"][:9]
        )  # format 1 showed a new item in tenth place
        assert recs.learn([saved["duplicate"]]).ignored == [0]
        assert recs.learn([click("guest", saved["items"][0], 60)]).accepted == 1
        assert recs.history("account")[0].item == saved["items"][0]
        assert recs.recommend("account")[0].because
        if version >= 2:
            assert recs.learn([click("late", saved["deleted"], -1)]).ignored == [0]
            assert ids(recs.recommend("reader")) != ids(recs.recommend("reader", fatigue=False))
            assert recs.learn([saved["impression"], refund("buyer", "sku-001", 9, value=5)]).ignored == [0]
            assert recs.outcomes()["home"] == Outcomes(1, clicks=1, purchases=1, refunds=1, revenue=15)


def save():
    shop = Shop()
    events = [event | {"id": k} for k, event in enumerate(shop.events(1200, end=START))]
    rated = [event for event in events if "rating" in event]
    users, items = [event["user"] for event in rated[:20]], [event["item"] for event in rated[:20]]
    users, deleted = ["collector", *users], items[-1]
    collected = visit("collector", [product.item for product in shop.products[:300]], -1000)
    with Recommender(namespace="n") as recs:
        with patch("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", 0):
            recs.learn([*(each | {"ts": 0} for each in shop.catalogue()), *events[:1000], *collected])
        recs.learn([*events[1000:], click("guest", items[1]), merge("guest", "account"), forget(users[-1]), {}])
        impression, ignored = show("buyer", ["sku-001"], id="seen"), show("reader", ids(recs.trending()), 0, "top")
        recs.learn([impression, click("buyer", "sku-001", 1), buy("buyer", "sku-001", 2, value=20), *[ignored] * 8])
        with patch("stream_recs.engine.compaction.is_due", return_value=False):
            again = [click("collector", "sku-002"), rate(users[1], items[2], 2)]
            recs.learn([*again, listing(deleted, deleted=True)])
        redis, keys, head = recs.store.redis, recs.store.keys, current_head(recs.store)
        assert redis.hexists(keys.older_profiles, "collector")
        assert all((0 < head.snapshot < head.commit, head.co_rated, head.logged_records))
        saved = {
            "keys": {key.decode().removeprefix("n:"): redis.dump(key) for key in redis.scan_iter()},
            "users": users,
            "items": items,
            "answers": answers(recs, users, items),
            "list": ids(recs.recommend(users[0])),
            "duplicate": events[0],
            "deleted": deleted,
            "impression": impression,
            "records": json.loads(redis.hget(keys.now, "records")),
        }
    (SAVED / f"{layout.FORMAT}.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(saved)))


if __name__ == "__main__":
    save()
