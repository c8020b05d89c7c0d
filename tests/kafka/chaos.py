"""Three workers, traffic that never stops for a fault, and the check that it all comes out as if none had happened.

CHAOS=long makes every fault happen more often, under more traffic, from a real log if there is one.
CHAOS_SEED changes the dice.
"""

import csv
import gzip
import json
import os
import random
import threading
from collections import Counter
from contextlib import contextmanager
from itertools import cycle, pairwise
from zlib import crc32

from stream_recs import Recommender
from stream_recs.store import outbox
from stream_recs.store.head import current_heads
from tests.kafka.servers import wait_until

LONG = os.environ.get("CHAOS") == "long"
SEED = int(os.environ.get("CHAOS_SEED", "0"))
ROUNDS = 3 if LONG else 1
EVENTS_PER_SECOND = 2000 if LONG else 400
BAD_EVERY, SHOWN_EVERY = 500, 5
LOGIN_EVERY = 200 if LONG else 50  # events, if the traffic has logins

# Which visitors expire depends on the order in which partitions are read, so none may.
SETTINGS = {"rating_max": 10, "retention_days": 100_000, "partitions": 3}


def generated_log():
    """Ratings that are changed and withdrawn, and the same users' clicks."""
    dice = random.Random(SEED)
    for second in range(20_000):
        user, item = int(dice.random() ** 2 * 1500), int(dice.random() ** 2 * 80)
        (what,) = dice.choices([{"rating": dice.randrange(21) / 2}, {"kind": "unrate"}, {}], [5, 1, 4])
        yield {"user": f"u{user}", "item": f"i{item}", "ts": 1_700_000_000 + second, **what}


def real_log(path):
    """The part of a log of ratings that is under the caps. Each rating is followed by a click on the item before."""
    with gzip.open(path, "rt") as file:
        rows = list(csv.DictReader(file))
    common = dict(Counter(row["item"] for row in rows).most_common(1500))
    rows = [row for row in rows if row["item"] in common]
    busy = {user for user, count in Counter(row["user"] for row in rows).items() if count > 100}
    for before, row in pairwise(rows):
        if row["user"] not in busy:
            yield {"user": row["user"], "item": row["item"], "rating": float(row["rating"]), "ts": int(row["ts"])}
            yield {"user": row["user"], "item": before["item"], "ts": int(row["ts"])}


def logins_and_new_items(number, ts):
    """A guest who logs in among their own events, and an item that no one has seen before.

    Three guests share an account, which is shown nothing. Neither the order of these events nor a tie changes a sum.
    """
    guest, account, new = f"guest{number}", f"member{number // 3}", f"new{number}"

    def rating(user, item):
        return {"user": user, "item": item, "rating": crc32(f"{account} {item}".encode()) % 21 / 2, "ts": ts}

    return [
        rating(account, "i0") | {"rating": 0, "ts": ts - 10**6},  # which the guest's later rating replaces
        rating(guest, "i0"),
        rating(guest, new),
        {"user": guest, "item": f"i{number % 80}", "ts": ts},
        {"kind": "merge", "user": guest, "into": account, "ts": ts},
        rating(guest, f"i{number % 7}"),
        rating(f"critic{number // 20}", new) | {"rating": 5},
    ]


def impression_before(event):
    items = [event["item"], "i0", "i1"]
    return {"kind": "impression", "user": event["user"], "items": items, "placement": "home", "ts": event["ts"] - 1}


def counts_and_sums(recs, items):
    """Euclidean similarity with its support shows every pair's sums, and Pearson and cosine tell those sums apart."""

    def neighbours(item, metric):
        return {entry.item: (entry.score, entry.support) for entry in recs.similar(item, 5000, metric)}

    stats = recs.stats()
    state = {"events": stats.events, "users": stats.users, "items": stats.items}
    state["users of each item"] = {entry.item: entry.score for entry in recs.popular(5000)}
    return state | {(i, m): neighbours(i, m) for i in items for m in ("euclidean", "pearson", "cosine")}


def users_with_lists(recs):
    return sorted(user for shard in recs.store.shards for user in shard.redis.hkeys(shard.keys.lists))


def has_undelivered_parcels(store):
    positions = list(map(outbox.positions, store.parts))
    return any(outbox.undelivered(positions, part.index) for part in store.parts)


def is_at_rest(store):
    """With several shards, merges and the numbers of users follow a little after the events."""
    if has_undelivered_parcels(store):
        return False
    heads = current_heads(store)
    return all(head.similar == heads[0].commit for head in heads[1:])


