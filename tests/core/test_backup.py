"""`dump` and `restore`."""

import gzip
import hashlib
import os
import re
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, islice
from pathlib import Path

import msgspec
import pytest
import redis

from stream_recs import BadInput, Incompatible, Recommender, Unavailable
from stream_recs.engine.restoring import restore
from stream_recs.settings import read_settings
from stream_recs.shop import Shop
from stream_recs.store import heartbeats, layout, snapshots
from stream_recs.store.backup import file, values
from stream_recs.store.backup.dump import dump
from stream_recs.store.connection import Store
from stream_recs.store.offsets import Span, stored_offsets
from stream_recs.store.server import throwaway_server
from tests.kafka.servers import wait_until

from .scenes import START, click, contents, forget, ids, merge
from .test_format import SAVED, answers
from .test_rights import LEAST, url_with

MANUAL = Path(__file__).parents[2] / "docs" / "backup.md"
MORE_RIGHTS = re.search(r"^ACL SETUSER stream-recs (.*)", MANUAL.read_text(), re.MULTILINE)[1]
TOPIC = "kafka:old.clicks:id:0"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recs.dump"


@pytest.fixture
def source(redis_url, namespace, monkeypatch):
    """A namespace with a snapshot, a journal, a merge, a tombstone, a dead letter and an offset."""
    shop = Shop()
    with Recommender(redis_url, namespace=namespace) as recs:
        with monkeypatch.context() as patch:
            patch.setattr("stream_recs.engine.saving.SNAPSHOT_AFTER_COMMITS", 0)
            recs.learn([*shop.catalogue(), *shop.events(1500, end=START)])
        recs.learn([click("guest", "a"), merge("guest", "account", 1), click("gone", "a"), forget("gone", 5), {}])
        commit(recs, 0)
        recs.engine.refresh()
        yield recs


@pytest.fixture
def dumped(source, path):
    dump(source.store, path)
    return path


@pytest.fixture
def target(redis_url, namespace):
    return read_settings(redis_url=redis_url, namespace=f"{namespace}-new")


def commit(recs, offset, topic=TOPIC):
    """One click by a new user, as a worker would commit it."""
    batch = recs.engine.batch()
    batch.add(click(f"{topic} at {offset}", "a", 10), "test")
    batch.spans[topic] = Span(offset or None, offset + 1)
    recs.engine.commit(batch)


def opened(settings):
    return Recommender(settings.redis_url, namespace=settings.namespace)


def state(recs):
    """Each key's value, by its name within the namespace."""
    found = {key.decode().partition(":")[2]: value for key, value in contents(recs).items()}
    return {key: value for key, value in found.items() if key not in ("turn", "forgotten:ancestors")}


def keys_of(settings):
    with redis.Redis.from_url(settings.redis_url) as client:
        return client.keys(f"{settings.namespace}:*")


def midway(monkeypatch, action, after=5):
    """Do something once, when a dump has read or a restore has taken a few pages."""
    size, calls = values.Page.size, count()

    def counted(page):
        if next(calls) == after:
            action()
        return size(page)

    monkeypatch.setattr(values.Page, "size", counted)


def command(settings, *arguments, prelude=""):
    program = f"{prelude}\nfrom stream_recs.cli import main\nmain()"
    flags = ["--redis-url", settings.redis_url, "--namespace", settings.namespace]
    return subprocess.run([sys.executable, "-c", program, *arguments, *flags], capture_output=True, text=True)


def signalled_at(number, name):
    """A prelude after which the command sends itself a signal at one of its pages."""
    return f"""
import itertools, signal
from stream_recs.store.backup import values
size, calls, values.PAGE_BYTES = values.Page.size, itertools.count(), 1
values.Page.size = lambda page: next(calls) == {number} and signal.raise_signal(signal.{name}) or size(page)
"""


def test_a_restored_namespace_equals_the_dumped_one_and_learns_on(source, dumped, target):
    restore(target, dumped)
    with opened(target) as copy:
        assert state(copy) == state(source)
        assert {"snapshot", "journal", "dead-letters", "offsets", "forgotten"} <= state(copy).keys()
        for recs in (source, copy):
            commit(recs, 1)
            recs.learn([click("guest", "b", 20)])
        assert ids(copy.history("account")) == ["b", "a"]
        assert copy.recommend("account", model="lfm") == source.recommend("account", model="lfm") != []


