"""What is accepted as an event, what is not, and that a bad one costs its neighbours nothing."""

import json
import math
import random
import time
from datetime import UTC, datetime

import pytest

from stream_recs import BadInput, Event, ItemEvent
from stream_recs.ingest import bulk
from stream_recs.ingest.batch import Batch
from stream_recs.ingest.bulk import add_columns
from stream_recs.ingest.validators import COLUMN_FIELDS
from stream_recs.settings import Settings
from stream_recs.store import dead_letters

from .scenes import DAY, START, click, ids, listing, merge, rate, scores, visit

ODD_IDS = [
    *("0", "007", " 7", "7.0", "-1", "null", "false", "1e3", str(2**64 + 1)),
    *('"', "\\", "\t", "\n", "\0", "\x1b[2J", "\x7f", "\x80", "%s%d", "*", "{a}", "a:b", "a,b", '","score":9}'),
    *("é", "e\u0301", "\u2028", "\u202e", "\ufeff", "🛒", "x" * 256, "é" * 128),
]
GOOD = click("u", "A")
BAD = [
    ({"user": None}, "user: required"),
    ({"item": None}, "item: required"),
    *(({"user": value}, "user: must be") for value in ("", "x" * 257, "é" * 129, 7.5, True, ["u"], {}, "\ud800")),
    ({"kind": "clik"}, "kind: 'clik' is not one of"),
    ({"kind": "rating"}, "rating: required"),
    ({"kind": "merge"}, "into: required"),
    *(({"rating": value}, "rating: must be a finite") for value in (math.nan, math.inf, "NaN", "1,000", "", True, [4])),
    *(({"rating": value}, "is outside 0 to 5") for value in (-0.01, 5.01, 1e308)),
    *(
        ({"ts": value}, "ISO 8601")
        for value in ("05-10-2020 03:31", "10/5/20", "20201005", "", -1, math.nan, True, 1e21)
    ),
    ({"ts": "9999-12-31T00:00:00Z"}, "ts: "),
    ({"ts": time.time() + 2 * DAY}, "more than a day in the future"),
    ({"id": "x" * 257}, "id: must be"),
    ({"kind": "item", "tags": {"a": 1}}, "tags: "),
    ({"kind": "item", "tags": list(range(65))}, "at most 64"),
    ({"kind": "item", "title": "x" * 1025}, "at most 1024"),
    ({"kind": "item", "boost": -1}, "from 0 to 1000"),
    ({"kind": "item", "expires": "soon"}, "ISO 8601"),
]


def learn_messages(recs, messages, sent=None):
    batch = recs.engine.batch()
    for number, message in enumerate(messages):
        batch.add_json(message, f"message {number}", sent)
    (report,) = recs.engine.learn([batch])
    return report


def test_bad_events_become_dead_letters_and_their_neighbours_are_learned(recs):
    report = recs.learn([event for change, _ in BAD for event in (GOOD | change, GOOD)])
    assert (report.accepted, report.rejected) == (len(BAD), len(BAD))
    assert (recs.stats().events, recs.stats().rejected, recs.stats().users) == (len(BAD), len(BAD), 1)
    letters = reversed(dead_letters.latest(recs.store, 100))
    for number, ((_, reason), letter) in enumerate(zip(BAD, letters, strict=True)):
        assert reason in letter.reason
        assert letter.origin == f"learn()[{2 * number}]"


@pytest.mark.parametrize("seed", range(4))
def test_messages_in_bulk_give_the_same_batch_as_one_by_one(seed, monkeypatch):
    monkeypatch.setattr("time.time", lambda: START + 5 * DAY)
    dice = random.Random(seed)
    usual = [
        {},
        {"ts": None},
        {"ts": START + 60},
        {"id": 1},
        {"kind": "purchase", "value": 2, "id": 1},
        {"kind": "page"},
        {"kind": "impression"},
        {"kind": "impression", "items": ["a", 7], "placement": "home", "id": 1},
        {"kind": "Impressions", "item": None, "items": ["a"], "placement": None, "ts": None, "id": 2},
        {"items": [], "placement": ""},
    ]
    others = [
        {"ts": START + 2 * DAY},
        {"event_time": 1},
        {"kind": "merge", "into": "v"},
        {"quantity": -1},
        {"user": []},
        {"item": 2**70},
        {"item": 7.0},
        {"rating": math.nan},
        {"user": True},
        {"kind": "impression", "item": None},
        {"kind": "impression", "items": []},
        {"kind": "impression", "items": "a|b"},
        {"kind": "impression", "items": [""]},
        {"kind": "impression", "placement": ""},
        {"kind": "impression", "rating": 9},
        {"kind": "purchase", "value": 1e13},
    ]
    changes = [{}, *dice.choices(usual, k=100), *others, *dice.choices(usual, k=100)]
    messages = [json.dumps(GOOD | {"kind": "click", "ts": START} | change).encode() for change in changes]
    sent = [START + dice.choice([0, 100]) for _ in messages]
    single, in_bulk = (Batch(Settings(kind_aliases={"page": None})) for _ in range(2))
    for k, message in enumerate(messages):
        single.add_json(message, k, sent[k])
    assert bulk.add_messages(in_bulk, messages, range(len(messages)), sent)
    tables = "interactions", "impressions", "instructions", "rejects", "skipped"
    for part in (*tables, "identities", "impression_identities", "values"):
        assert getattr(in_bulk, part) == getattr(single, part)
        assert getattr(single, part)
    assert not bulk.add_messages(in_bulk, [*messages, b"[]"], range(len(messages) + 1), [*sent, START])
    assert len(in_bulk) == len(single)


