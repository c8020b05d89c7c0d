"""Reads as much of its users' recent activity as a commit's events can concern."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from stream_recs.engine import visits
from stream_recs.ingest.batch import Batch
from stream_recs.ingest.events import ForgetEvent, MergeEvent
from stream_recs.ingest.kinds import Kind
from stream_recs.models.activity import CLICK_WINDOW, DAY, PURCHASE_WINDOW
from stream_recs.models.arrays import Array, indexed
from stream_recs.models.flags import CLICKED
from stream_recs.store import activity, fatigue, outcomes
from stream_recs.store.activity import CLICKS, LINES, LOGS, SHOWINGS, TALLIES, Log, Period, Records
from stream_recs.store.connection import Store
from stream_recs.store.fatigue import Fatigue
from stream_recs.store.guests import Link
from stream_recs.store.parcels import LinkCopy, Message, MovedActivity

# For an event that is added to one log, how far before it each log is read. Each is then read up to the present.
LOOK_BACK: dict[Log, dict[Log, float]] = {
    SHOWINGS: {SHOWINGS: 0, CLICKS: CLICK_WINDOW, LINES: 0, TALLIES: math.inf},
    CLICKS: {SHOWINGS: CLICK_WINDOW, CLICKS: CLICK_WINDOW, TALLIES: math.inf},
    LINES: {SHOWINGS: PURCHASE_WINDOW, LINES: math.inf, TALLIES: math.inf},
}


@dataclass
class StoredActivity:
    expiries: dict[Period, float]
    records: Records
    placements: dict[int, set[int]]  # of the days of the commit's impressions
    fatigue: Fatigue | None  # None also while no tallies are stored and the commit has no impression


def log_of(kind: Kind) -> Log | None:
    """Whatever shows interest in an item, short of buying it, counts as a click on it."""
    return LINES if kind.purchases else CLICKS if kind.flags & CLICKED else None


def read_activity(store: Store, batch: Batch, links: Mapping[str, Link]) -> StoredActivity:
    expiries, times = activity.periods(store), np.array(batch.impressions.times)
    logs = {period.log for period in expiries}
    events = [(SHOWINGS, batch.impressions.users, times), *_actions(batch)]
    users, since = _needed(events, list(_moving(batch, links)), links) if logs else ([], {})
    days = np.unique(np.append(times, times + 1) // DAY).astype(int).tolist()  # `exact_times` may be a little later
    has_arrivals = any(isinstance(event, MovedActivity) for _, event, _ in batch.instructions)
    return StoredActivity(
        expiries,
        activity.read(store, expiries, users, since),
        outcomes.placements(store, days),
        fatigue.learned(store) if days or TALLIES in logs or has_arrivals else None,
    )


def _actions(batch: Batch) -> Iterator[tuple[Log, list[str], Array]]:
    interactions = batch.interactions
    logs = {name: log_of(batch.kinds[name]) for name in set(interactions.kinds)}
    for log in filter(None, set(logs.values())):
        is_own = [logs[kind] is log for kind in interactions.kinds]
        yield log, list(compress(interactions.users, is_own)), np.array(interactions.times).compress(is_own)


def _moving(batch: Batch, links: Mapping[str, Link]) -> Iterator[str]:
    """The users whose records may all change hands, or be erased."""
    for _, event, _ in batch.instructions:
        if isinstance(event, ForgetEvent):
            yield event.user
        elif isinstance(event, MergeEvent) and (event.user not in links or links[event.user].accounts != {event.into}):
            yield from (event.user, event.into)
        elif isinstance(event, Message) and not _repeats_a_login(event, links.get(event.guest)):
            yield from event.users


def _repeats_a_login(message: Message, stored: Link | None) -> bool:
    """Whether it only tells a copy that its guest has logged in to its one account again."""
    if not (stored and isinstance(message, LinkCopy)):
        return False
    return message.link.accounts == stored.accounts and not visits.is_shared(message.link)


def _needed(
    events: list[tuple[Log, list[str], Array]], moving: list[str], links: Mapping[str, Link]
) -> tuple[list[str], dict[Log, Array]]:
    """Some users, and for each log the time from which each one's records are needed. Infinity means none."""
    guests = [guest for guest, link in links.items() for _ in link.accounts]
    accounts = [account for link in links.values() for account in link.accounts]
    groups = [guests, accounts, moving, *(their_users for _, their_users, _ in events)]
    users, owners = indexed(chain(*groups))
    of_guests, of_accounts, of_moving, *of_events = np.split(owners, np.cumsum(list(map(len, groups)))[:-1])
    since = {log: np.full(len(users), np.inf) for log in LOGS.values()}
    for log, earliest in since.items():
        earliest[of_moving] = -np.inf
        for (own_log, _, times), their_owners in zip(events, of_events, strict=True):
            if log in LOOK_BACK[own_log]:
                np.minimum.at(earliest, their_owners, times - LOOK_BACK[own_log][log])
        np.minimum.at(earliest, of_accounts, earliest[of_guests])  # a guest's events go to its accounts
    return users, since
