"""What the old release is given to learn, and what comes after the upgrade."""

import gzip
import json
import random
from pathlib import Path

from tests.core.scenes import DAY, START, click, forget, listing, merge, rate, visit

SETTINGS = {
    "kind_weights": {"click": 2, "share": 5},
    "factors": 8,
    "negative_ratio": 2,
    "retention_days": 20,
    "seed": 7,
}

# The shop's 28 days end at START. Stories of its first day are retired, and later ones take over their rows.
# The events are saved, because how closely two releases' models agree depends on them.
CATALOGUE, EVENTS = json.loads(gzip.decompress((Path(__file__).parents[1] / "formats/1-events.json.gz").read_bytes()))
TRAFFIC = [event | {"id": f"e{k}"} for k, event in enumerate(EVENTS)]
RATED = [event for event in TRAFFIC[2000:] if "rating" in event]
ITEMS = list(dict.fromkeys(event["item"] for event in RATED))[:12]
USERS = [*dict.fromkeys(event["user"] for event in RATED[-12:]), "critic", "collector", "account", "erased", "waiting"]
HIDDEN, EXPIRED, BOOSTED = ITEMS[-3:]


def stories(name, count, at):
    return [
        event for k in range(0, count, 4) for event in visit(f"{name} {k}", [f"{name}-{k + i}" for i in range(5)], at)
    ]


def ratings(user, items, at):
    stars = random.Random(f"{user} {at}")
    return [rate(user, item, stars.randrange(1, 11) / 2, at + k) for k, item in enumerate(items)]


PRODUCTS = [each["item"] for each in CATALOGUE]
THEN = TRAFFIC[3499]["ts"] - START  # no batch is late enough for a backfill, which format 1 learned in another way
EARLY = [
    [*(each | {"ts": START - 29 * DAY} for each in CATALOGUE), *stories("early", 200, -28 * DAY)],
    *(TRAFFIC[first : first + 500] for first in range(0, 3500, 500)),
    [event for k in range(30) for event in ratings(f"panelist {k}", ITEMS, THEN)],
    [*ratings("critic", PRODUCTS[:300], THEN), *visit("guest", ITEMS[:3], THEN), rate("erased", ITEMS[0], 1, THEN)],
    [*stories("late", 100, THEN), *visit("collector", [f"stamp-{k}" for k in range(5000)], THEN)],
    [listing(HIDDEN, hidden=True), listing(EXPIRED, expires=START), listing(BOOSTED, boost=5, expires=4e9)],
]
RECENT = [
    *TRAFFIC[3500:],
    *ratings("critic", ITEMS[:6], -60),
    *(click("critic", ITEMS[6], -30, "unrate"), click("account", ITEMS[3], -20, "share")),
    *(merge("guest", "account", -10), forget("erased", -5), {"user": "no item"}, rate("critic", ITEMS[0], 99)),
    *(listing("untouched", title="New", tags=["coffee"]), *visit("waiting", ITEMS[:2], -2)),
]
FILE = [event for k in range(20) for event in ratings(f"reader {k}", ITEMS, -1000 + 20 * k)]
LATER = [
    *(TRAFFIC[0], TRAFFIC[-1], rate("erased", ITEMS[1], 5, -6)),  # all three must be ignored
    *(click("guest", ITEMS[4], 1), click("collector", "stamp-7", 2), click("collector", ITEMS[0], 3)),
    *(click("account", "early-3", 4), click("account", "brand new", 5, "share"), listing(HIDDEN, 6, hidden=False)),
    *(*ratings("critic", PRODUCTS[100:320], 10), rate("reader 0", ITEMS[0], 3.33, 11), forget("reader 1", 12)),
    *(merge("reader 2", "account", 13), {"item": "no user"}),
]