def test_a_generator_may_reuse_its_dict(recs):
    event = dict(GOOD)
    recs.learn(event.update(item=k) or event for k in range(100))
    assert recs.stats().items == 100


def test_columns_give_the_same_batch_as_single_events(monkeypatch):
    now = time.time()
    monkeypatch.setattr("time.time", lambda: now)
    changes = [{"user": 7}, {"ts": None}, {"ts": START * 1000}, {"ts": now + 60}, {"id": 0}, {"kind": "share"}]
    changes += [{"kind": None, "rating": rating} for rating in (0, 1, "4.5", None)] + [{"item": id_} for id_ in ODD_IDS]
    in_bulk = [GOOD | change for change in changes]
    alone = [GOOD | change for change, _ in BAD] + [GOOD | {"kind": "unrate", "rating": 3}, merge("g", "u")]
    events = random.Random(0).sample(in_bulk + alone, len(in_bulk + alone))
    single, in_bulk, left = *(Batch(Settings(kind_weights={"share": 2})) for _ in range(2)), []

    def add_one(k):
        left.append(events[k])
        in_bulk.add(events[k], k)

    for k, event in enumerate(events):
        single.add(event, k)
    add_columns(in_bulk, {name: [event.get(name) for event in events] for name in COLUMN_FIELDS}, add_one)
    for part in ("interactions", "instructions", "identities", "rejects", "skipped"):
        assert getattr(in_bulk, part) == getattr(single, part)
    assert len(left) == len(alone)


def test_an_integer_is_the_same_id_as_its_digits(recs):
    recs.learn([click(id_, id_) for id_ in (7, "7", "007", 0, 2**64 + 1, str(2**64 + 1))])
    assert scores(recs.popular()) == {"7": 1, "007": 1, "0": 1, "18446744073709551617": 1}
    assert set(ids(recs.recommend(7, exclude=[0, 2**64 + 1]))) == {"007"}


def test_odd_text_survives_as_user_item_title_and_tag(recs):
    recs.learn(listing(text, title=text, tags=[text]) for text in ODD_IDS)
    recs.learn(event for text in ODD_IDS for event in (rate(text, text, 5), rate(text, "common", 4, at=1)))
    assert (recs.stats().users, recs.stats().items) == (len(ODD_IDS), len(ODD_IDS) + 1)
    for text in ODD_IDS:
        assert [(entry.item, entry.title) for entry in recs.trending(tags=[text])] == [(text, text)]
        assert ids(recs.history(text)) == ["common", text]
        assert set(ids(recs.recommend(text, 100))) == set(ODD_IDS) - {text}
        assert ("common", text) in [(entry.item, entry.because) for entry in recs.recommend_for_items([text], 5)]
    assert {like.user for like in recs.similar_users("0", 100, "euclidean")} == set(ODD_IDS) - {"0"}


@pytest.mark.parametrize(
    "ts",
    [
        *(START, START * 1000, str(START), f"{START}000", f"{START}.0", datetime.fromtimestamp(START, UTC)),
        *("2020-09-13T12:26:40Z", "2020-09-13 12:26:40", "2020-09-13T14:26:40.000+02:00"),
    ],
    ids=str,
)
def test_each_spelling_of_a_time(ts):
    assert Event(user="u", item="A", ts=ts).ts == START


def test_a_missing_time_is_the_records_or_else_now_and_a_fast_clock_is_clamped(recs):
    before = time.time()
    learn_messages(recs, [b'{"user": "u", "item": "sent"}'], sent=START)
    recs.learn([{"user": "u", "item": "now"}, {"user": "u", "item": "ahead", "ts": before + DAY - 600}])
    times = {touch.item: touch.ts for touch in recs.history("u")}
    assert times["sent"] == START
    assert before <= times["now"] <= times["ahead"] <= time.time()


