"""All that a namespace of format 1 holds is still there after the upgrade."""

import pytest
from click.testing import CliRunner

from stream_recs import Recommender
from stream_recs.cli import main
from stream_recs.store import profiles
from stream_recs.store.head import current_head
from tests.core.answers import answers
from tests.core.scenes import DAY, click, forget, ids, listing, merge

from .comparing import AFTER_MORE_EVENTS, SCENES, assert_models_agree, fresh_answers, migrate, state, without_reasons
from .traffic import CATALOGUE, EXPIRED, FILE, HIDDEN, ITEMS, LATER, PRODUCTS, SETTINGS, USERS


@pytest.mark.parametrize("scene", SCENES, indirect=True)
def test_nothing_is_lost(scene, server, without_descriptions):
    with Recommender(server.url) as recs:
        head, stored = current_head(recs.store), state(recs)
        assert (head.format, head.snapshot > 0, head.snapshot < head.commit, head.compacting > 0) == {
            "a snapshot": (1, True, False, True),
            "a snapshot and a journal": (1, True, True, True),
            "a journal": (1, False, True, False),
        }[scene.name]
        assert all((head.co_rated, head.logged_records, recs.store.redis.hlen(recs.store.keys.stale_lists)))

        found = answers(recs, USERS, ITEMS)
        assert state(recs) == stored
        with recs.engine.replica() as replica:
            assert None in replica.registry.names, "no item was retired"
            assert replica.models.rows.end < len(replica.registry.names) - 100, "no row was reused"
            assert replica.models.state.pearson["score"].any()
    assert found["exact"] == scene.before["exact"]
    assert without_reasons(found["cached"]) == without_reasons(scene.before["cached"])
    assert_models_agree(found, scene.before, SCENES[scene.name])

    migrate(server.url)
    found = fresh_answers(server.url)
    assert found["exact"] == scene.before["exact"]
    assert_models_agree(found, scene.refreshed, SCENES[scene.name])
    assert not server.client.exists("recs:owed")
    assert any(entry.get("because") for entry in found["cached"]["for waiting"])

    loaded = CliRunner().invoke(main, ["load", str(scene.file), "--redis-url", server.url])
    assert f"resuming with {len(FILE) // 2} of its {len(FILE)} rows" in loaded.output
    with Recommender(server.url) as recs:
        assert recs.learn(LATER).ignored == [0, 1, 2]
        assert set(profiles.read(recs.store, USERS).older) == {"critic", "collector"}
    found = fresh_answers(server.url)
    assert found["exact"] == scene.later["exact"]
    assert_models_agree(found, scene.later, AFTER_MORE_EVENTS)


@pytest.mark.parametrize("scene", ["a snapshot"], indirect=True)
def test_a_snapshot_gives_the_same_factors_and_pairs(scene, server):
    found, expected = fresh_answers(server.url)["learned"], scene.before["learned"]
    for user, entries in expected["lfm"].items():
        assert found["lfm"][user] == [each | {"score": pytest.approx(each["score"], rel=0.01)} for each in entries]
    for item in ITEMS:
        own, old = (
            {each["item"]: each["support"] for each in lists["neighbours"][item]} for lists in (found, expected)
        )
        assert own == old


@pytest.mark.parametrize("scene", SCENES, indirect=True)
def test_the_old_catalogue_describes_its_items(scene, server):
    with Recommender(server.url) as recs:
        recs.learn([listing("copy", 1, title=CATALOGUE[5]["title"])])
        assert ids(recs.similar("copy", 1, new_items=False)) == [PRODUCTS[5]]


def test_filters_find_the_old_items_before_and_after_the_migration(scene, server):
    def found(recs):
        coffee = recs.trending(200, tags=["coffee"], not_tags=["budget"])
        return set(ids(coffee)), set(ids(recs.popular(200, all_tags=["premium", "pets"])))

    with Recommender(server.url) as recs:
        before = found(recs)
        assert not server.client.hexists(recs.store.keys.now, "blocks")
        recs.learn([])
        assert server.client.hexists(recs.store.keys.now, "blocks")
        assert found(recs) == before
        recs.learn([listing(each["item"], 9, attributes={"k": k}) for k, each in enumerate(CATALOGUE)])
        late = {each["item"] for each in CATALOGUE[-100:] if "budget" not in each["tags"]} - {HIDDEN, EXPIRED}
        asked = {"where": {"k": {"gte": len(CATALOGUE) - 100}}, "not_tags": ["budget"], "max_per": {}}
        assert set(ids(recs.trending(200, **asked))) == late


def test_a_long_history_stays_out_of_the_lists_when_it_is_split(scene, server):
    with Recommender(server.url) as recs:
        seen = {each.item for each in recs.history("critic")}
        assert len(seen) > 256
        recs.learn([click("critic", "late-1", 1)])
        assert server.client.hexists(recs.store.keys.older_profiles, "critic")
        assert not seen & set(ids(recs.recommend("critic", 100)))


def test_old_purchases_dislikes_and_links_follow_todays_rules(old, server):
    events = [click("u", "A", 0, "purchase", id="taken"), click("u", "B", 5, "dislike"), merge("cookie", "u", 6)]
    old.open(server.url, kind_weights={"refund": 0.1, "impression": 0.01}).learn(events)
    with Recommender(server.url) as recs:
        recs.learn([click("u", "A", 9, "refund"), click("u", "B", 4, "like"), click("cookie", "ring", DAY)])
        recs.learn([merge("cookie", "v", DAY + 1)])
        assert [(each.item, each.bought, each.disliked) for each in recs.history("u")] == [
            ("B", False, True),
            ("A", False, False),
        ]
        assert recs.learn([click("u", "C", 9, "impression")]).accepted == 1
        assert len(recs.history("u")) == 2
        assert recs.learn([forget("nobody") | {"id": "taken"}]).accepted == 1
        recs.learn([click("u", "B", 6, "like")])
        assert (recs.history("u")[0].disliked, ids(recs.history("v"))) == (False, ["ring"])


def test_the_settings_that_built_it_are_still_accepted(scene, server):
    for _ in ("before", "after"):
        with Recommender(server.url, **SETTINGS) as recs:
            assert recs.learn([click("u", "i", kind="share")]).accepted == 1


def test_a_dump_from_before_the_migration_is_a_way_back(scene, server, old, tmp_path):
    file, where = str(tmp_path / "backup"), ["--redis-url", server.url]
    assert CliRunner().invoke(main, ["dump", file, *where]).exit_code == 0
    migrate(server.url)
    server.client.flushdb()
    assert CliRunner().invoke(main, ["restore", file, *where]).exit_code == 0
    writer = old.open(server.url)
    found = writer.answers(USERS, ITEMS)
    assert (found["exact"], found["weights"]) == (scene.before["exact"], scene.before["weights"])
    assert without_reasons(found["cached"]) == without_reasons(scene.before["cached"])
    for kind, lists in scene.before["learned"].items():
        assert without_reasons(found["learned"][kind]) == without_reasons(lists)
    writer.load(str(scene.file))
    writer.learn(LATER)
    assert writer.answers(USERS, ITEMS)["exact"] == scene.later["exact"]
