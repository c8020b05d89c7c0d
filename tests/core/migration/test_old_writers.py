"""A writer of the old release can do no harm once the migration has begun."""

from contextlib import suppress
from functools import partial

import pytest

from stream_recs import Recommender
from stream_recs.store import layout
from stream_recs.store.transaction import Transaction
from tests.core.release_1 import OldError
from tests.core.scenes import click, rate

from .comparing import assert_goes_on_as_if_undisturbed, fresh_answers, state
from .traffic import ITEMS, LATER

REFUSAL = f"Incompatible: namespace 'recs' is stored in format {layout.FORMAT}, .* upgrade stream-recs"


@pytest.mark.parametrize("first_write", [[], [click("u", "i")]], ids=["refresh", "commit"])
def test_an_open_old_writer_is_refused_whatever_it_tries(scene, server, old, first_write):
    busy, idle, unused = (old.open(server.url) for _ in range(3))
    busy.commit([rate("reader 0", ITEMS[0], 1)])
    idle.answers([], [])  # so that it has the models
    with Recommender(server.url) as recs:
        recs.learn(first_write)
        stored = state(recs)
        attempts = [
            *(partial(writer.learn, LATER) for writer in (busy, idle, unused)),
            *(busy.refresh, idle.refresh, idle.begin_compaction, partial(busy.load, str(scene.file))),
            partial(old.open, server.url),
        ]
        for attempt in attempts:
            with pytest.raises(OldError, match=REFUSAL):
                attempt()
            assert state(recs) == stored


@pytest.mark.parametrize("work", ["load", "refresh", "begin_compaction", "save_snapshot"])
def test_an_old_writer_in_mid_transaction_writes_nothing(scene, server, old, work):
    writer = old.open(server.url)
    writer.answers([], [])  # so that it has the models
    writer.pause_in(work, *[str(scene.file)] * (work == "load"))
    server.client.rpush("recs:turn", b"")  # spares the wait for a writer that keeps its turn
    with Recommender(server.url) as recs:
        recs.engine.commit(recs.engine.batch())
        stored = state(recs)
        with suppress(OldError):  # a refresh tries again by itself, and maintenance is left for the next
            writer.resume()
        with pytest.raises(OldError, match=REFUSAL):
            writer.refresh()
        assert state(recs) == stored
    assert_goes_on_as_if_undisturbed(scene, server)


def test_an_old_commit_that_overtakes_the_migration_is_counted_once(scene, server, old, monkeypatch):
    writer, finish, overtakers = old.open(server.url), Transaction.finish, [str(scene.file)]

    def finish_late(transaction):
        while overtakers:
            writer.load(overtakers.pop())
        finish(transaction)

    monkeypatch.setattr(Transaction, "finish", finish_late)
    with Recommender(server.url) as recs:
        recs.learn(LATER)
        assert recs.engine.setbacks.conflicts == 1
    assert fresh_answers(server.url)["exact"] == scene.later["exact"]