@pytest.mark.parametrize("page_bytes", [1, values.PAGE_BYTES])
def test_any_key_goes_to_valkey_and_back(source, path, valkey, only_on_path, target, monkeypatch, page_bytes):
    monkeypatch.setattr(values, "PAGE_BYTES", page_bytes)
    client, new = source.store.redis, f"{source.settings.namespace}:new ü*:"
    members = [b"\xff\x00%d" % k for k in range(1500)]
    client.set(new + "string", b"\x00\xff")
    client.set(new + "empty", b"")
    client.hset(new + "hash", mapping=dict.fromkeys(members, b""))
    client.sadd(new + "set", *members)
    client.zadd(
        new + "zset", {name: k / 7e20 for k, name in enumerate(members)} | {"low": "-inf", "big": 2.0**63 + 2048}
    )
    client.rpush(new + "list", *members[:100], *members[:27])
    for member in members[:127]:
        client.xadd(new + "stream", {"z": member, "a": ""})
    dump(source.store, path)
    only_on_path(valkey)
    with throwaway_server() as url:
        restore(read_settings(redis_url=url), path)
        with Recommender(url) as there:
            assert there.store.redis.info("server")["server_name"] == "valkey"
            assert there.recommend("account") == source.recommend("account") != []
            dump(there.store, path)
    restore(target, path)
    with opened(target) as back:
        assert state(back) == state(source)


def test_large_values_are_read_a_few_at_a_time(source, path):
    client, prefix = source.store.redis, source.settings.namespace
    client.rpush(f"{prefix}:large-list", *[bytes(100_000)] * 100)
    client.hset(f"{prefix}:large-hash", mapping=dict.fromkeys(range(100), bytes(100_000)))
    dump(source.store, path)
    with file.opened(path) as reader:
        sizes = [page.size() for page in reader.pages() if page.key.startswith(b"large")]
    assert sum(sizes) > 20_000_000
    # A scan returns whole buckets, whatever its COUNT. Valkey's have six fields on average, and by chance over twenty.
    assert max(sizes) < 3_500_000


def test_what_is_transient_and_what_is_another_namespaces_is_left_out(source, path, target):
    before = state(source)
    heartbeats.beat(source.store, "worker")
    snapshots.Upload(source.store).send([(b"chunk", 5)])
    assert len(state(source)) == len(before) + 3
    source.store.redis.set(f"{source.settings.namespace}2:key", "")
    dump(source.store, path)
    restore(target, path)
    with opened(target) as copy:
        assert state(copy) == before


@pytest.mark.parametrize("version", range(1, layout.FORMAT + 1))
def test_every_released_format_is_dumped_as_it_is_and_opens_after_a_restore(
    redis_url, namespace, path, target, version
):
    saved = msgspec.msgpack.decode(gzip.decompress((SAVED / f"{version}.msgpack.gz").read_bytes()))
    with closing(Store(read_settings(redis_url=redis_url, namespace=namespace))) as store:
        for key, payload in saved["keys"].items():
            store.redis.restore(f"{namespace}:{key}", 0, payload)
        assert dump(store, path).header.format == version
    restore(target, path)
    with opened(target) as recs:
        assert (
            ids(recs.recommend(saved["users"][0], 9)) == saved["list"][:9]
        )  # format 1 showed a new item in tenth place
        assert answers(recs, saved["users"], saved["items"]) == saved["answers"]
        assert recs.learn([saved["duplicate"]]).ignored == [0]


def test_forgotten_users_stay_out_through_two_renamings(dumped, target):
    restore(target, dumped)
    with opened(target) as second:
        second.learn([forget("gone too", 5)])
        dump(second.store, dumped)
    third = target.model_copy(update={"namespace": f"{target.namespace}er"})
    restore(third, dumped)
    with opened(third) as recs:
        assert recs.learn([click("gone", "a", 1), click("gone too", "a", 1), click("stays", "a", 1)]).ignored == [0, 1]


