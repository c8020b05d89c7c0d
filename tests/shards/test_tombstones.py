"""Tombstones are copied between namespaces of any numbers of shards."""

import pytest
from click.testing import CliRunner

from stream_recs import Recommender
from stream_recs.cli import main
from tests.core.scenes import click, contents, forget, scores

FORGOTTEN = [f"mustermann {k}" for k in range(12)]
LOG = [*(click(user, "A") for user in FORGOTTEN), {"user": FORGOTTEN[0]}, click("stays", "A")]


@pytest.mark.parametrize("copied", ["first", "last"])
def test_a_chain_of_copies_holds_nothing_of_the_forgotten(redis_url, namespace, copied):
    old = f"{namespace}-old"
    with Recommender(redis_url, namespace=old, shards=4) as recs:
        recs.learn([*LOG, *(forget(user, 10) for user in FORGOTTEN)])
    for shards in (3, 1, 2):
        new = f"{namespace}-{shards}"
        copy = ["copy-tombstones", new, "--namespace", old, "--redis-url", redis_url, "--shards", str(shards)]
        with Recommender(redis_url, namespace=new, shards=shards) as recs:
            if copied == "last":
                recs.learn(LOG)
            said = CliRunner().invoke(main, copy).output
            if copied == "first":
                assert f"has the {len(FORGOTTEN)} tombstones" in said
                recs.learn(event for event in LOG if "item" in event)
            assert "mustermann" not in repr(contents(recs))
            assert scores(recs.popular()) == {"A": 1}
        old = new


@pytest.mark.parametrize(("flags", "settings"), [(["--shards", "3"], {}), ([], {"shards": 3})])
def test_either_the_copy_or_the_first_writer_may_give_the_shards(redis_url, namespace, flags, settings):
    with Recommender(redis_url, namespace=f"{namespace}-old") as old:
        old.learn(forget(user, 10) for user in FORGOTTEN)
    copy = ["copy-tombstones", namespace, "--namespace", f"{namespace}-old", "--redis-url", redis_url, *flags]
    assert CliRunner().invoke(main, copy).exit_code == 0
    with Recommender(redis_url, namespace=namespace, **settings) as new:
        new.learn(LOG)
        assert (len(new.store.shards), new.stats().users) == (3, 1)
