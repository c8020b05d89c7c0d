"""Redis users with few rights."""

import re
from pathlib import Path

import pytest

from stream_recs import Incompatible, Recommender
from stream_recs.engine.metrics import WriterMetrics
from stream_recs.shop import Shop
from stream_recs.store import item_details
from stream_recs.store.samples import sample_users
from stream_recs.web.overview import read_overview

from .scenes import START, chart, click, forget, ids, listing, merge, rate, show

MANUAL = Path(__file__).parents[2] / "docs" / "redis.md"
LEAST = re.search(r"^ACL SETUSER stream-recs (.*?)^```", MANUAL.read_text(), re.DOTALL | re.MULTILINE)[1]


def url_with(server, rights):
    server.client.execute_command("ACL", "SETUSER", "limited", *rights.split())
    return server.url.replace("//", "//limited:PASSWORD@").replace("/0", "/1")


@pytest.mark.parametrize("rights", [LEAST, "on >PASSWORD ~recs ~recs:* +@all -@dangerous"], ids=["least", "usual"])
def test_the_documented_rights_are_enough(server, monkeypatch, caplog, rights):
    monkeypatch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_BYTES", -(10**9))
    shop, url = Shop(), url_with(server, rights)
    events = list(shop.events(2000, end=START))
    user, item = next((event["user"], event["item"]) for event in events if "rating" in event)
    with Recommender(url, retention_days=1) as recs:
        recs.learn([*shop.catalogue(), *events, {"user": "g"}, listing("gone", expires=START), click("g", item)])
        recs.learn([merge("g", "u", 1), forget("u", 2)])
        WriterMetrics(recs.engine, "test").refreshed()
    with Recommender(url) as recs:
        assert recs.recommend(user, tags=next(iter(shop.catalogue()))["tags"])
        assert all((recs.recommend(user, model="lfm"), recs.similar(item), recs.popular(), recs.history(user)))
        recs.learn([rate("twin", item, 3), show(user, [item], id="once")])
        assert all((recs.outcomes(), recs.outcomes_by_day()))
        assert all((recs.similar_users(user, metric="euclidean"), sample_users(recs.store, 1), recs.stats().users))
        assert item_details.read(recs.store, [item])
        assert read_overview(recs, engine_is_failing=False).trouble is None
    assert {denied["object"] for denied in server.client.acl_log()} - {"client|setinfo"} == {"info"}
    assert "make sure it is noeviction" in caplog.text


@pytest.mark.parametrize(
    ("rights", "named"),
    [
        ("resetkeys ~recs:*", "the keys ~recs and ~recs:\\*"),
        ("resetkeys ~recs ~recs:read:*", "the keys ~recs and ~recs:\\*"),
        *((f"-{command}", re.escape(f"'{command}'")) for command in ("function|load", "xadd", "watch", "eval_ro")),
        ("-zrange", "zrange|this command"),  # Redis 7.0 does not say which command a function was refused
    ],
)
def test_a_missing_right_is_named(server, rights, named):
    url = url_with(server, f"{LEAST} {rights}")
    with pytest.raises(Incompatible, match=f"lacks a right.*({named})"), Recommender(url) as recs:  # noqa: PT012
        recs.learn(chart("AB"))
        ids(recs.trending(5))