def test_defaults_other_names_unknown_fields_and_models(recs):
    report = recs.learn(
        [
            {"user_id": "u", "item_id": "A", "timestamp": START, "colour": {"of": "hat"}},
            {"user": "u", "item": "B", "rating": 3.456, "ts": START + 1},
            Event(user="u", item="C", kind="purchase", ts=START + 2),
            ItemEvent(item="C", title="Sea"),
        ]
    )
    assert (report.accepted, recs.stats().events) == (4, 3)
    assert [(touch.item, touch.title, touch.ts - START, touch.rating, touch.bought) for touch in recs.history("u")] == [
        ("C", "Sea", 2, None, True),
        ("B", None, 1, 3.46, False),
        ("A", None, 0, None, False),
    ]
    with pytest.raises(BadInput, match="list of events"):
        recs.learn(GOOD)


def test_an_id_counts_once_and_two_ids_make_one_co_occurring_user(recs):
    recs.learn([click("u", "A")])
    twice = recs.learn([click("u", "B", 1, id="e1")] * 2)
    again = recs.learn([click("u", "B", 1, id="e1"), click("u", "B", 2, id="e2")])
    assert [(report.accepted, report.rejected) for report in (twice, again)] == [(1, 0), (1, 0)]
    assert recs.stats().events == 3
    assert recs.similarity("A", "B", "co-occurrence").support == 1
    assert scores(recs.popular()) == {"A": 1, "B": 1}


def test_ids_are_remembered_for_a_window(recs, monkeypatch):
    monkeypatch.setattr("stream_recs.engine.registry.ID_WINDOW", 10)
    recs.learn([GOOD | {"id": k} for k in range(11)])
    assert [recs.learn([GOOD | {"id": k}]).accepted for k in (1, 0)] == [0, 1]


def test_a_rejected_events_id_stays_free(recs):
    recs.learn([rate("u", "A", 9) | {"id": "e"}])
    assert recs.learn([rate("u", "A", 4) | {"id": "e"}]).accepted == 1


def test_a_message_is_one_event_or_an_array(recs):
    report = learn_messages(recs, [json.dumps(body).encode() for body in (GOOD, [GOOD, 5, [GOOD], GOOD], [])])
    assert report.accepted == 3
    assert [reject.origin for reject in report.rejects] == ["message 1[1]", "message 1[2]"]


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"", "unreadable"),
        (b"\xff\xfe{}", "unreadable"),
        (b"[" * 100_000, "recursion limit"),
        (b'{"user": ' + b"9" * 100_000 + b"}", "unreadable"),
        (b" " * 2**20 + b"{}", "at most 1048576 bytes"),
        (json.dumps([{}] * 10_001).encode(), "at most 10000 events"),
    ],
    ids=range(6),
)
def test_a_message_past_a_limit_is_one_reject(message, reason):
    batch = Batch(Settings())
    batch.add_json(message, "test")
    (reject,) = batch.rejects
    assert reason in reject.reason


def test_fuzzed_messages_never_stop_the_engine(recs):
    rng = random.Random(0)
    seeds = [GOOD | {"id": "e"}, rate("v", "B", 4), merge("g", "u"), listing("A", title="T", tags=["t"], boost=2)]
    fields = ["user", "item", "kind", "rating", "ts", "id", "into", "title", "tags", "hidden", "expires", "boost"]
    values = [*ODD_IDS, None, True, 0, -0.0, 5, 1e-320, 1e11, 1e308, math.nan, [], ["t", "t"], [None], {}, "\ud800"]
    values += ["item", "merge", "forget", "unrate", "dislike", "purchase", "u", "g", "0001-01-01", "2020-W01-1"]

    def mutant():
        event = rng.choice(seeds) | {rng.choice(fields): rng.choice(values) for _ in range(rng.randint(1, 3))}
        message = bytearray(json.dumps(event).encode())
        if rng.random() < 0.3:
            place = rng.randrange(len(message))
            message[place : place + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
        return bytes(message)

    accepted = 0
    for _ in range(20):
        report = learn_messages(recs, [mutant() for _ in range(200)])
        assert report.accepted + report.rejected + len(report.ignored) == 200
        accepted += report.accepted
        entries = recs.recommend("u", 50) + recs.trending(50) + recs.similar("A", 50)
        assert all(math.isfinite(entry.score) for entry in entries)
    assert 500 < accepted < 3500
    recs.learn(visit("sane", ["X", "Y"]))
    assert ids(recs.similar("X", 1)) == ["Y"]
