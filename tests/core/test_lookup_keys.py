"""Which key a lookup must be called with, when a namespace has shards."""

import asyncio
import json
import random
import re
from binascii import crc_hqx
from collections import Counter
from contextlib import ExitStack, aclosing
from zlib import crc32

import pytest
import redis

from stream_recs import BadInput, Recommender
from stream_recs.store.layout import SHARD_TAG
from stream_recs.store.pipeline import Pipeline
from tests.core.scenes import chart, click, ids

SHARDS = 5


@pytest.fixture
def store(open_recs):
    """Five shards that have nothing but their number."""
    store = open_recs(shards=SHARDS).store
    for part in store.parts:
        part.redis.hset(part.keys.now, mapping={"format": 2, "shards": SHARDS})
    return store


def key_of(store, user):
    return f"{store.settings.namespace}:read:{{shard{crc32(user.encode()) % SHARDS}:v4}}"


def calls_that_name(user):
    option = json.dumps({"user": user})
    return [
        ("recs_for_user", user, 5),
        ("recs_for_user", user, 0, '{"placement": "home"}'),
        ("recs_for_items", '["a"]', 5, option),
        ("recs_similar", "a", 5, option),
        ("recs_trending", 5, option),
        ("recs_popular", 5, option),
        ("recs_sift", "", 5, option),
        ("recs_for_list", "blend", bytes(10), 5, "{}", user),
        ("recs_page", json.dumps({"user": user, "shelves": []})),
        ("recs_page", json.dumps({"shelves": [{"list": "trending", "user": user}]})),
    ]


def test_a_lookup_that_names_a_user_works_on_their_shard_and_elsewhere_names_its_key(store):
    right = key_of(store, "Zoë")
    for function, *arguments in calls_that_name("Zoë"):
        assert store.lookup(function, *arguments, user="Zoë") == store.redis.fcall_ro(function, 1, right, *arguments)
        for key in {part.keys.lookup for part in store.parts} - {right}:
            with pytest.raises(redis.ResponseError, match=f"has 5 shards, and the key .* is {re.escape(right)}$"):
                store.redis.fcall_ro(function, 1, key, *arguments)


def test_lua_and_python_put_every_user_in_the_same_shard(store):
    rng = random.Random(0)
    for _ in range(200):
        user = "".join(rng.choices("ab7{}:\0\x7f é日🙂", k=rng.randint(1, 60)))
        assert store.shard_of(user).keys.lookup == key_of(store, user)
        assert json.loads(store.lookup("recs_for_user", user, 1, user=user))["items"] == []


def test_a_lookup_with_no_user_works_on_every_part(store):
    assert {part.lookup("recs_trending", 3) for part in store.parts} == {b'{"items":[],"as_of":0}'}


def test_the_key_of_a_shard_that_does_not_exist_is_refused(store, recs):
    namespace = store.settings.namespace
    with pytest.raises(redis.ResponseError, match=r"has 5 shards, and the key of the last is .*shard4"):
        store.redis.fcall_ro("recs_trending", 1, f"{namespace}:read:{SHARD_TAG % 5}", 1)
    for tag in ("{3}", "{shard03:v4}", "{shard3:v4}:lists", "{shard3}"):
        with pytest.raises(redis.ResponseError, match="the one key is the namespace"):
            store.redis.fcall_ro("recs_trending", 1, f"{namespace}:read:{tag}", 1)
    recs.learn([{"user": "u", "item": "a"}])
    with pytest.raises(redis.ResponseError, match=f"has one shard, and its key is {recs.settings.namespace}$"):
        recs.store.redis.fcall_ro("recs_for_user", 1, f"{recs.settings.namespace}:read:{SHARD_TAG % 0}", "u", 1)


def test_python_picks_the_key_for_every_list(open_recs):
    recs = open_recs(shards=SHARDS)
    recs.learn([*chart("ABC"), *(click(user, "A") for user in "uvwxyz")])
    for user in "uvwxyz":
        shelf = {"list": "trending", "user": user}
        lists = [recs.recommend(user), recs.recommend(user, model="popular"), recs.trending(user=user)]
        lists += [recs.popular(user=user), recs.popular(300, user=user), *recs.page(None, [shelf])]
        lists += recs.page(user, [{"list": "for_you"}])
        assert list(map(ids, lists)) == [["B", "C"]] * 7
        assert ids(recs.similar("B", user=user)) == ["C"]
    with pytest.raises(BadInput, match="shelf 2: wrong key"):
        recs.page(None, [{"list": "for_you", "user": user} for user in "uv"])


def test_a_reader_that_was_there_before_the_first_write_finds_the_shards(redis_url, namespace, monkeypatch):
    async def look_up(pipeline):
        async with aclosing(pipeline):
            return await pipeline.lookup("recs_for_user", "u", 10, user="u")

    with ExitStack() as stack:
        reader, other, writer = (
            stack.enter_context(Recommender(redis_url, namespace=namespace, shards=shards))
            for shards in (None, None, SHARDS)
        )
        send = reader.store.redis.execute_command

        def write_just_before_the_lookup(*command, **options):
            if command[:4] == ("FCALL_RO", "recs_for_user", 1, namespace):
                writer.learn([*chart("AB"), click("u", "A")])
            return send(*command, **options)

        monkeypatch.setattr(reader.store.redis, "execute_command", write_just_before_the_lookup)
        assert ids(reader.recommend("u")) == ["B"]
        assert asyncio.run(look_up(Pipeline(other.store))) == reader.store.lookup("recs_for_user", "u", 10, user="u")


def test_shards_spread_evenly_over_three_nodes():
    def node(tag):
        return crc_hqx(tag.strip("{}").encode(), 0) % 16384 * 3 // 16384

    for shards in (3, 4, 6, 8, 12, 16, 32, 64):
        assert max(Counter(node(SHARD_TAG % k) for k in range(shards)).values()) == -(-shards // 3)
    assert set(Counter(map(node, ["recs", *(SHARD_TAG % k for k in range(8))])).values()) == {3}
