"""Random streams of guests, accounts and shared browsers, and all that a namespace has made of one."""

import random
from collections import Counter
from itertools import islice, permutations

import numpy as np

from stream_recs.models import co_ratings as sums
from stream_recs.store import activity, co_ratings, experiments, guests
from stream_recs.store.layout import shard_number
from tests.core.scenes import DAY, START, buy, click, forget, merge, rate, refund, scores, show

SHARDS = 4
ITEMS = [f"item {k}" for k in range(12)]
BROWSERS = [f"browser {k}" for k in range(8)]
ACCOUNTS = [f"account {k}" for k in range(7)]


def in_shard(number, name):
    """An id like this one that belongs to that shard."""
    return next(each for k in range(1000) if shard_number(each := f"{name}{k}", SHARDS) == number)


def stream(seed, count, lateness=0.1, forgets=0.02, chains=0.02):
    """Visits of a few events each. No two events have the same time."""
    dice, events, at = random.Random(seed), [], 1000
    while len(events) < count:
        at += dice.choice([100, 900, 3000])
        browser = dice.choice(BROWSERS)
        usual = ACCOUNTS[BROWSERS.index(browser) % len(ACCOUNTS)]
        user = browser if dice.random() < 0.7 else usual
        for _ in range(dice.randint(1, 6)):
            at += dice.randint(2, 400)
            ts = at - dice.randrange(5000) - dice.random() if dice.random() < lateness else at
            if dice.random() < forgets:
                events.append(forget(dice.choice([*ACCOUNTS, browser]), ts))
            elif dice.random() < chains:
                events.append(merge(dice.choice(ACCOUNTS), dice.choice([*ACCOUNTS, browser]), ts))
            elif dice.random() < 0.15:
                events.append(merge(browser, dice.choice([usual, usual, dice.choice(ACCOUNTS)]), ts))
            else:
                events.append(_action(dice, user, ts))
    return events


def _action(dice, user, ts):
    item = dice.choice(ITEMS)
    return dice.choice(
        [
            click(user, item, ts),
            click(user, item, ts, dice.choice(["view", "like", "dislike"])),
            rate(user, item, dice.randint(1, 5), ts),
            buy(user, item, ts, value=dice.randint(1, 50)),
            dice.choice([refund(user, item, ts), rate(user, item, 99, ts)]),
            show(user, dice.sample(ITEMS, 6), ts, dice.choice(["home", "cart"])),
            show(user, dice.sample(ITEMS, 6), ts, "home"),
        ]
    )


def open_shop(recs):
    """Give the items their numbers and every shard an impression, and start an experiment."""
    recs.learn([click("first", item, -DAY) for item in ITEMS])
    recs.learn([show(in_shard(number, "viewer"), ITEMS, -DAY) for number in range(SHARDS)])
    recs.experiments.start("home", ["for_you", "trending"], at=START)


def in_batches(events, seed):
    dice, left = random.Random(seed), iter(events)
    while batch := list(islice(left, dice.choice([1, 3, 10, 40]))):
        yield batch


def assert_in_step(recs):
    """What must hold in whatever order the shards have dealt with a batch."""
    users, store = [*BROWSERS, *ACCOUNTS], recs.store
    histories = {user: recs.history(user) for user in ["first", *users]}
    assert scores(recs.popular(100)) == Counter(each.item for history in histories.values() for each in history)
    pairs = Counter()
    for history in histories.values():
        pairs.update(permutations([each.item for each in history if each.rating is not None], 2))
    assert {pair: n for pair, (n, _) in co_rating_sums(recs).items()} == pairs

    links, (experiment,) = guests.read_all_shards(store, users), experiments.read_all(store)
    for guest, link in links.items():
        assert histories[guest] == []
        assert link.accounts.isdisjoint(links)
    for shard in store.shards:
        own = set(store.by_shard(users).get(shard, ()))
        expected = {guest: link.logins for guest, link in links.items() if own & {guest, *link.accounts}}
        copies = guests.read(shard, users)
        assert {guest: link.logins for guest, link in copies.items()} == expected
        assert {each.account for link in copies.values() for each in link.contributions} <= own
        for key in [shard.keys.profiles, *(period.key(shard.keys) for period in activity.periods(shard))]:
            assert {user.decode() for user in shard.redis.hkeys(key)} & {*users} <= own - links.keys()
        visitors = experiments.read_visitors(shard, experiment, users)
        assert visitors.keys() <= own - links.keys()
        assert sum(arm.visitors for arm in experiments.read_sums(shard, experiment)) == len(visitors)


def state(recs):
    users = [*BROWSERS, *ACCOUNTS]
    (experiment,) = experiments.read_all(recs.store)
    return {
        "histories": {user: recs.history(user) for user in users},
        "logins": {
            guest: [(login.ts, login.account) for login in link.logins]
            for guest, link in guests.read_all_shards(recs.store, users).items()
        },
        "stats": recs.stats(),
        "popular": scores(recs.popular(100)),
        "buyers": scores(recs.page(None, [{"list": "best_sellers", "n": 50, "days": 30}])[0]),
        "sums": co_rating_sums(recs),
        "outcomes": recs.outcomes_by_day(),
        "tallies": {user: _tallies(recs.store.shard_of(user), user) for user in users},
        "visitors": {user: experiments.read_visitors(recs.store.shard_of(user), experiment, [user]) for user in users},
        "arms": experiments.sums_of_all_shards(recs.store, experiment),
    }


def co_rating_sums(recs):
    """By pair of items: the number of ratings that they share, and the sum of the products of those."""
    table = sums.add_up(*co_ratings.read_all_shards(recs.store, np.arange(len(ITEMS))))
    rows = zip(*table[[sums.KEY, sums.N, sums.XY]].tolist(), strict=True)
    return {(ITEMS[key >> 32], ITEMS[key & sums.OTHER]): (n, xy) for key, n, xy in rows if n}


def _tallies(shard, user):
    """Before its next event a merged user may have two for one item."""
    periods = [period for period in activity.periods(shard) if period.log is activity.TALLIES]
    records = activity.read(shard, periods, [user], {activity.TALLIES: np.array([-np.inf])})
    return Counter(np.frombuffer(b"".join(own[user] for own in records.values()), activity.TALLIES.record).tolist())