def test_a_dump_beside_busy_writers_is_of_one_commit(source, path, target):
    stop, topics, before = threading.Event(), ["one", "two"], source.stats()

    def write(topic):
        with opened(source.settings) as recs:
            for offset in count():
                commit(recs, offset, topic)
                recs.engine.refresh()
                if stop.is_set():
                    return

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, topic) for topic in topics]
        try:
            wait_until(lambda: len(stored_offsets(source.store, topics)) == 2, "both write")
            header = dump(source.store, path).header
            wait_until(lambda: source.stats().events > header.events, "they go on")
        finally:
            stop.set()
    assert [writer.exception() for writer in writers] == [None, None]
    restore(target, path)
    with opened(target) as copy:
        offsets, stats = stored_offsets(copy.store, topics), copy.stats()
        assert stats.events == header.events == before.events + sum(offsets.values())
        assert stats.users == before.users + sum(offsets.values())
        commit(copy, offsets["one"], "one")


def test_a_dump_that_is_overtaken_starts_again(source, path, target, monkeypatch):
    def lose_the_lease():
        source.store.redis.delete(source.store.keys.turn_holder)
        source.learn([click("late", "new item", 30)])

    midway(monkeypatch, lose_the_lease, after=40)
    dump(source.store, path)
    restore(target, path)
    with opened(target) as copy:
        assert copy.history("late")
        assert state(copy) == state(source)


def test_the_file_is_private_and_a_failed_dump_leaves_the_last_one(source, dumped):
    assert stat.S_IMODE(dumped.stat().st_mode) == 0o600
    last = dumped.read_bytes()
    assert command(source.settings, "dump", dumped, prelude=signalled_at(20, "SIGTERM")).returncode == 1
    assert (list(dumped.parent.iterdir()), dumped.read_bytes()) == ([dumped], last)


def test_writers_go_on_after_a_dump_is_killed(source, path):
    assert command(source.settings, "dump", path, prelude=signalled_at(20, "SIGKILL")).returncode == -signal.SIGKILL
    assert not path.exists()
    assert source.learn([click("next", "a", 30)]).accepted == 1


def test_a_dump_refuses_an_empty_namespace_and_an_unfit_path(source, path, target):
    with opened(target) as empty, pytest.raises(BadInput, match="has no data"):
        dump(empty.store, path)
    assert (keys_of(target), list(path.parent.iterdir())) == ([], [])
    with pytest.raises(BadInput, match=r"cannot write.*No such file"):
        dump(source.store, path / "below")
    path.write_text("user,item\n")
    os.mkfifo(pipe := path.with_name("pipe"))
    for precious in (path, pipe):
        with pytest.raises(BadInput, match="is not a dump, so it is not replaced"):
            dump(source.store, precious)
    assert path.read_text() == "user,item\n"


def test_an_unfit_file_is_refused_and_changes_nothing(dumped, target):
    whole = dumped.read_bytes()
    body, middle = whole[:-32], len(whole) // 2

    def signed(content):
        return content + hashlib.sha256(content).digest()

    for content, reason in [
        (b"", "not a file that"),
        (b"REDIS0010" + whole, "not a file that"),
        *((whole[:length], "cut short or damaged") for length in (19, 40, middle, -32, -1)),
        (whole + b"\n", "cut short or damaged"),
        (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "cut short or damaged"),
        (whole.replace(b'"namespace":"t', b'"namespace":"u', 1), "cut short or damaged"),
        (signed(body[:middle]), "cut short or damaged"),
        (signed(body.replace(b"dump 1\n", b"dump 3\n", 1)), "newer release: upgrade"),
        (signed(re.sub(rb'"format":\d+', b'"format":99', body, count=1)), "holds format 99.*upgrade"),
    ]:
        dumped.write_bytes(content)
        with pytest.raises((BadInput, Incompatible), match=reason):
            restore(target, dumped)
    with pytest.raises(BadInput, match=r"cannot read.*No such file"):
        restore(target, dumped.with_name("missing"))
    assert not keys_of(target)