class Chaos:
    def __init__(self, stack, redis, log, cluster=None, events_per_second=EVENTS_PER_SECOND):
        self.stack, self.redis, self.cluster, self.dice = stack, redis, cluster, random.Random(SEED)
        self._events_per_second = events_per_second
        self.sent, self.bad, self.workers = [], 0, []
        self.shown, self.sends_impressions = [], True
        self.logins, self.sends_logins = [], False
        self._log, self._producer = cycle(log), stack.producer(**{"linger.ms": 20})
        self._flowing, self._sending, self._over = threading.Event(), threading.Lock(), threading.Event()
        self._redis_is_up, self._answers, self._failures = threading.Lock(), 0, []
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._send, self._look_up)]

    def begin(self, **settings):
        self.workers = [self.stack.worker(**settings) for _ in range(3)]
        for worker in self.workers:
            worker.joined()
        self._flowing.set()
        for thread in self._threads:
            thread.start()
        self.moves_on()

    def moves_on(self):
        """Wait until some more has been learned."""
        target = self.stack.recs.stats().events + 100
        wait_until(lambda: self.stack.recs.stats().events >= target, "more events are learned")

    @contextmanager
    def quiet(self):
        """No traffic, and all that was sent has been learned."""
        self._flowing.clear()
        with self._sending:
            assert self._producer.flush(120) == 0
        self.all_learned()
        yield
        self._flowing.set()

    def all_learned(self):
        self.stack.learned(
            sum(event.get("kind") not in ("unrate", "merge") for event in self.sent + self.logins), self.bad
        )

    def send_bad(self, messages):
        with self._sending:
            self.bad += len(messages)
            for message in messages:
                self._producer.produce(self.stack.topic("clicks"), message)

    def send_unchecked(self, events):
        """One message of events that change nothing which `check` compares."""
        self._producer.produce(self.stack.topic("clicks"), json.dumps(events))

    @contextmanager
    def redis_down(self):
        with self._redis_is_up:
            yield

    def check(self, also=()):
        """`also` are events that came by another way than the traffic."""
        with self._sending:
            self.sent += also
        with self.quiet():
            self.stop()
            for worker in self.workers:
                assert worker.process.poll() is None, worker.log
                self.stack.caught_up(worker)
            wait_until(lambda: is_at_rest(self.stack.recs.store), "all parcels are delivered, and all lists made")
        assert self._answers
        assert not self._failures
        items = sorted({event["item"] for event in self.sent + self.logins if "item" in event})
        items = self.dice.sample(items, min(len(items), 80))
        with Recommender(self.redis.url, namespace="undisturbed", **SETTINGS) as undisturbed:
            undisturbed.learn(self.sent + self.shown + self.logins)
            earned = undisturbed.outcomes()
            expected = counts_and_sums(undisturbed, items)
            listed = users_with_lists(undisturbed)
        recs = self.stack.recs
        assert any(expected[item, "euclidean"] for item in items)
        assert counts_and_sums(recs, items) == expected
        assert users_with_lists(recs) == listed
        assert recs.stats().rejected == self.bad
        assert earned["home"].clicks
        assert recs.outcomes()["home"].impressions == earned["home"].impressions
        if not LONG:  # a real log runs through weeks in a second, so there a lagging partition is too late for credit
            assert recs.outcomes() == earned

    def stop(self):
        self._over.set()

    def _send(self):
        """With no keys, so that a user's events are spread over every partition and so over every worker."""
        dice = random.Random(SEED)
        while not self._over.wait(0.05):
            with self._sending:
                for _ in range(self._events_per_second // 20 if self._flowing.is_set() else 0):
                    self.sent.append(event := next(self._log))
                    topic = self.stack.topic("clicks" if event.keys() == {"user", "item", "ts"} else "ratings")
                    self._producer.produce(topic, json.dumps(event), partition=dice.randrange(3))
                    if self.sends_impressions and len(self.sent) % SHOWN_EVERY == 0:
                        self.shown.append(shown := impression_before(event))
                        self._producer.produce(topic, json.dumps(shown), partition=dice.randrange(3))
                    if self.sends_logins and len(self.sent) % LOGIN_EVERY == 0:
                        for each in logins_and_new_items(len(self.sent) // LOGIN_EVERY, event["ts"]):
                            self.logins.append(each)
                            self._producer.produce(topic, json.dumps(each), partition=dice.randrange(3))
                    if len(self.sent) % BAD_EVERY == 0:
                        self.bad += 1
                        self._producer.produce(topic, b'{"user": "no item"}')
                self._producer.poll(0)

    def _look_up(self):
        while not self._over.wait(0.05):
            with self._redis_is_up:
                try:
                    self._answers += bool(self.stack.recs.recommend(self.sent[-1]["user"] if self.sent else "u"))
                except Exception as error:
                    self._failures.append(error)
