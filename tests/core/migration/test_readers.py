"""Lookups and other readers work before, during and after a migration."""

import pytest
from click.testing import CliRunner

from stream_recs import Incompatible, Recommender
from stream_recs.cli import main
from stream_recs.store import library
from stream_recs.store.head import current_head
from tests.core.answers import answers
from tests.core.scenes import chart, click, contents, crowd, ids, listing, visit

from .comparing import is_migrated, migrate
from .front_end import looking_up, read_only_url
from .traffic import ITEMS, LATER


def test_lookups_answer_throughout(scene, server, old):
    url, old_reader = read_only_url(server), old.open(server.url)
    assert server.client.fcall_ro("recs_version", 0) == 1
    with looking_up(url), Recommender(server.url) as recs:
        assert server.client.fcall_ro("recs_version", 0) == library.VERSION
        with Recommender(url) as front_end:
            assert ids(front_end.recommend("critic", 9)) == ids(recs.recommend("critic", 9))
            recs.learn(LATER)
            assert is_migrated(recs)
            assert ids(front_end.recommend("critic", 9)) == ids(recs.recommend("critic", 9))
        assert [entry["item"] for entry in old_reader.ask("recommend", "critic")] == ids(recs.recommend("critic"))


def test_a_writer_that_may_not_replace_the_lookups_does_not_migrate(scene, server):
    server.client.execute_command("ACL SETUSER writer on >secret ~* +@all -function")
    with Recommender(server.url.replace("//", "//writer:secret@")) as recs:
        with pytest.raises(Incompatible, match="lacks a right"):
            recs.learn([click("u", "A")])
        assert current_head(recs.store).format == 1
        assert recs.trending()


def test_a_read_only_client_may_be_upgraded_before_any_writer(scene, server):
    with Recommender(read_only_url(server)) as front_end:
        assert ids(front_end.recommend("critic", 9)) == [each["item"] for each in scene.before["cached"]["for critic"]]


def test_an_old_writer_goes_on_in_another_namespace(scene, server, old):
    migrate(server.url)
    neighbour = old.open(server.url, namespace="other")
    neighbour.learn(chart("ABC"))
    with Recommender(server.url, namespace="other") as reader:
        for events in (visit("u", "AB", 1), [*crowd("D", 20, 5), listing("C", hidden=True)]):
            neighbour.learn(events)
            found, expected = answers(reader, ["u"], ["A"]), neighbour.answers(["u"], ["A"])
            assert (found["exact"], found["cached"]) == (expected["exact"], expected["cached"])
        assert ids(reader.recommend("u")) == ["D"]
        assert current_head(reader.store).format == 1
    assert server.client.fcall_ro("recs_version", 0) == library.VERSION


def test_commands_that_read_do_not_migrate(scene, server, tmp_path):
    commands = [
        *(["recommend", "critic"], ["recommend", "critic", "--model", "lfm"], ["trending"], ["status"]),
        *(["similar", ITEMS[0], "--metric", "pearson"], ["dead-letters", "list"], ["dump", str(tmp_path / "backup")]),
    ]
    with Recommender(server.url) as recs:
        stored = contents(recs)
        for command in commands:
            result = CliRunner().invoke(main, [*command, "--redis-url", server.url])
            assert result.exit_code == 0, result.output
            assert contents(recs) == stored, command