def test_a_namespace_with_data_is_refused(source, dumped, target):
    with opened(target) as other:
        other.store.redis.hset(other.store.keys.forgotten, "only a tombstone", 1)
        for recs in (source, other):
            before = contents(recs)
            with pytest.raises(Incompatible, match="already has data"):
                restore(recs.settings, dumped)
            assert contents(recs) == before


def test_a_killed_restore_keeps_everyone_out_and_can_be_run_again(source, dumped, target):
    with opened(target) as running:
        running.engine.start()
        running.engine.refresh()
        batch = running.engine.batch()
        batch.add(click("early", "a"), "test")
        with file.opened(dumped) as reader:
            last = len(list(reader.pages())) - 1
        for page in (0, last // 2, last):
            killed = command(target, "restore", dumped, prelude=signalled_at(page, "SIGKILL"))
            assert killed.returncode == -signal.SIGKILL, killed.stderr
            for use in (running.trending, lambda: opened(target), lambda: dump(running.store, dumped)):
                with pytest.raises(Incompatible, match="restore has not finished"):
                    use()
            with pytest.raises(Incompatible):
                running.engine.commit(batch)
        running.store.redis.set(f"{target.namespace}:from another dump", "")
        restore(target, dumped)
        assert state(running) == state(source)
        assert running.learn([click("next", "a", 30)]).accepted == 1
        assert running.stats().events == source.stats().events + 1


def test_of_two_restores_the_later_stands(source, dumped, target, monkeypatch):
    source.learn([click("late", "a", 30)])
    dump(source.store, later := dumped.with_name("later"))
    midway(monkeypatch, lambda: restore(target, later))
    with pytest.raises(Unavailable, match="another process wrote"):
        restore(target, dumped)
    with opened(target) as copy:
        assert state(copy) == state(source)


def test_a_restore_that_loses_its_connection_does_not_go_on_through_another(dumped, server, monkeypatch):
    settings = read_settings(redis_url=server.url)
    midway(monkeypatch, lambda: server.client.client_kill_filter(_type="normal"))
    with pytest.raises(Unavailable):
        restore(settings, dumped)
    with pytest.raises(Incompatible, match="restore has not finished"):
        opened(settings)


def test_a_restore_that_fills_redis_gives_the_memory_back(source, path, server):
    source.store.redis.rpush(f"{source.settings.namespace}:large", *[bytes(100_000)] * 100)
    dump(source.store, path)
    settings = read_settings(redis_url=server.url)
    server.client.config_set("maxmemory", "6mb")
    with pytest.raises(Unavailable, match="is full"):
        restore(settings, path)
    assert sorted(keys_of(settings)) == [b"recs:head", b"recs:read:now"]
    server.client.config_set("maxmemory", 0)
    restore(settings, path)
    with opened(settings) as copy:
        assert state(copy) == state(source)


def test_the_documented_rights_are_enough(source, dumped, server):
    with pytest.raises(Incompatible, match=r"lacks a right.*'scan'"):
        restore(read_settings(redis_url=url_with(server, f"{LEAST} -scan")), dumped)
    settings = read_settings(redis_url=url_with(server, f"{LEAST} {MORE_RIGHTS}"))
    restore(settings, dumped)
    with opened(settings) as recs:
        assert dump(recs.store, dumped).header.events == source.stats().events


def test_the_commands_say_what_they_did_and_which_topics_have_offsets(source, path, target, monkeypatch):
    interactions = f"with {source.stats().events:,} interactions"
    assert interactions in command(source.settings, "dump", path).stdout
    with path.open("rb") as lines:
        assert source.settings.namespace.encode() in b"".join(islice(lines, 2))
    said = command(target, "restore", path).stdout
    assert interactions in said
    assert "offsets in old.clicks" in said
    refused = command(target, "restore", path)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    monkeypatch.setenv("STREAM_RECS_CLICKS_TOPIC", "old.clicks")
    reader = target.model_copy(update={"namespace": f"{target.namespace}er"})
    assert command(reader, "restore", path).stdout.count("\n") == 1
